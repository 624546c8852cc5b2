package scenarios

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/agents"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

const proberPorts = "ovn-lb-prober-"

// withFleet returns a scene whose calls are those of the provider ovnlb.
func withFleet(t *testing.T, settings ...cloud.Settings) (*scene, *cloud.Fleet) {
	s := newScene(t, cloud.Options{}, settings...)
	fleet := s.NewFleet()
	s.Configure(fleet.Listen())
	s.Provider = messages.ProviderOVNLB
	s.start()
	return s, fleet
}

func (s *scene) checkedOverHTTP() *cloud.LoadBalancer {
	lb := s.web()
	lb.KeepInOVN()
	lb.Pools[0].Monitor = &cloud.Monitor{Type: "HTTP"}
	return lb
}

func (s *scene) agents() (state agents.State) {
	require.NoError(s.t, s.Get("/v1/agents", &state))
	return state
}

func (s *scene) awaitLive(hosts ...string) {
	s.t.Helper()
	s.until(func() bool {
		var live []string
		for _, agent := range s.agents().Agents {
			if agent.Presence == messages.AgentLive {
				live = append(live, agent.Host)
			}
		}
		return slices.Equal(live, hosts)
	}, "other agents are live")
}

func (s *scene) awaitWork(agents ...*cloud.HostAgent) {
	s.t.Helper()
	for _, agent := range agents {
		s.until(func() bool { return len(agent.ProberPorts()) > 0 }, agent.Host+" gets no work")
	}
}

func rejecting(rejected string) func(string) messages.ProbeState {
	return func(memberID string) messages.ProbeState {
		if memberID == rejected {
			return messages.ProbeFailing
		}
		return messages.ProbePassing
	}
}

func TestAnAgentIsBelievedOnlyAboutItsOwnWork(t *testing.T) {
	s, fleet := withFleet(t)
	a, b := fleet.Add("a"), fleet.Add("b")
	s.awaitLive("a", "b")
	lb := s.create(s.checkedOverHTTP())
	s.awaitWork(a, b)
	bystander := fleet.Add("c")
	healthy, broken := lb.Pools[0].Members[0].ID, lb.Pools[0].Members[1].ID
	portID := a.ProberPorts()[0]
	claims := []messages.ProbeResult{
		{ProberID: portID, MemberID: broken, LoadBalancerID: lb.ID, State: messages.ProbePassing},
		{ProberID: portID, MemberID: healthy, LoadBalancerID: lb.ID, State: messages.ProbeFailing},
	}
	bystander.AlsoReport(claims...)
	b.AlsoReport(claims...)
	s.awaitLive("a", "b", "c")

	a.Believe(rejecting(broken))
	b.Believe(rejecting(broken))

	s.awaitOperating(broken, messages.Down)
	assert.Equal(t, backends(s.servers[0]), s.row(lb).VIPs[front(lb)])
	assert.Empty(t, bystander.ProberPorts())
}

func TestATenantsPortIsNeitherUsedNorDeletedForItsName(t *testing.T) {
	s, fleet := withFleet(t)
	namesake := s.Neutron.AddPort(s.home.Port(messages.ProberPortName(s.home.ID, "a"), messages.ProberOwner, "a"))
	a := fleet.Add("a")
	s.awaitLive("a")
	lb := s.create(s.checkedOverHTTP())
	s.awaitWork(a)
	assert.NotEqual(t, namesake.ID, a.ProberPorts()[0])

	s.finish(lb, s.Delete(lb.Pools[0].Monitor.ID))

	assert.Equal(t, []cloud.Port{namesake}, s.ports(proberPorts), "our port must go before the status")
	s.until(func() bool { return s.Neutron.SecurityGroups()+len(a.ProberPorts()) == 0 }, "something is left")
}

func TestALostAgentIsReplaced(t *testing.T) {
	s, fleet := withFleet(t, cloud.Settings{"ovnlb.agent_lost_after": "3"})
	a, b := fleet.Add("a"), fleet.Add("b")
	s.awaitLive("a", "b")
	s.create(s.checkedOverHTTP())
	s.awaitWork(a, b)
	spare := fleet.Add("c")

	a.Stall(true)

	s.awaitWork(spare)
	s.until(func() bool {
		return !slices.ContainsFunc(s.ports(proberPorts), func(p cloud.Port) bool { return strings.HasSuffix(p.Name, "_a") })
	},
		"the lost agent keeps its port")
	a.Stall(false)
	s.until(func() bool { return len(a.ProberPorts()) == 0 }, "the lost agent keeps its work")
	assert.Len(t, s.ports(proberPorts), 2)
}

func TestAConnectionThatEndsWithReportsUnreadHoldsUpNoOtherAgent(t *testing.T) {
	s, fleet := withFleet(t)
	a := fleet.Add("a")
	s.awaitLive("a")

	for range 10 {
		a.Babble()
	}

	fleet.Add("b")
	s.awaitLive("a", "b")
}

func TestAMonitorThatNeedsAgentsIsRefusedWithoutThem(t *testing.T) {
	s := running(t)
	assert.ErrorContains(t, s.CreateLoadBalancer(s.checkedOverHTTP()), `with the provider "ovnlb"`)
	s.Provider = messages.ProviderOVNLB
	assert.ErrorContains(t, s.CreateLoadBalancer(s.checkedOverHTTP()), "needs a host agent, and none is connected")
	lb := monitored(s.web())
	lb.KeepInOVN()
	s.create(lb)
	err := s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"monitor_port": 9000})
	assert.ErrorContains(t, err, "needs a host agent")
}

func TestSweepsRebuildTheSecondProvidersLoadBalancers(t *testing.T) {
	s, fleet := withFleet(t, sweeping, impatient)
	a := fleet.Add("a")
	s.awaitLive("a")
	lb := s.checkedOverHTTP()

	s.finish(lb, s.Unattended().CreateLoadBalancer(lb))

	s.awaitWork(a)
	keys := maps.Clone(s.row(lb).ExternalIDs)
	assert.Equal(t, "ovnlb", keys["ovnlb:provider"])
	s.NB.Commit(ovsdb.Delete("Load_Balancer", ovsdb.Equal("name", lb.ID)))
	s.until(func() bool { return len(s.rows(lb)) == 1 }, "the row is not restored")
	assert.Equal(t, keys["ovnlb:checks"], s.row(lb).ExternalIDs["ovnlb:checks"])
	assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)
}
