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
)

// State is what one daemon knows about the host agents, at GET /v1/agents.
type State struct {
	// Listen is [ovnlb] agent_listen.
	Listen string  `json:"listen"`
	Agents []Agent `json:"agents"`
	// Members counts those whose monitors need agents, and Unprobed those that no live agent reports on.
	Members  int `json:"members"`
	Unprobed int `json:"unprobed"`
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
		state.Agents = append(state.Agents, agent)
	}
	return state
}

// State needs no help from the actors.
func (a *Agents) State() State {
	state := *a.state.Load()
	state.Listen, state.LastRefusal = a.config.Listen, *cmp.Or(a.refusal.Load(), new(string))
	for _, slot := range []*atomic.Pointer[string]{&a.listenProblem, &a.placeProblem} {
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
)

func (a *Agents) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- agentsByPresence
	descriptions <- agentMembers
	descriptions <- unprobedMembers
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
}
