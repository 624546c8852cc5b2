package agents

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
)

// State is what one daemon knows about the host agents, at GET /v1/agents.
type State struct {
	// Listen is [ovnlb] agent_listen.
	Listen string  `json:"listen"`
	Agents []Agent `json:"agents"`
	// Members counts those whose monitors need agents, and Unprobed those that no live agent reports on.
	Members  int `json:"members"`
	Unprobed int `json:"unprobed"`
	// Proxied counts the load balancers that need proxies, Short those with fewer than two that serve, and
	// Unserved those with none.
	Proxied  int `json:"proxied"`
	Short    int `json:"short"`
	Unserved int `json:"unserved"`
	// Problems say what keeps the daemon from listening, or from making ports.
	Problems []string `json:"problems"`
	// LastRefusal describes the last connection that did not show a valid certificate.
	LastRefusal string `json:"last_refusal,omitzero"`
}

// Agent is one that is connected, or that has ports.
type Agent struct {
	Host      string    `json:"host"`
	Presence  Presence  `json:"presence"`
	Address   string    `json:"address,omitzero"`
	Version   string    `json:"version,omitzero"`
	LastHeard time.Time `json:"last_heard,omitzero"`
	// Problem is the agent's own account of what keeps it from doing all its work.
	Problem string `json:"problem,omitzero"`
	Ports   []Port `json:"ports"`
	// HAProxy is its version on the agent's host. Without one, or while it is drained, the host takes no proxy.
	HAProxy string  `json:"haproxy,omitzero"`
	Drained bool    `json:"drained,omitzero"`
	Proxies []Proxy `json:"proxies"`
}

// TakesProxies reports whether a new proxy may be placed on the agent's host.
func (a Agent) TakesProxies() bool { return a.Presence == Live && a.HAProxy != "" && !a.Drained }

// Proxy is one that has ports on an agent's host.
type Proxy struct {
	ID             string            `json:"id"`
	LoadBalancerID string            `json:"load_balancer_id"`
	Addresses      []netip.Addr      `json:"addresses"`
	Condition      proxies.Condition `json:"condition"`
	// Problem is the agent's account of why it is not up, or lacks something.
	Problem string `json:"problem,omitzero"`
}

func (f *fleet) describeProxy(p *placed) Proxy {
	shown := Proxy{ID: p.spec.ID, LoadBalancerID: p.LoadBalancerID, Condition: proxies.Starting}
	if registered, inRows := f.proxies.demand[p.LoadBalancerID].Find(p.spec.ID); inRows {
		shown.Condition = proxies.ConditionOf(registered)
	}
	for _, port := range p.ports {
		shown.Addresses = append(shown.Addresses, port.Addresses...)
	}
	if state := f.stateOf(p); state != nil {
		shown.Problem = state.Problem
		for _, rejection := range state.Rejected {
			shown.Problem = cmp.Or(shown.Problem, rejection.Object.ID+": "+rejection.Reason)
		}
	}
	return shown
}

// Port is where an agent probes from.
type Port struct {
	ID       string     `json:"id"`
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"address"`
	Members  int        `json:"members"`
}

func (f *fleet) describe() *State {
	state := &State{Members: len(f.roster.members)}
	for _, name := range slices.Sorted(maps.Keys(f.hosts)) {
		agent := f.hosts[name].Agent
		agent.Ports = f.roster.ports[name]
		for _, p := range f.proxies.on[name] {
			agent.Proxies = append(agent.Proxies, f.describeProxy(p))
		}
		state.Agents = append(state.Agents, agent)
	}
	for _, demand := range f.proxies.demand {
		if len(demand.Subnets) == 0 {
			continue
		}
		serving := 0
		for _, p := range demand.Registered {
			if proxies.ConditionOf(p) == proxies.Serving {
				serving++
			}
		}
		state.Proxied++
		if serving < intent.DefaultProxyCount {
			state.Short++
		}
		if serving == 0 {
			state.Unserved++
		}
	}
	return state
}

// State needs no help from the actors.
func (a *Agents) State() State {
	state := *a.state.Load()
	state.Listen, state.LastRefusal = a.config.Listen, *cmp.Or(a.refusal.Load(), new(string))
	for _, slot := range []*atomic.Pointer[string]{&a.listenProblem, &a.placeProblem, &a.proxyProblem} {
		if problem := slot.Load(); problem != nil {
			state.Problems = append(state.Problems, *problem)
		}
	}
	state.Unprobed = state.Members
	a.ovn.Read(func(view ovn.View) {
		for _, id := range view.MembersWithAgentResults() {
			for _, result := range view.AgentResults(id) {
				if result.State != "" {
					state.Unprobed = max(0, state.Unprobed-1)
					break
				}
			}
		}
	})
	return state
}

var (
	agentsByPresence = prometheus.NewDesc("ovnlb_host_agents",
		"Host agents that are connected or have ports, by whether this daemon hears them.", []string{"presence"}, nil)
	agentMembers = prometheus.NewDesc("ovnlb_host_agent_members",
		"Members whose monitors need host agents.", nil, nil)
	unprobedMembers = prometheus.NewDesc("ovnlb_host_agent_unprobed_members",
		"Those of them that no live agent reports on. They keep their last status.", nil, nil)
	proxiedBalancers = prometheus.NewDesc("ovnlb_proxied_load_balancers",
		"Load balancers that need proxies, by how many serve them.", []string{"serving"}, nil)
)

func (a *Agents) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- agentsByPresence
	descriptions <- agentMembers
	descriptions <- unprobedMembers
	descriptions <- proxiedBalancers
}

func (a *Agents) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	state, counts := a.State(), map[Presence]int{Live: 0, Silent: 0, Lost: 0}
	for _, agent := range state.Agents {
		counts[agent.Presence]++
	}
	for presence, count := range counts {
		gauge(agentsByPresence, count, string(presence))
	}
	gauge(agentMembers, state.Members)
	gauge(unprobedMembers, state.Unprobed)
	gauge(proxiedBalancers, state.Proxied-state.Short, "both")
	gauge(proxiedBalancers, state.Short-state.Unserved, "one")
	gauge(proxiedBalancers, state.Unserved, "none")
}
