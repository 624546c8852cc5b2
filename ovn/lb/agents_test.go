package lb

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

const (
	saysPassing    = messages.ProbePassing
	saysFailing    = messages.ProbeFailing
	saysUnanswered = messages.ProbeUnanswered
	saysPending    = messages.ProbePending
	saysSilent     = messages.ProbeStopped
)

// checkedOverHTTP is a load balancer of the provider ovnlb with an HTTP monitor.
func checkedOverHTTP(members ...messages.Member) messages.LoadBalancer {
	lb := monitored(members...)
	lb.Provider = messages.ProviderOVNLB
	lb.Pools[0].Monitor.Check = messages.Check{Type: messages.MonitorHTTP, Path: `/pool_a"listener_`, Codes: "200-204"}
	return lb
}

func (r *rig) agentsSay(memberID string, states ...messages.ProbeState) {
	if r.agents == nil {
		r.agents = map[string][]messages.AgentResult{}
	}
	r.agents[memberID] = nil
	for _, state := range states {
		r.agents[memberID] = append(r.agents[memberID], messages.AgentResult{Host: "host", State: state})
	}
	r.wake()
}

func TestAMemberIsDownWhenEveryAgentWithAnOpinionSaysSo(t *testing.T) {
	const both, first = "10.0.1.11:8080,10.0.1.12:8080", "10.0.1.11:8080"
	r := create(checkedOverHTTP(member("m1", "a", 11), member("m2", "a", 12)), plain)
	for i, step := range []struct {
		one, other messages.ProbeState
		vips       string
	}{
		{saysPending, saysSilent, both},
		{saysFailing, saysPending, both},
		{saysFailing, saysPassing, both},
		{saysSilent, saysSilent, both},
		{saysFailing, saysUnanswered, first},
		{saysSilent, saysSilent, first},
		{saysPending, saysSilent, first},
		{saysUnanswered, saysPassing, both},
		{saysUnanswered, saysSilent, first},
		{saysPassing, saysPending, both},
	} {
		r.agentsSay("m2", step.one, step.other)
		assert.Equal(t, step.vips, r.row().VIPs["10.0.1.100:80"], "step %d", i)
		assert.Equal(t, step.vips == first, r.status(messages.KindMember, "m2") == messages.Down, "step %d", i)
		assert.Empty(t, r.wake().Describe(), "step %d", i)
		assert.Empty(t, r.row().Checks)
		assert.Empty(t, r.row().Mappings)
	}
}

func TestOnlyAnAnswerRemovesAPoolsLastMember(t *testing.T) {
	r := create(checkedOverHTTP(member("m", "a", 11)), plain)
	r.agentsSay("m", saysUnanswered, saysUnanswered)
	assert.Equal(t, "10.0.1.11:8080", r.row().VIPs["10.0.1.100:80"])
	assert.Equal(t, messages.Down, r.status(messages.KindMember, "m"))
	r.agentsSay("m", saysUnanswered, saysFailing)
	assert.Empty(t, r.row().VIPs)
}

func TestADaemonThatDoesNotJudgeKeepsTheAgentsVerdict(t *testing.T) {
	r := create(checkedOverHTTP(member("m1", "a", 11), member("m2", "a", 12)), plain)
	r.agentsSay("m2", saysFailing)
	r.agents["m2"][0].State = saysPassing
	goal := Render(r.state, r.stored(), r.stored().Intent, World{Facts: r.cloud})
	assert.Empty(t, Diff(r.state, goal).Describe())
}

func TestChecksAreStoredOnlyForTheProviderOVNLB(t *testing.T) {
	m := member("m", "a", 11)
	ordinary := create(monitored(m), plain).row().ExternalIDs
	m.MonitorAddress, m.MonitorPort = host("b", 12), 9000
	lb := checkedOverHTTP(m)
	r := create(lb, plain)
	assert.Equal(t, lb, r.stored().Intent.LoadBalancer)
	assert.Equal(t, Stamped, r.stored().Origin)
	assert.NotContains(t, ordinary, keyProvider)
}

func TestTheProviderDecidesFeaturesAndWhoProbesAUDPPool(t *testing.T) {
	for provider, extended := range map[messages.Provider]bool{"": false, messages.ProviderOVNLB: true} {
		heavy := member("m2", "a", 12)
		heavy.Weight = 2
		lb := monitored(member("m1", "a", 11), heavy)
		lb.Provider, lb.Pools[0].Monitor.Type = provider, messages.MonitorTCP
		lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
		r := create(lb, plain)
		assert.Equal(t, extended, len(splitList(r.row().VIPs["10.0.1.100:80"])) == 3, provider)
		assert.Equal(t, extended, len(r.row().Checks) == 0, provider)
		assert.Equal(t, extended, len(AgentProbes(r.stored().Intent, r.cloud)) == 1, provider)
	}
}

func TestAnUpdateOfOneFieldKeepsTheRestOfTheCheck(t *testing.T) {
	lb := checkedOverHTTP(member("m", "a", 11))
	r := create(lb, plain)
	h := header(messages.Update, messages.KindMonitor, "hm", "p")
	h.Changes = []messages.Field{messages.FieldCodes}
	sent := messages.Monitor{ID: "hm", Check: messages.Check{Codes: "302"}}
	r.apply(messages.MonitorOperation{Header: h, Monitor: sent})
	expected := lb.Pools[0].Monitor.Check
	expected.Codes = "302"
	assert.Equal(t, expected, r.stored().Intent.Pools[0].Monitor.Check)
}

func TestAgentsProbeOnlyInTheTenantsNetworks(t *testing.T) {
	for address, subnetID := range map[string]string{
		"10.0.1.77": "a", "10.0.2.12": "b",
		"10.0.2.13": "", // another project's port
		"10.0.2.77": "", "10.0.3.11": "", "203.0.113.1": "", "127.0.0.1": "", "fe80::1": "", "::ffff:10.0.1.11": "",
	} {
		m := member("m", "a", 11)
		m.MonitorAddress = netip.MustParseAddr(address)
		r := create(checkedOverHTTP(m), plain)
		r.ports[site{"B", host("b", 13)}] = Port{ID: "vm-b-13", NetworkID: "B", ProjectID: "other"}
		r.wake()
		due := AgentProbes(r.stored().Intent, r.cloud)
		assert.Equal(t, subnetID == "", r.status(messages.KindMember, "m") == messages.Down, address)
		if subnetID == "" {
			assert.Empty(t, due, address)
			continue
		}
		require.Len(t, due[subnetID].Pools, 1, address)
		assert.Equal(t, m.MonitorEndpoint(), due[subnetID].Pools[0].Targets[0].Endpoint)
	}
}
