package scenarios

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// watchWork returns a function that takes the work which the agents have been given or relieved of since its last call.
func watchWork(agents ...*cloud.HostAgent) (take func() []messages.WorkID) {
	var mu sync.Mutex
	var seen []messages.WorkID
	for _, agent := range agents {
		agent.Watch(func(order messages.AgentOrder) {
			mu.Lock()
			defer mu.Unlock()
			if order.Work != nil {
				seen = append(seen, order.Work.ID())
			} else if order.Remove != nil {
				seen = append(seen, *order.Remove)
			}
		})
	}
	return func() (taken []messages.WorkID) {
		mu.Lock()
		defer mu.Unlock()
		taken, seen = seen, nil
		return taken
	}
}

func proxiesOf(lb *cloud.LoadBalancer, agents ...*cloud.HostAgent) (own []messages.Proxy) {
	for _, agent := range agents {
		own = append(own, slices.DeleteFunc(agent.Proxies(), func(p messages.Proxy) bool { return p.LoadBalancerID != lb.ID })...)
	}
	return own
}

func (s *scene) awaitWeight(lb *cloud.LoadBalancer, weight int, agents ...*cloud.HostAgent) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		own := proxiesOf(lb, agents...)
		assert.Len(t, own, len(agents))
		for _, proxy := range own {
			assert.True(t, slices.ContainsFunc(proxy.Pools[0].Members, func(m messages.Member) bool { return m.Weight == weight }))
		}
	})
}

func TestADeposedControllerTakesNoProxyAway(t *testing.T) {
	s := newScene(t, cloud.Options{})
	fleet, partition := s.NewFleet(), s.NewPartition(s.NB)
	s.Configure(fleet.Listen())
	s.Configure(cloud.Settings{"ovn.ovn_nb_connection": partition.Endpoint, "ovn.ovsdb_connection_timeout": "600"})
	s.start()
	s.until(s.HoldsNorthLock, "it does not take the lock")
	other := s.addController(fleet.Listen())
	s.Provider, other.Provider = messages.ProviderOVNLB, messages.ProviderOVNLB
	other.start()
	a, b := fleet.Add("a"), fleet.Add("b")
	s.awaitLive("a", "b")
	old, fresh := s.create(s.overHTTP()), s.overHTTP()

	partition.Cut()
	s.until(other.HoldsNorthLock, "nobody takes over")
	s.finish(fresh, other.CreateLoadBalancer(fresh))
	s.finish(old, other.Update(old.Pools[0].Members[0].ID, cloud.Fields{"weight": 9}))
	s.awaitWeight(old, 9, a, b)
	a.Reboot()
	b.Restart()

	s.until(func() bool { return s.actor("term").State == "committing" }, "the deposed holder does not hear of the later term")
	s.awaitLive("a", "b")
	require.True(t, s.HoldsNorthLock())
	s.awaitWeight(old, 9, a, b)
	s.awaitWeight(fresh, 1, a, b)
	partition.Heal()
}

func TestOnlyWhatDiffersIsSent(t *testing.T) {
	s := withProxies(t)
	changed, untouched := s.create(s.overHTTP()), s.create(s.overHTTP())
	change := func(lb *cloud.LoadBalancer, weight int) {
		s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": weight}))
		s.awaitWeight(lb, weight, s.a, s.b)
	}
	change(untouched, 2)
	change(changed, 2)
	var expected []messages.WorkID
	for _, proxy := range proxiesOf(changed, s.a, s.b) {
		expected = append(expected, messages.Work{Proxy: &proxy}.ID())
	}
	sent := watchWork(s.a, s.b)

	change(changed, 3)
	assert.ElementsMatch(t, expected, sent())

	s.stop()
	s.start()
	change(changed, 4)
	assert.ElementsMatch(t, expected, sent(), "a new lock holder sends only what the agents lack")
}

func TestALaterTermIsOvertakenAfterARestoreOfNorthbound(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	setTerm := func(term string) {
		s.stop()
		s.NB.Commit(ovsdb.Update("NB_Global", ovsdb.Condition{"external_ids", "includes", ovsdb.Map{}},
			ovsdb.Row{"external_ids": ovsdb.Map{"ovnlb:term": term}}))
		s.start()
	}
	for i, term := range []string{"3000000000000", "1", "damaged"} { // The first is from a clock that is far ahead.
		setTerm(term)

		s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 5 + i}))

		s.awaitWeight(lb, 5+i, s.a, s.b)
	}
}

func TestARestoreOfNorthboundNeitherEndsAProxyNorStartsOneOnADeletedPort(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	restore, repair := s.Neutron.BackupSwitchPorts()
	row := s.row(lb)
	s.finish(lb, s.Failover(lb.ID))
	s.until(func() bool {
		now := proxiesOf(lb, s.a, s.b)
		return len(s.ports(proxyPorts)) == 2 && len(now) == 2 && len(now[0].Peers)+len(now[1].Peers) == 2
	}, "the old proxies stay")
	serving, ports, latest := proxiesOf(lb, s.a, s.b), s.ports(proxyPorts), s.row(lb)
	putBack := func(row cloud.Balancer) {
		s.NB.Commit(ovsdb.Update("Load_Balancer", cloud.Named(lb.ID), ovsdb.Row{"external_ids": ovsdb.Map(row.ExternalIDs)}))
	}
	sent := watchWork(s.a, s.b)

	s.stop()
	restore()
	putBack(row)
	s.start()

	s.eventually(func(t *assert.CollectT) {
		for _, host := range []string{"a", "b"} {
			assert.Contains(t, s.log.String(), "keeping the proxy on "+host)
		}
		assert.Contains(t, strings.Join(s.agents().Problems, ""), "neutron-ovn-db-sync-util")
	})
	s.stop()
	assert.Empty(t, sent())
	assert.Equal(t, serving, proxiesOf(lb, s.a, s.b))
	repair()
	putBack(latest)
	s.start()
	s.awaitProxies(lb, s.a, s.b)
	assert.ElementsMatch(t, ports, s.ports(proxyPorts))
}

func TestAProxyWhoseAgentLacksAFieldLeavesAndIsReplaced(t *testing.T) {
	s := withProxies(t, cloud.Settings{"ovnlb.agent_lost_after": "3600"})
	lb := s.create(s.overHTTP())
	s.a.Lack("proxy.listeners.policies")
	s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 9}))
	s.awaitWeight(lb, 9, s.a, s.b)

	s.finish(lb, s.CreatePolicy(lb.Listeners[0].ID, &cloud.Policy{Rules: []*cloud.Rule{{Value: "/admin"}}}))

	assert.Equal(t, fronts(s.b), s.listed(lb), "the other would let through what the policy rejects")
	assert.Empty(t, s.a.Proxies()[0].Listeners[0].Policies)
	assert.Contains(t, s.agents().Agents[0].Proxies[0].Problem, "does not know the field proxy.listeners.policies")

	spare := s.fleet.Add("c")
	s.stop()
	s.Configure(cloud.Settings{"ovnlb.agent_lost_after": "3"})
	s.start()
	s.awaitProxies(lb, s.b, spare)
}

func TestADeletionLeavesNoActorAndNoProxyEvenIfTheAgentWasAway(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	s.a.Kill()
	s.finish(lb, s.Delete(lb.ID))
	s.stop()
	s.start()

	s.a.Restart()

	s.until(func() bool { return len(proxiesOf(lb, s.a, s.b)) == 0 }, "a proxy is left")
	s.until(func() bool { return strings.Contains(s.metrics(), "ovnlb_load_balancers 0\n") }, "its actor is left")
}
