package scenarios

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/agents"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func (s *scene) maintain(action string) []byte {
	s.t.Helper()
	answer, err := s.Send(http.MethodPost, "/v1/agents/"+action, nil)
	require.NoError(s.t, err)
	return answer
}

func (s *scene) awaitProxyCounts(counts map[*cloud.HostAgent]int) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		for agent, count := range counts {
			assert.Len(t, agent.Proxies(), count, agent.Host)
		}
	})
}

func TestAProjectThatAsksWithoutEndLeavesPortsForOthersAndForReplacements(t *testing.T) {
	s := withProxies(t)
	s.Neutron.LimitPorts(40)
	var granted []*cloud.LoadBalancer
	lb := s.overHTTP()
	refusal := s.CreateLoadBalancer(lb)
	for ; refusal == nil; refusal = s.CreateLoadBalancer(lb) { // It does not wait for one before it asks for the next.
		granted, lb = append(granted, lb), s.overHTTP()
	}
	assert.ErrorContains(t, refusal, "its budget")
	for _, lb := range granted {
		s.finish(lb, nil)
	}
	first := granted[0]
	for _, lb := range granted[1:] {
		s.Neutron.DeletePort(s.Octavia.LoadBalancer(lb.ID).PortID)
	}
	s.stop()
	s.start()
	s.awaitLive("a", "b")
	s.until(func() bool { return len(s.agents().Agents[0].Proxies) == len(granted) }, "the daemon has not found the proxies")
	assert.ErrorContains(t, s.CreateLoadBalancer(s.overHTTP()), "its budget", "deleting the VIPs' ports has hidden their project")

	neighbour, network := s.overHTTP(), s.Neutron.AddNetwork("10.9.0.0/24")
	s.Neutron.AddRouter(network)
	s.Neutron.Give(network, "neighbour")
	neighbour.ProjectID, neighbour.SubnetID, neighbour.NetworkID, neighbour.Pools[0].Members = "neighbour", network.ID, network.NetworkID, nil
	assert.NotEmpty(t, s.listed(s.create(neighbour)))
	old := s.listed(first)
	s.finish(first, s.Failover(first.ID))
	assert.NotContains(t, s.listed(first), old[0])
	s.fleet.Add("c")
	s.awaitLive("a", "b", "c")
	s.maintain("a/drain")
	s.awaitProxyCounts(map[*cloud.HostAgent]int{s.a: 0})
}

func TestAFlavorChoosesTheNumberSizeAndHostsOfTheProxies(t *testing.T) {
	s := withProxies(t)
	sized := func(proxies int) *cloud.LoadBalancer {
		lb := s.overHTTP()
		lb.Flavor = cloud.Fields{"proxies": proxies, "cpus": 1.5, "memory_mib": 600_000, "hosts": "gold"}
		return lb
	}
	assert.ErrorContains(t, s.CreateLoadBalancer(sized(1)), `lack the label "gold"`)
	gold := s.fleet.Add("c")
	gold.Offer.Label = "gold"
	gold.Restart()
	s.until(func() bool { all := s.agents().Agents; return len(all) == 3 && all[2].Offer.Label == "gold" }, "it has no label")
	assert.ErrorContains(t, s.CreateLoadBalancer(sized(2)), "only 1 hosts")

	s.awaitProxies(s.create(sized(1)), gold)
	s.create(s.overHTTP())

	s.awaitProxyCounts(map[*cloud.HostAgent]int{s.a: 1, s.b: 1, gold: 1})
	assert.Equal(t, messages.Size{CPUs: 1.5, MemoryMiB: 600_000}, gold.Proxies()[0].Size)
	assert.ErrorContains(t, s.CreateLoadBalancer(sized(1)), "no room")
}

func TestAMemberThatLeadsBackToItsListenerIsRefused(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	member := func(port int) *cloud.Member {
		return &cloud.Member{Address: lb.Address, SubnetID: cloud.Ref(lb.SubnetID), Port: port}
	}

	assert.ErrorContains(t, s.CreateMember(lb.Pools[0].ID, member(80)), "back to that listener")
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, member(81)))
	closing := &cloud.Listener{Protocol: "HTTP", Port: 81, PoolID: cloud.Ref(lb.Pools[0].ID)}
	assert.ErrorContains(t, s.CreateListener(lb.ID, closing), "back to that listener")
}

func TestADrainNeedsNoSecretThatAProxyStillHasAndARebalancingEvensTheHosts(t *testing.T) {
	s := withProxies(t)
	for range 3 {
		s.create(s.overTLS())
	}
	s.Octavia.DeleteSecret("first")
	s.stop()
	s.start()
	c := s.fleet.Add("c")
	s.awaitLive("a", "b", "c")

	s.maintain("a/drain")
	s.awaitProxyCounts(map[*cloud.HostAgent]int{s.a: 0, s.b: 3, c: 3})
	s.maintain("a/undrain")

	s.until(func() bool {
		var step agents.Rebalancing
		require.NoError(t, json.Unmarshal(s.maintain("rebalance"), &step))
		return step.Moving == 0
	}, "the rebalancing does not end")
	s.awaitProxyCounts(map[*cloud.HostAgent]int{s.a: 2, s.b: 2, c: 2})
}

func TestADrainThatNoHostCanHelpSaysWhy(t *testing.T) {
	s := withProxies(t)
	s.create(s.overHTTP())
	s.maintain("a/drain")
	s.awaitProxyCounts(map[*cloud.HostAgent]int{s.a: 0})

	s.maintain("b/drain")

	s.until(func() bool { return s.agents().Agents[1].Proxies[0].Stuck }, "it is not stuck")
	assert.Contains(t, s.agents().Agents[1].Proxies[0].Waiting, "a host for its replacement")
	assert.Len(t, fronts(s.b), 1)
}

func TestAMoveThatGetsNoPortHoldsUpNeitherADrainNorARebalancing(t *testing.T) {
	s := withProxies(t)
	s.create(s.overHTTP())
	s.create(s.overHTTP())
	s.fleet.Add("c")
	s.awaitLive("a", "b", "c")
	s.Neutron.LimitPorts(1)

	assert.Contains(t, string(s.maintain("rebalance")), `"moving":1`)
	s.until(func() bool { return strings.Contains(string(s.maintain("rebalance")), `"moving":0`) }, "the rebalancing does not end")

	// A proxy may leave to free its ports while another serves. The last one of each load balancer stays.
	s.maintain("a/drain")
	s.maintain("b/drain")
	s.eventually(func(t *assert.CollectT) {
		stuck := map[string]bool{}
		for _, agent := range s.agents().Agents {
			for _, proxy := range agent.Proxies {
				if proxy.Stuck && strings.Contains(proxy.Waiting, "a port for its replacement") {
					stuck[proxy.LoadBalancerID] = true
				}
			}
		}
		assert.Len(t, stuck, 2)
	})
}

func TestARevokedHostStaysOutThroughARestoreOfNorthbound(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	spare := s.fleet.Add("c")
	s.awaitLive("a", "b", "c")

	s.maintain("a/revoke")

	s.awaitLive("b", "c")
	s.awaitProxies(lb, s.b, spare)
	assert.False(t, slices.ContainsFunc(s.ports(proxyPorts), func(p cloud.Port) bool { return strings.HasSuffix(p.Name, "_a") }))
	s.stop()
	s.NB.Commit(ovsdb.Update("NB_Global", ovsdb.Condition{"external_ids", "includes", ovsdb.Map{}}, ovsdb.Row{"external_ids": ovsdb.Map{}}))
	s.start()
	s.until(func() bool { all := s.agents().Agents; return len(all) == 3 && all[0].Revoked }, "the revocation is forgotten")
	s.awaitLog("revoked")
	s.awaitLive("b", "c")
}
