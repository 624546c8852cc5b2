package scenarios

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func TestAProxyThatItsPeerCannotReachLeavesButNeverTheLast(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	accuse := func(_ messages.Proxy, state *messages.ProxyState) {
		for id := range state.Peers {
			state.Peers[id] = false
		}
	}

	s.a.Shape(accuse)
	s.awaitProxies(lb, s.a)
	s.b.Shape(accuse)
	s.awaitProxies(lb, s.a, s.b)
	s.a.Shape(nil)
	s.awaitProxies(lb, s.b)
}

func TestAnAgentIsBelievedOnlyAboutItsOwnProxies(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	others := s.a.Proxies()[0].ID

	s.b.Shape(func(_ messages.Proxy, state *messages.ProxyState) {
		*state = messages.ProxyState{ID: others, Problem: "lie"}
	})
	s.a.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Problem = "truth" })

	s.until(func() bool { return s.agents().Agents[0].Proxies[0].Problem == "truth" }, "its own agent is not heard")
	assert.Len(t, s.listed(lb), 2)
}

func TestProxiesStayInServiceWhileAgentsAreSilent(t *testing.T) {
	s := withProxies(t, cloud.Settings{"ovnlb.agent_lost_after": "2.1"})
	lb := s.create(s.overHTTP())
	before := s.listed(lb)

	s.a.Kill()
	s.b.Kill()
	s.stop()
	s.start()

	s.until(func() bool {
		all := s.agents().Agents
		return len(all) == 2 && all[0].Presence == messages.AgentLost && all[1].Presence == messages.AgentLost
	}, "the agents are not lost")
	s.finish(lb, s.Update(lb.ID, cloud.Fields{"name": "renamed"}))
	assert.Equal(t, before, s.listed(lb))
	assert.Len(t, s.ports(proxyPorts), 2)
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Online}, s.Octavia.Status(lb.ID))
}

func TestAProxyThatHasMissedAChangeLeavesUntilItHasIt(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	s.b.Kill()
	s.awaitLive("a")

	s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))

	assert.Equal(t, fronts(s.a), s.listed(lb), "the other would still use the deleted member")
	s.b.Restart()
	s.awaitProxies(lb, s.a, s.b)
}

func TestALostHostsProxyIsReplaced(t *testing.T) {
	s := withProxies(t, cloud.Settings{"ovnlb.agent_lost_after": "3"})
	lb := s.create(s.overTLS())
	spare := s.fleet.Add("c")

	s.a.Kill()

	s.awaitProxies(lb, s.b, spare)
	s.until(func() bool { return len(s.ports(proxyPorts)) == 2 }, "the lost proxy keeps its port")
}

func TestDrainingAHostMovesItsProxiesBeforeItRetiresThem(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	spare := s.fleet.Add("c")
	var up atomic.Bool
	spare.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = up.Load() })
	s.awaitLive("a", "b", "c")

	_, err := s.Send(http.MethodPost, "/v1/agents/a/drain", nil)

	require.NoError(t, err)
	s.until(func() bool { return len(spare.Proxies()) == 1 }, "no proxy is placed")
	assert.ElementsMatch(t, fronts(s.a, s.b), s.listed(lb))
	up.Store(true)
	spare.Reconsider()
	s.awaitProxies(lb, s.b, spare)
	s.until(func() bool { return len(s.a.Proxies()) == 0 && len(s.ports(proxyPorts)) == 2 }, "the host is not empty")
	_, err = s.Send(http.MethodPost, "/v1/agents/nobody/drain", nil)
	assert.ErrorContains(t, err, "not found")
}

func TestAFailoverMakesNewProxiesAndKeepsTheStatistics(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overHTTP())
	listenerID, old := lb.Listeners[0].ID, s.listed(lb)
	awaitConnections := func(total uint64) {
		t.Helper()
		s.until(func() bool {
			all := s.Octavia.Statistics(listenerID)
			return len(all) > 0 && all[len(all)-1].Connections == total
		}, "the statistics are wrong")
	}
	total := s.a.Carry(listenerID, 5) + s.b.Carry(listenerID, 7)
	awaitConnections(total)
	total += s.a.Carry(listenerID, 100)

	s.finish(lb, s.Failover(lb.ID))

	assert.Len(t, s.listed(lb), 2)
	assert.NotContains(t, s.listed(lb), old[0])
	assert.NotContains(t, s.listed(lb), old[1])
	s.until(func() bool { return len(s.ports(proxyPorts)) == 2 && len(s.a.Proxies())+len(s.b.Proxies()) == 2 }, "the old proxies stay")
	awaitConnections(total)
	s.stop()
	total += s.b.Carry(listenerID, 1000)
	s.start()
	awaitConnections(total)
	assert.True(t, slices.IsSortedFunc(s.Octavia.Statistics(listenerID), func(a, b messages.Statistics) int {
		return int(a.Connections) - int(b.Connections)
	}))
}
