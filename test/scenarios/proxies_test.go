package scenarios

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

const (
	proxyPorts = "ovn-lb-proxy-"
	privateKey = "the-private-key"
)

// proxyScene has the agents a and b.
type proxyScene struct {
	*scene
	fleet *cloud.Fleet
	a, b  *cloud.HostAgent
}

func withProxies(t *testing.T, settings ...cloud.Settings) proxyScene {
	s, fleet := withFleet(t, settings...)
	p := proxyScene{s, fleet, fleet.Add("a"), fleet.Add("b")}
	s.awaitLive("a", "b")
	return p
}

// overHTTP describes a load balancer with an HTTP listener on port 80.
func (s *scene) overHTTP() *cloud.LoadBalancer {
	lb := s.web()
	lb.Provider, lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.ProviderOVNLB, "HTTP", "HTTP"
	return lb
}

func (s *scene) overTLS() *cloud.LoadBalancer {
	lb := s.overHTTP()
	listener := lb.Listeners[0]
	listener.Protocol, listener.CertificateRef = "TERMINATED_HTTPS", "first"
	listener.Certificate = &cloud.Certificate{Certificate: "first", PrivateKey: privateKey}
	return lb
}

// fronts returns the backends that vips must have for the proxies of these agents.
func fronts(agents ...*cloud.HostAgent) (backends []string) {
	for _, agent := range agents {
		for _, proxy := range agent.Proxies() {
			if !proxy.Retiring {
				backends = append(backends, endpoint(proxy.Ports[0].Address.Addr().String(), 80))
			}
		}
	}
	return backends
}

func (s *scene) listed(lb *cloud.LoadBalancer) []string {
	return strings.FieldsFunc(s.row(lb).VIPs[front(lb)], func(c rune) bool { return c == ',' })
}

func (s *scene) awaitProxies(lb *cloud.LoadBalancer, agents ...*cloud.HostAgent) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		assert.Len(t, fronts(agents...), len(agents))
		assert.ElementsMatch(t, fronts(agents...), s.listed(lb))
	})
}

func (s proxyScene) shapeBoth(shape func(messages.Proxy, *messages.ProxyState)) {
	s.a.Shape(shape)
	s.b.Shape(shape)
}

func TestAListenerIsActiveOnlyWhenItsProxiesServeIt(t *testing.T) {
	s := withProxies(t)
	s.shapeBoth(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	lb := s.overHTTP()
	require.NoError(t, s.CreateLoadBalancer(lb))
	s.until(func() bool { return len(fronts(s.a, s.b)) == 2 }, "no proxies are placed")
	assert.Equal(t, messages.PendingCreate, s.provisioning(lb.Listeners[0].ID))
	assert.Empty(t, s.listed(lb))

	s.shapeBoth(nil)
	s.finish(lb, nil)

	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Online}, s.Octavia.Status(lb.Listeners[0].ID))
	assert.ElementsMatch(t, fronts(s.a, s.b), s.listed(lb))
	assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)

	s.finish(lb, s.Delete(lb.ID))
	assert.Empty(t, s.ports("ovn-lb-"), "every port must go before the status")
	s.until(func() bool { return s.Neutron.SecurityGroups()+len(s.a.Proxies())+len(s.b.Proxies()) == 0 }, "something is left")
}

func TestAListenerThatNoProxyTakesEndsInErrorAndIsActiveOnceItIsServed(t *testing.T) {
	s := withProxies(t, impatient, verifying)
	s.shapeBoth(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	lb := s.overHTTP()

	s.finish(lb, s.CreateLoadBalancer(lb))

	assert.Equal(t, messages.Failed, s.provisioning(lb.Listeners[0].ID))
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Down}, s.Octavia.Status(lb.ID))
	s.shapeBoth(nil)
	s.awaitProxies(lb, s.a, s.b)
	s.awaitOperating(lb.ID, messages.Online)
	s.eventually(func(t *assert.CollectT) {
		for _, id := range []string{lb.Listeners[0].ID, lb.Pools[0].Members[0].ID} {
			assert.Equal(t, messages.Active, s.provisioning(id))
		}
	})
}

func TestABatchThatAlsoRemovesIsActiveOnlyOnceItIsServed(t *testing.T) {
	s := withProxies(t, cloud.Settings{"ovnlb.pending_grace": "2"}, verifying)
	lb, added := s.create(s.overHTTP()), s.servers[2].Member(backendPort)
	s.a.Kill()
	s.b.Kill()

	s.finish(lb, s.ReplaceMembers(lb.Pools[0].ID, added))

	assert.Equal(t, messages.Failed, s.provisioning(added.ID))
	s.a.Restart()
	s.until(func() bool { return s.provisioning(added.ID) == messages.Active }, "it stays in ERROR")
}

func TestARestartedDaemonAlsoWaitsForTheProxies(t *testing.T) {
	s := withProxies(t, verifying)
	s.shapeBoth(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	s.stop()
	process := s.spawn()
	s.awaitLive("a", "b")
	lb := s.overHTTP()
	require.NoError(t, s.CreateLoadBalancer(lb))
	s.until(func() bool { return len(fronts(s.a, s.b)) == 2 }, "no proxies are placed")
	process.Stop(syscall.SIGKILL)

	s.start()

	s.until(func() bool { return strings.Contains(s.actor(lb.ID).Postponed, "proxies") }, "it does not wait")
	assert.Equal(t, messages.PendingCreate, s.provisioning(lb.ID))
	s.shapeBoth(nil)
	s.finish(lb, nil)
	assert.Equal(t, messages.Active, s.provisioning(lb.Listeners[0].ID))
}

func TestAMembersSubnetGetsPortsBeforeItsTrafficAndLosesThemWithIt(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	member := s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)

	s.finish(lb, s.CreateMember(lb.Pools[0].ID, member))

	for _, agent := range []*cloud.HostAgent{s.a, s.b} {
		proxy := agent.Proxies()[0]
		assert.Len(t, proxy.Ports, 2)
		assert.Len(t, proxy.Pools[0].Members, 3)
	}
	s.finish(lb, s.Delete(member.ID))
	assert.Len(t, s.ports(proxyPorts), 2, "the subnet's ports must go before the status")
}

func TestPoliciesKeepTheirOrderAndHaveStatusesOfTheirOwn(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	last, first, rule := &cloud.Policy{}, &cloud.Policy{Position: 1}, &cloud.Rule{Value: "/admin"}
	s.finish(lb, s.CreatePolicy(lb.Listeners[0].ID, last))
	s.finish(lb, s.CreatePolicy(lb.Listeners[0].ID, first))
	s.finish(lb, s.CreateRule(last.ID, rule))
	s.finish(lb, s.Update(rule.ID, cloud.Fields{"value": "/root"}))

	policies := s.a.Proxies()[0].Listeners[0].Policies
	require.Len(t, policies, 2)
	assert.Equal(t, []string{first.ID, last.ID, "/root"}, []string{policies[0].ID, policies[1].ID, policies[1].Rules[0].Value})
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Online}, s.Octavia.Status(rule.ID))
	assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)

	s.finish(lb, s.Delete(last.ID))
	assert.Zero(t, s.Octavia.Status(rule.ID))
	assert.Len(t, s.b.Proxies()[0].Listeners[0].Policies, 1)
}

func TestARuleThatHAProxyRejectsIsInErrorUntilItIsMended(t *testing.T) {
	s := withProxies(t, verifying)
	lb, policy, rule := s.overHTTP(), &cloud.Policy{}, &cloud.Rule{ID: cloud.NewID(), Value: "bad"}
	lb.Listeners[0].Policies = []*cloud.Policy{policy}
	s.create(lb)
	s.shapeBoth(func(spec messages.Proxy, state *messages.ProxyState) {
		if rules := spec.Listeners[0].Policies[0].Rules; len(rules) > 0 && rules[0].Value == "bad" {
			for object := range spec.Listeners[0].Policies[0].All {
				state.Rejected = append(state.Rejected, messages.Rejection{Object: object, Reason: "no regex"})
			}
		}
	})

	s.finish(lb, s.CreateRule(policy.ID, rule))

	assert.Equal(t, messages.Failed, s.provisioning(rule.ID))
	assert.Equal(t, messages.Active, s.provisioning(policy.ID), "in ERROR, its rules could not be changed")
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Degraded}, s.Octavia.Status(lb.Listeners[0].ID))
	s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 7}))
	assert.Equal(t, messages.Active, s.provisioning(lb.Pools[0].Members[0].ID), "one bad object must block no other")
	s.sync(nil)
	assert.Equal(t, messages.Failed, s.provisioning(rule.ID))

	s.finish(lb, s.Update(rule.ID, cloud.Fields{"value": "good"}))
	assert.Equal(t, messages.Active, s.provisioning(rule.ID))
	s.awaitOperating(lb.ID, messages.Online)
}

func TestDisablingALoadBalancerClosesItsProxiesOwnAddresses(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())

	s.finish(lb, s.Update(lb.ID, cloud.Fields{"admin_state_up": false}))
	assert.Empty(t, s.a.Proxies()[0].Listeners)
	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"name": "renamed"}))
	assert.Equal(t, messages.Active, s.provisioning(lb.Listeners[0].ID))

	s.finish(lb, s.Update(lb.ID, cloud.Fields{"admin_state_up": true}))
	assert.ElementsMatch(t, fronts(s.a, s.b), s.listed(lb))
}

// Octavia 19 leaves the L7 policies out of the call that creates a whole load balancer.
func TestAListenerNeverServesWithoutThePoliciesThatTheCallOmits(t *testing.T) {
	s := withProxies(t, verifying)
	lb, rule := s.overHTTP(), &cloud.Rule{Value: "/admin"}
	lb.Listeners[0].Policies = []*cloud.Policy{{Rules: []*cloud.Rule{rule}}}
	api := s.API
	api.Driver = func(method string, result any, args ...any) error {
		if whole, ok := args[0].(*cloud.LoadBalancer); ok {
			partial, listener := *whole, *whole.Listeners[0]
			listener.Policies, partial.Listeners = nil, []*cloud.Listener{&listener}
			args[0] = &partial
		}
		return s.Driver(method, result, args...)
	}

	require.NoError(t, api.CreateLoadBalancer(lb))

	unguarded := false
	s.until(func() bool {
		for _, proxy := range s.a.Proxies() {
			unguarded = unguarded || len(proxy.Listeners) > 0 && len(proxy.Listeners[0].Policies) == 0
		}
		return !s.Octavia.Status(rule.ID).Provisioning.Pending()
	}, "the rule stays pending")
	assert.False(t, unguarded, "a proxy was told to serve the listener without its policy")
	assert.Equal(t, messages.Active, s.Octavia.Status(rule.ID).Provisioning)
	assert.Len(t, s.a.Proxies()[0].Listeners[0].Policies, 1)
}

func TestProxiesOutliveTheLossOfTheirRowsButNotTheirLoadBalancer(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overHTTP())
	ports := s.ports(proxyPorts)
	stray := messages.ProxySite{LoadBalancerID: cloud.NewID(), Host: "a"}.PortName()
	namesake := s.Neutron.AddPort(s.home.Port(stray, messages.ProxyOwner, "a"))
	leaked := s.home.Port(stray, messages.ProxyOwner, "a")
	leaked.ProjectID = ports[0].ProjectID

	s.NB.Commit(ovsdb.Delete("Load_Balancer", ovsdb.Equal("name", lb.ID)))
	s.Neutron.AddPort(leaked)

	s.until(func() bool { return len(s.rows(lb)) == 1 && len(s.ports(proxyPorts)) == 3 }, "the row or the ports are wrong")
	s.awaitProxies(lb, s.a, s.b)
	assert.ElementsMatch(t, append(ports, namesake), s.ports(proxyPorts))
}

func TestWhatNoProxyWouldCarryOutIsRefused(t *testing.T) {
	s, fleet := withFleet(t)
	assert.ErrorContains(t, s.CreateLoadBalancer(s.overHTTP()), "no host agent that can run one")
	fleet.Add("a")
	s.awaitLive("a")
	unrouted := s.overHTTP()
	island := s.Neutron.AddNetwork("10.9.0.0/24")
	unrouted.NetworkID, unrouted.SubnetID = island.NetworkID, island.ID
	unrouted.KeepInOVN()
	direct := s.web()
	direct.Listeners[0].Port++
	unrouted.Listeners, unrouted.Pools = append(unrouted.Listeners, direct.Listeners...), append(unrouted.Pools, direct.Pools...)
	assert.ErrorContains(t, s.CreateLoadBalancer(unrouted), "the proxies must hold this VIP")

	plain := s.web()
	plain.KeepInOVN()
	s.create(plain)
	listenerID, poolID := plain.Listeners[0].ID, plain.Pools[0].ID
	assert.ErrorContains(t, s.Update(listenerID, cloud.Fields{"connection_limit": 10}), "proxy_tcp")
	assert.ErrorContains(t, s.Update(listenerID, cloud.Fields{"timeout_client_data": 1000}), "proxy_tcp")
	assert.ErrorContains(t, s.Update(poolID, cloud.Fields{"lb_algorithm": "LEAST_CONNECTIONS"}), "proxy_tcp")
	assert.ErrorContains(t, s.CreatePolicy(listenerID, &cloud.Policy{}), "protocol HTTP or TERMINATED_HTTPS")
	s.finish(plain, s.Update(listenerID, cloud.Fields{"timeout_client_data": 3_600_000}))
	assert.Empty(t, s.ports(proxyPorts), "editing a number must not switch proxying on")

	s.Provider = messages.ProviderOVN
	assert.ErrorContains(t, s.CreateLoadBalancer(s.overHTTP()), `with the provider "ovnlb"`)
}

func TestAVIPOnAProviderNetworkGetsProxiesBehindTheRouter(t *testing.T) {
	s := withProxies(t)
	lb := s.overHTTP()
	lb.NetworkID, lb.SubnetID = s.public.NetworkID, s.public.ID

	s.create(lb)

	assert.ElementsMatch(t, fronts(s.a, s.b), s.listed(lb))
	port := s.a.Proxies()[0].Ports[0]
	assert.Equal(t, lb.Address, port.VIP.String())
	assert.True(t, port.Gateway.IsPrivate() && port.Address.Contains(port.Gateway))
}
