package health_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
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
	lb := Monitored(members...)
	lb.Provider = messages.ProviderOVNLB
	lb.Pools[0].Monitor.Check = messages.Check{Type: messages.MonitorHTTP, Path: `/pool_a"listener_`, Codes: "200-204"}
	return lb
}

func agentsSay(r *Rig, memberID string, states ...messages.ProbeState) {
	if r.Agents == nil {
		r.Agents = map[string][]messages.AgentResult{}
	}
	r.Agents[memberID] = nil
	for _, state := range states {
		r.Agents[memberID] = append(r.Agents[memberID], messages.AgentResult{Host: "host", State: state})
	}
	r.Wake()
}

func TestAMemberIsDownWhenEveryAgentWithAnOpinionSaysSo(t *testing.T) {
	const both, first = "10.0.1.11:8080,10.0.1.12:8080", "10.0.1.11:8080"
	r := Create(checkedOverHTTP(Member("m1", "a", 11), Member("m2", "a", 12)))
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
		agentsSay(r, "m2", step.one, step.other)
		assert.Equal(t, step.vips, r.Row().VIPs["10.0.1.100:80"], "step %d", i)
		assert.Equal(t, step.vips == first, r.Status(messages.KindMember, "m2") == messages.Down, "step %d", i)
		assert.Empty(t, r.Wake().Describe(), "step %d", i)
		assert.Empty(t, r.Row().Checks)
		assert.Empty(t, r.Row().Mappings)
	}
}

func TestAMemberThatNoAgentHasBegunToProbeIsNotOnline(t *testing.T) {
	r := Create(checkedOverHTTP(Member("m1", "a", 11)))
	agentsSay(r, "m1", saysSilent, saysSilent)
	assert.Equal(t, messages.NoMonitor, r.Status(messages.KindMember, "m1"))

	agentsSay(r, "m1", saysPassing, saysSilent)
	agentsSay(r, "m1", saysSilent, saysSilent)
	assert.Equal(t, messages.Online, r.Status(messages.KindMember, "m1"), "silence changes no verdict")
}

func TestOnlyAnAnswerRemovesAPoolsLastMember(t *testing.T) {
	r := Create(checkedOverHTTP(Member("m", "a", 11)))
	agentsSay(r, "m", saysUnanswered, saysUnanswered)
	assert.Equal(t, "10.0.1.11:8080", r.Row().VIPs["10.0.1.100:80"])
	assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m"))
	agentsSay(r, "m", saysUnanswered, saysFailing)
	assert.Empty(t, r.Row().VIPs)
}

func TestADaemonThatDoesNotJudgeKeepsTheAgentsVerdict(t *testing.T) {
	r := Create(checkedOverHTTP(Member("m1", "a", 11), Member("m2", "a", 12)))
	agentsSay(r, "m2", saysFailing)
	r.Agents["m2"][0].State = saysPassing
	goal := lb.Render(r.State, r.Stored(), r.Stored().Intent, observed.World{Facts: r.Cloud})
	assert.Empty(t, lb.Diff(r.State, goal).Describe())
}

func TestChecksAreStoredOnlyForTheProviderOVNLB(t *testing.T) {
	m := Member("m", "a", 11)
	ordinary := Create(Monitored(m)).Row().ExternalIDs
	m.MonitorAddress, m.MonitorPort = Address("b", 12), 9000
	lb := checkedOverHTTP(m)
	r := Create(lb)
	assert.Equal(t, lb, r.Stored().Intent.LoadBalancer)
	assert.Equal(t, stored.Stamped, r.Stored().Origin)
	assert.NotContains(t, ordinary, "ovnlb:provider")
}

func TestTheProviderDecidesWhoProbesAUDPPool(t *testing.T) {
	for provider, extended := range map[messages.Provider]bool{"": false, messages.ProviderOVNLB: true} {
		lb := Monitored(Member("m1", "a", 11))
		lb.Provider, lb.Pools[0].Monitor.Type = provider, messages.MonitorTCP
		lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
		r := Create(lb)
		assert.Equal(t, extended, len(r.Row().Checks) == 0, provider)
		assert.Equal(t, extended, len(health.AgentProbes(r.Stored().Intent, r.Cloud)) == 1, provider)
	}
}

func TestAnUpdateOfOneFieldKeepsTheRestOfTheCheck(t *testing.T) {
	lb := checkedOverHTTP(Member("m", "a", 11))
	r := Create(lb)
	h := Header(messages.Update, messages.KindMonitor, "hm", "p")
	h.Changes = []messages.Field{messages.FieldCodes}
	sent := messages.Monitor{ID: "hm", Check: messages.Check{Codes: "302"}}
	r.Apply(messages.MonitorOperation{Header: h, Monitor: sent})
	expected := lb.Pools[0].Monitor.Check
	expected.Codes = "302"
	assert.Equal(t, expected, r.Stored().Intent.Pools[0].Monitor.Check)
}

func TestAgentsProbeOnlyInTheTenantsNetworks(t *testing.T) {
	for address, subnetID := range map[string]string{
		"10.0.1.77": "a", "10.0.2.12": "b",
		"10.0.2.13": "", // another project's port
		"10.0.2.77": "", "10.0.3.11": "", "203.0.113.1": "", "127.0.0.1": "", "fe80::1": "", "::ffff:10.0.1.11": "",
	} {
		m := Member("m", "a", 11)
		m.MonitorAddress = netip.MustParseAddr(address)
		r := Create(checkedOverHTTP(m))
		r.Ports[locate.Site{NetworkID: "B", Address: Address("b", 13)}] = observed.Port{ID: "vm-b-13", NetworkID: "B", ProjectID: "other"}
		r.Wake()
		due := health.AgentProbes(r.Stored().Intent, r.Cloud)
		assert.Equal(t, subnetID == "", r.Status(messages.KindMember, "m") == messages.Down, address)
		if subnetID == "" {
			assert.Empty(t, due, address)
			continue
		}
		require.Len(t, due[subnetID].Pools, 1, address)
		assert.Equal(t, m.MonitorEndpoint(), due[subnetID].Pools[0].Targets[0].Endpoint)
	}
}
