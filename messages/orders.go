package messages

import "net/netip"

// AgentOrder is what a daemon sends to a host agent. It asks for one thing at most, and one that asks for
// nothing shows that the daemon is alive.
type AgentOrder struct {
	// Position is zero from a daemon that does not hold the Northbound lock.
	Position Position `json:"position,omitzero"`

	Work *Work `json:"work,omitzero"`
	// Version stands for the work. The agent hands it back in its Holding.
	Version  string        `json:"version,omitzero"`
	Remove   *WorkID       `json:"remove,omitzero"`
	Secrets  *ProxySecrets `json:"secrets,omitzero"`
	Recall   *Recall       `json:"recall,omitzero"`
	Receipts []Receipt     `json:"receipts,omitempty"`
	Announce *Announcement `json:"announce,omitzero"`
	// Ask names a proxy whose ProxyActivity is wanted. That changes nothing, so it is answered whatever the position.
	Ask string `json:"ask,omitzero"`
}

// Announcement has an agent tell a subnet the MAC address of an address that OVN answers for. The agent does so through a
// switch port that exists for just that, and which it then holds as an idle port.
type Announcement struct {
	PortID  string     `json:"port"`
	Address netip.Addr `json:"address"`
	MAC     string     `json:"mac"`
}

// Position places an order among all those that an agent gets, from every daemon. The agent ignores an
// order that is not after the last one that it took.
type Position struct {
	// Term rises each time that a daemon gains the Northbound lock.
	Term int64 `json:"term"`
	// Sequence rises with each order to one agent.
	Sequence uint64 `json:"sequence"`
}

func (p Position) After(other Position) bool {
	return p.Term > other.Term || p.Term == other.Term && p.Sequence > other.Sequence
}

// Work is one piece of an agent's work, for one load balancer. Exactly one of its fields is set.
type Work struct {
	Proxy  *Proxy  `json:"proxy,omitzero"`
	Probes *Probes `json:"probes,omitzero"`
}

// Probes is what one load balancer needs probed through one port. Load balancers share the port.
type Probes struct {
	LoadBalancerID string    `json:"load_balancer"`
	Port           AgentPort `json:"port"`
}

type WorkKind string

const (
	WorkProxy  WorkKind = "proxy"
	WorkProbes WorkKind = "probes"
	// WorkIdlePort is a prober's port that an earlier run of the agent has left, and for which it has no probes.
	WorkIdlePort WorkKind = "idle-port"
)

// WorkID names a piece of work on one host.
type WorkID struct {
	Kind WorkKind `json:"kind"`
	// ID is the proxy's or the port's.
	ID string `json:"id"`
	// LoadBalancerID is set for probes only, since a proxy's id already names its load balancer.
	LoadBalancerID string `json:"load_balancer,omitzero"`
}

// ID is zero for work of a kind that this version does not know.
func (w Work) ID() WorkID {
	switch {
	case w.Proxy != nil:
		return WorkID{Kind: WorkProxy, ID: w.Proxy.ID}
	case w.Probes != nil:
		return WorkID{WorkProbes, w.Probes.Port.ID, w.Probes.LoadBalancerID}
	}
	return WorkID{}
}

// Valid reports whether the ids are safe inside the names of files and namespaces.
func (id WorkID) Valid() bool {
	if id.Kind == WorkProbes {
		return ValidID(id.ID) && ValidID(id.LoadBalancerID)
	}
	return ValidID(id.ID) && id.LoadBalancerID == "" && (id.Kind == WorkProxy || id.Kind == WorkIdlePort)
}

// Holding is an agent's word that it has a piece of work.
type Holding struct {
	Work WorkID `json:"work"`
	// Removed withdraws the holding.
	Removed bool `json:"removed,omitzero"`
	// Version is empty for work that an earlier run has left, until a daemon orders it again.
	Version string `json:"version,omitzero"`
	// PortIDs are a proxy's Neutron ports.
	PortIDs []string `json:"ports,omitempty"`
}

// ProxySecrets are those that one proxy has asked for.
type ProxySecrets struct {
	ProxyID string  `json:"proxy"`
	Secrets Secrets `json:"secrets"`
}

// Recall asks a proxy's agent for a secret that Octavia no longer has, and that another proxy of the load balancer needs.
type Recall struct {
	ProxyID  string   `json:"proxy"`
	SecretID SecretID `json:"secret"`
}
