package messages

// These pass between a load balancer's actor and the links, of which there is one for each host agent.

// Presence says whether a daemon hears from an agent.
type Presence string

const (
	AgentLive Presence = "live"
	// AgentSilent agents keep their ports, because they are probably restarting.
	AgentSilent Presence = "silent"
	// AgentLost agents have been silent for so long that others take over their work.
	AgentLost Presence = "lost"
)

// HostOrders is all that one load balancer wants of one host. Each one replaces the one before.
// Work that it does not name stays as it is.
type HostOrders struct {
	LoadBalancerID string
	// ProjectID is set if it has proxies on the host, whose request logs name the project.
	ProjectID string
	// HasPorts means that the load balancer has ports on the host, and so wants to hear how its agent is.
	HasPorts bool
	// ProxyIDs and ListenerIDs are the only ones whose traffic the agent is believed about.
	ProxyIDs, ListenerIDs []string

	// Term is the one in which Work and Remove were decided. A link sends them in that term only,
	// and so never if it is zero.
	Term   int64
	Work   []Work
	Remove []WorkID
}

// HostReport is all that a link knows of one load balancer on its host. Each one replaces the one before,
// and nobody changes its maps.
type HostReport struct {
	Host     string
	Presence Presence
	// Awaited means that the daemon has only just started, and the agent has yet to dial it.
	Awaited bool
	// Connected means that Holdings is complete, and Ordered that Unsent is.
	Connected, Ordered bool
	Holdings           map[WorkID]Holding
	// Unsent has the reason for each piece of work that the agent cannot take.
	Unsent map[WorkID]string
	// Proxies and Results are empty unless the agent is live.
	Proxies map[string]*ProxyState
	Results map[ResultKey]ProbeResult
}

// ResultKey names a member, and the port or the proxy that probes it.
type ResultKey struct{ ProberID, MemberID string }

func (r ProbeResult) Key() ResultKey { return ResultKey{r.ProberID, r.MemberID} }

// TrafficKey names a listener on one proxy.
type TrafficKey struct{ ProxyID, ListenerID string }

func (t Traffic) Key() TrafficKey { return TrafficKey{t.ProxyID, t.ListenerID} }
