package agents

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"ovnlb/actors/agents/roster"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// State is what one daemon knows about the host agents, at GET /v1/agents.
type State struct {
	// Listen is [ovnlb] agent_listen.
	Listen string  `json:"listen"`
	Agents []Agent `json:"agents"`
	// Members counts those whose monitors need agents, and Unprobed those that no live agent reports on.
	Members  int `json:"members"`
	Unprobed int `json:"unprobed"`
	// Proxied counts the load balancers that need proxies, Short those with too few that serve, and
	// Unserved those with none.
	Proxied  int `json:"proxied"`
	Short    int `json:"short"`
	Unserved int `json:"unserved"`
	// Lacking names the short ones, in the order of their ids.
	Lacking []Named `json:"lacking,omitempty"`
	// Problems say what keeps the daemon from listening, or from making ports.
	Problems []string `json:"problems"`
	// LastRefusal describes the last connection that did not show a valid certificate.
	LastRefusal string `json:"last_refusal,omitzero"`
}

// Named is a load balancer.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Agent is one that is connected, that has ports, or whose host is drained.
type Agent struct {
	roster.Agent
	// A drained host takes no proxy.
	Drained bool `json:"drained,omitzero"`
	// Revoked means that it is also shut out.
	Revoked bool     `json:"revoked,omitzero"`
	Zones   []string `json:"zones,omitempty"`
	// Reserved is what its proxies take of its offer.
	Reserved messages.Resources `json:"reserved"`
	Ports    []Port             `json:"ports"`
	Proxies  []Proxy            `json:"proxies"`
}

// TakesProxies reports whether a new proxy may be placed on the agent's host.
func (a Agent) TakesProxies() bool { return a.RunsProxies() && !a.Drained }

// Proxy is one that has ports on an agent's host.
type Proxy struct {
	ID             string            `json:"id"`
	Host           string            `json:"host"`
	LoadBalancerID string            `json:"load_balancer_id"`
	Name           string            `json:"load_balancer_name"`
	ProjectID      string            `json:"project_id"`
	Addresses      []netip.Addr      `json:"addresses"`
	Condition      proxies.Condition `json:"condition"`
	// Problem is the agent's account of why it is not up, or lacks something.
	Problem string `json:"problem,omitzero"`
	// Waiting says what one that is to move is waiting for. Stuck means that an operator has to do something about that.
	Waiting string `json:"waiting,omitzero"`
	Stuck   bool   `json:"stuck,omitzero"`
}

// Port is where an agent probes from.
type Port struct {
	ID       string     `json:"id"`
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"address"`
	Members  int        `json:"members"`
}

// hosts lists the agents without their work.
func (a *Agents) hosts() (agents []Agent) {
	for _, agent := range a.roster.Agents() {
		agents = append(agents, Agent{Agent: agent})
	}
	evictions := a.evictions()
	for _, host := range evictions.DrainedHosts() {
		i, known := findHost(agents, host)
		if !known {
			agents = slices.Insert(agents, i, Agent{Agent: roster.Agent{Host: host, Presence: messages.AgentLost}})
		}
		agents[i].Drained, agents[i].Revoked = true, evictions.ShutOut[host]
	}
	for i, agent := range agents {
		if upTo, revoked := evictions.Revoked[agent.Host]; revoked && agent.Presence != messages.AgentLive {
			agents[i].Problem = "its certificate is refused, unless it was made after " + upTo.UTC().Format(time.RFC3339)
		}
	}
	return agents
}

func findHost(agents []Agent, host string) (int, bool) {
	return slices.BinarySearchFunc(agents, host, func(agent Agent, host string) int { return cmp.Compare(agent.Host, host) })
}

// summary is the state without the agents' ports and proxies.
func (a *Agents) summary() State {
	state, listening := State{Listen: a.config.Listen, Agents: a.hosts()}, a.listening.Load()
	if listening.LastRefusal != nil {
		state.LastRefusal = listening.LastRefusal.Error()
	}
	placing := a.placeProblems.Load()
	for _, problem := range []error{listening.Problem, placing.All, placing.Probers, placing.Proxies} {
		if problem != nil {
			state.Problems = append(state.Problems, problem.Error())
		}
	}
	lacking := 0
	a.ovn.Read(func(view ovn.View) {
		for id, work := range view.AllAgentWork() {
			state.count(id, work, view.Stored(id))
			if work.PortsLacking {
				lacking++
			}
		}
	})
	slices.SortFunc(state.Lacking, func(a, b Named) int { return cmp.Compare(a.ID, b.ID) })
	if lacking > 0 {
		state.Problems = append(state.Problems, fmt.Sprintf("OVN lacks the ports of proxies that %s: "+
			"if Northbound was restored, run neutron-ovn-db-sync-util in repair mode", stillRun(lacking)))
	}
	return state
}

func stillRun(loadBalancers int) string {
	if loadBalancers == 1 {
		return "1 load balancer still runs"
	}
	return fmt.Sprint(loadBalancers, " load balancers still run")
}

func (s *State) count(id string, work ovn.AgentWork, decoded stored.Stored) {
	s.Members += len(work.Results)
	for _, results := range work.Results {
		if messages.Unprobed(results) {
			s.Unprobed++
		}
	}
	if work.Needed == 0 {
		return
	}
	serving := CountServing(decoded)
	s.Proxied++
	if serving < work.Needed {
		s.Short, s.Lacking = s.Short+1, append(s.Lacking, Named{id, decoded.Intent.Name})
	}
	if serving == 0 {
		s.Unserved++
	}
}

// CountServing counts a load balancer's proxies that take connections.
func CountServing(decoded stored.Stored) (serving int) {
	for _, p := range decoded.Intent.Registered {
		if condition := proxies.ConditionOf(p, decoded.Health); condition == proxies.Serving || condition == proxies.AtLimit {
			serving++
		}
	}
	return serving
}

// State needs no help from the actors.
func (a *Agents) State() State {
	state := a.summary()
	// A host is missing only for the moment until its link has started.
	on := func(host string) *Agent {
		if i, known := findHost(state.Agents, host); known {
			return &state.Agents[i]
		}
		return &Agent{}
	}
	a.ovn.Read(func(view ovn.View) {
		for i := range state.Agents {
			state.Agents[i].Zones = state.Agents[i].Describe(view).Zones
		}
		probed := map[string]int{}
		for id, work := range view.AllAgentWork() {
			for _, placed := range work.Proxies {
				agent := on(placed.Host)
				agent.Proxies = append(agent.Proxies, DescribeProxy(view, id, placed))
				agent.Reserved = agent.Reserved.Plus(1, view.Stored(id).Intent.Size.Reserved())
			}
			for subnetID, members := range work.Probed {
				probed[subnetID] += members
			}
		}
		for _, subnetID := range slices.Sorted(maps.Keys(probed)) {
			for _, port := range view.ProberPorts(view.AgentProject(), subnetID) {
				agent := on(port.Host)
				agent.Ports = append(agent.Ports, Port{port.ID, subnetID, cmp.Or(port.Addresses...), probed[subnetID]})
			}
		}
	})
	for _, agent := range state.Agents {
		slices.SortStableFunc(agent.Proxies, func(a, b Proxy) int { return cmp.Compare(a.LoadBalancerID, b.LoadBalancerID) })
	}
	return state
}

// DescribeProxy says how a proxy is, and why.
func DescribeProxy(view ovn.View, loadBalancerID string, placed observed.Placed) Proxy {
	shown := Proxy{ID: placed.ID(), Host: placed.Host, LoadBalancerID: loadBalancerID, Condition: proxies.Starting}
	shown.Name, shown.ProjectID = view.Stored(loadBalancerID).Intent.Name, view.AgentWork(loadBalancerID).ProjectID
	for _, registered := range view.Stored(loadBalancerID).Intent.Registered {
		if registered.ID == shown.ID {
			shown.Condition = proxies.ConditionOf(registered, view.Stored(loadBalancerID).Health)
		}
	}
	for _, port := range view.ProxyPorts(view.AgentProject(), loadBalancerID) {
		if port.Proxy == placed.ProxySite {
			shown.Addresses = append(shown.Addresses, port.Addresses...)
		}
	}
	shown.Problem = view.AgentWork(loadBalancerID).Problems[shown.ID]
	if state := placed.State; state != nil {
		shown.Problem = cmp.Or(shown.Problem, state.Problem)
		for _, rejection := range state.Rejected {
			shown.Problem = cmp.Or(shown.Problem, rejection.Object.ID+": "+rejection.Reason)
		}
		for _, limit := range state.AtLimit {
			shown.Problem = cmp.Or(shown.Problem, fmt.Sprintf("it uses all the %s that it may", limit))
		}
	}
	if shortage := view.Shortage(loadBalancerID); placed.Leaving || shown.Condition == proxies.Retiring {
		shown.Waiting, shown.Stuck = awaited(placed, shown.Condition, view.AgentWork(loadBalancerID), shortage)
	} else if shortage.Reason != "" {
		shown.Problem = cmp.Or(shown.Problem, "no host can take another of its proxies: "+shortage.Reason)
	}
	return shown
}

// awaited says what keeps a proxy on the host that it is to leave.
func awaited(leaving observed.Placed, condition proxies.Condition, work ovn.AgentWork, shortage ovn.Shortage) (_ string, stuck bool) {
	switch {
	case condition == proxies.Retiring && leaving.State != nil && leaving.State.Open > 0:
		return fmt.Sprintf("its connections to end, of which it has %d", leaving.State.Open), false
	case condition == proxies.Retiring && leaving.State != nil && !leaving.State.Finished:
		return "its agent to stop it", false
	case condition == proxies.Retiring:
		return "its ports to be deleted", false
	case shortage.Refused:
		return "a port for its replacement: " + shortage.Reason, true
	case shortage.Reason != "" && shortage.Possible == 0:
		return "a host for its replacement: " + shortage.Reason, true
	case work.Hosts == 0:
		return "a host for its replacement: no other can take proxies", true
	}
	for _, other := range work.Proxies {
		switch state := other.State; {
		case other.Leaving:
		case state == nil:
			return "the agent on " + other.Host + " to report on its proxy", false
		case len(state.Wanted) > 0:
			return "a certificate, which the proxy on " + other.Host + " lacks", false
		case state.Problem != "" && state.Revision.Digest == "":
			return fmt.Sprintf("the proxy on %s to start (%s)", other.Host, state.Problem), false
		case state.Problem != "":
			return "the proxy on " + other.Host + ": " + state.Problem, false
		}
	}
	return "its replacement to serve", false
}
