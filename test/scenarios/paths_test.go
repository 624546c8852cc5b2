package scenarios

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// overTCP describes a load balancer of the provider ovnlb with a plain TCP listener, and no flavor.
func (s *scene) overTCP() *cloud.LoadBalancer {
	lb := s.web()
	lb.Provider = messages.ProviderOVNLB
	return lb
}

func TestEachLoadBalancerKeepsItsPathThroughTheLossOfItsRows(t *testing.T) {
	s := withProxies(t, verifying)
	fresh, onUsersPort, direct := s.overTCP(), s.overTCP(), s.overTCP()
	onUsersPort.PortID = s.Neutron.AddPort(s.home.Port("mine", "", "")).ID
	direct.KeepInOVN()
	// Release 0.1.0 marked no port, and its load balancers have no flavor.
	earlier, api := s.overTCP(), s.API
	earlier.PortID = s.Neutron.AddPort(s.home.Port("unmarked", "", "")).ID
	api.Driver = func(method string, result any, args ...any) error {
		if method == "create_vip_port" {
			s.Provider = messages.ProviderOVN
			defer func() { s.Provider = messages.ProviderOVNLB }()
		} else {
			sent := *args[0].(*cloud.LoadBalancer)
			sent.KeepInOVN()
			args[0] = &sent
		}
		return s.Driver(method, result, args...)
	}
	s.finish(earlier, api.CreateLoadBalancer(earlier))
	all := []*cloud.LoadBalancer{earlier, s.create(fresh), s.create(onUsersPort), s.create(direct)}
	served := map[string][]string{}
	for _, lb := range all {
		served[lb.ID] = s.listed(lb)
		assert.Equal(t, lb == earlier || lb == direct, s.row(lb).VIPs[front(lb)] == backends(s.servers[:2]...))
		assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)
	}

	s.NB.Commit(ovsdb.Delete("Load_Balancer", everyRow))

	for _, lb := range all {
		s.eventually(func(t *assert.CollectT) {
			if assert.Len(t, s.rows(lb), 1) {
				assert.ElementsMatch(t, served[lb.ID], s.listed(lb))
			}
		})
	}
}

func TestEveryStepTowardsAProxiedListenerIsAcceptedAndNoneAwayFromIt(t *testing.T) {
	s := withProxies(t)
	lb := s.home.LoadBalancer()
	lb.KeepInOVN()
	s.create(lb)
	listener := &cloud.Listener{Protocol: "TCP", Port: 80, ConnectionLimit: 10}
	s.finish(lb, s.CreateListener(lb.ID, listener))
	pool := &cloud.Pool{Protocol: "PROXY", ListenerID: listener.ID}
	s.finish(lb, s.CreatePool(lb.ID, pool))
	assert.Equal(t, 10, s.a.Proxies()[0].Listeners[0].Settings.ConnectionLimit)

	s.finish(lb, s.Delete(pool.ID))
	assert.ErrorContains(t, s.CreatePool(lb.ID, &cloud.Pool{Protocol: "TCP", ListenerID: listener.ID}), "cannot enforce connection_limit")

	s.finish(lb, s.CreatePolicy(listener.ID, &cloud.Policy{}))
	assert.ErrorContains(t, s.CreatePool(lb.ID, &cloud.Pool{Protocol: "PROXY", ListenerID: listener.ID}), "L7 policies")
	s.finish(lb, s.CreatePool(lb.ID, &cloud.Pool{Protocol: "HTTP", ListenerID: listener.ID}))
}

func TestASmallLimitHasOneProxyAndALargeOneIsSplit(t *testing.T) {
	s := withProxies(t)
	lb := s.overTCP()
	lb.Listeners[0].ConnectionLimit = 2
	s.create(lb)
	first, second := s.a, s.b
	if s.listed(lb)[0] != fronts(first)[0] {
		first, second = second, first
	}
	s.awaitProxies(lb, first)

	first.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	s.awaitProxies(lb, second)
	first.Shape(nil)
	s.until(func() bool { return second.Proxies()[0].InService == 2 }, "the first does not come back")
	assert.Equal(t, fronts(second), s.listed(lb), "the second still has the connections, so it must keep the listener")

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"connection_limit": 1000}))
	s.awaitProxies(lb, first, second)
}

func TestProxiesFollowTheirSubnetsHostRoutes(t *testing.T) {
	s := withProxies(t, sweeping)
	route := func(destination string) []messages.Route {
		return []messages.Route{{Destination: netip.MustParsePrefix(destination), NextHop: netip.MustParseAddr("10.1.0.99")}}
	}
	s.Neutron.SetHostRoute(s.home, "192.168.7.0/24", "10.1.0.99")
	lb := s.create(s.overTCP())
	require.Equal(t, route("192.168.7.0/24"), s.a.Proxies()[0].Ports[0].Routes)

	s.Neutron.SetHostRoute(s.home, "192.168.8.0/24", "10.1.0.99")
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, route("192.168.8.0/24"), s.a.Proxies()[0].Ports[0].Routes) })

	s.Neutron.ShowOneProject(true)
	s.stop()
	s.start()
	s.awaitLive("a", "b")
	s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 2}))
	assert.Equal(t, route("192.168.8.0/24"), s.a.Proxies()[0].Ports[0].Routes, "routes stay while Neutron does not show them")
}

func TestAVIPPortThatAWrongListingOmitsIsStillDeleted(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	s.Intercept(func(call cloud.Call, serve func()) error {
		if serve(); call.Service == cloud.NeutronAPI && strings.Contains(call.URL, "ports?") {
			return cloud.ErrEmptyList
		}
		return nil
	})

	s.finish(lb, s.Delete(lb.ID))

	assert.Empty(t, s.ports("ovn-lb-vip"))
}
