package agents

import (
	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/messages"
)

var (
	agentsByPresence = prometheus.NewDesc("ovnlb_host_agents",
		"Host agents that are connected or have ports, by whether this daemon hears them.", []string{"presence"}, nil)
	agentMembers = prometheus.NewDesc("ovnlb_host_agent_members",
		"Members whose monitors need host agents.", nil, nil)
	unprobedMembers = prometheus.NewDesc("ovnlb_host_agent_unprobed_members",
		"Those of them that no live agent reports on. They keep their last status.", nil, nil)
	proxiedBalancers = prometheus.NewDesc("ovnlb_proxied_load_balancers",
		"Load balancers that need proxies, by how many serve them.", []string{"serving"}, nil)
	lostLines = prometheus.NewDesc("ovnlb_request_log_lines_lost_total",
		"Lines of the proxies' request logs that reached no collector, on all hosts.", nil, nil)
)

func (a *Agents) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- agentsByPresence
	descriptions <- agentMembers
	descriptions <- unprobedMembers
	descriptions <- proxiedBalancers
	descriptions <- lostLines
}

func (a *Agents) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	state, counts := a.summary(), map[messages.Presence]int{messages.AgentLive: 0, messages.AgentSilent: 0, messages.AgentLost: 0}
	// The summary also lists hosts that were drained or revoked and are gone, which must not raise an alert.
	for _, agent := range a.roster.Agents() {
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
	metrics <- prometheus.MustNewConstMetric(lostLines, prometheus.CounterValue, float64(a.lostLines.Load()))
}
