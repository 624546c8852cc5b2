package scenarios

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/agents"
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

func TestAListenerThatNoProxyTakesEndsInErrorAndServesLater(t *testing.T) {
	s := withProxies(t, impatient, verifying)
	s.shapeBoth(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	lb := s.overHTTP()

	s.finish(lb, s.CreateLoadBalancer(lb))

	assert.Equal(t, messages.Failed, s.provisioning(lb.Listeners[0].ID))
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Down}, s.Octavia.Status(lb.ID))
	s.shapeBoth(nil)
	s.awaitProxies(lb, s.a, s.b)
	s.awaitOperating(lb.ID, messages.Online)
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
		return len(all) == 2 && all[0].Presence == agents.Lost && all[1].Presence == agents.Lost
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

func TestAKeyReachesItsAgentsAndNothingElse(t *testing.T) {
	s := withProxies(t, cloud.Settings{"DEFAULT.debug": "true"})
	lb := s.create(s.overTLS())
	bystander := s.fleet.Add("c")
	s.awaitLive("a", "b", "c")
	hasKey := func(agent *cloud.HostAgent) bool {
		text, err := json.Marshal([]any{agent.Proxies(), agent.Assignment()})
		return err == nil && strings.Contains(string(text), privateKey)
	}
	assert.True(t, hasKey(s.a) && hasKey(s.b) && !hasKey(bystander))

	seen := []string{s.log.String()}
	for _, path := range []string{"/v1/actors", "/v1/actors/" + lb.ID, "/v1/explain/" + lb.ID, "/v1/agents", "/metrics"} {
		body, err := s.Send(http.MethodGet, path, nil)
		require.NoError(t, err)
		seen = append(seen, string(body))
	}
	require.NoError(t, filepath.WalkDir(s.StateDir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		seen = append(seen, string(content))
		return err
	}))
	assert.NotContains(t, strings.Join(append(seen, fmt.Sprint(s.rows(lb))), ""), privateKey)

	s.stop()
	s.start()
	s.a.Reboot()
	s.until(func() bool { return hasKey(s.a) }, "a daemon that did not get the call does not fetch the key")
}

func TestACertificateThatTheCallOnlyNamesIsReadFromOctavia(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overTLS())
	api := s.API
	api.Driver = func(method string, result any, args ...any) error {
		delete(args[1].(cloud.Fields), "default_tls_container_data")
		return s.Driver(method, result, args...)
	}

	s.finish(lb, api.Update(lb.Listeners[0].ID, cloud.Fields{
		"default_tls_container_ref": "second", "default_tls_container_data": cloud.Certificate{Certificate: "second"},
	}))

	proxy := s.a.Proxies()[0]
	assert.Contains(t, string(proxy.Secrets[proxy.Listeners[0].Settings.Certificate]), "second")
}

// Octavia 19 leaves the L7 policies out of the call that creates a whole load balancer.
func TestPoliciesThatTheCallOmitsGetTimeToReachTheProxies(t *testing.T) {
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

	s.until(func() bool { return !s.Octavia.Status(rule.ID).Provisioning.Pending() }, "the rule stays pending")
	assert.Equal(t, messages.Active, s.Octavia.Status(rule.ID).Provisioning)
	assert.Len(t, s.a.Proxies()[0].Listeners[0].Policies, 1)
}

func TestADeletedSecretLeavesNothingPendingAndStopsNothing(t *testing.T) {
	s := withProxies(t, sweeping, impatient)
	lb := s.create(s.overTLS())
	before, member := s.listed(lb), lb.Pools[0].Members[0]
	s.Octavia.DeleteSecret("first")
	s.stop()
	s.start()

	s.finish(lb, s.Unattended().Update(member.ID, cloud.Fields{"weight": 9}))
	assert.Equal(t, messages.Failed, s.provisioning(member.ID), "nobody can tell what was asked for")
	s.finish(lb, s.Unattended().Delete(member.ID))
	assert.Zero(t, s.Octavia.Status(member.ID))
	s.finish(lb, s.Failover(lb.ID))

	assert.Equal(t, before, s.listed(lb))
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Online}, s.Octavia.Status(lb.ID))
}

func TestADeletedSecretKeepsNoRequestOfOurOwnFromFinishing(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overTLS())
	member := lb.Pools[0].Members[0]
	s.Octavia.DeleteSecret("first")
	// A status of unknown fate leaves the request to a comparison.
	loseStatusOnce := func() {
		var lost atomic.Bool
		s.Intercept(func(call cloud.Call, serve func()) error {
			records := call.Report()[messages.KindLoadBalancer]
			if len(records) > 0 && records[0].Provisioning != "" && !lost.Swap(true) {
				return cloud.ErrHangUp
			}
			serve()
			return nil
		})
	}

	loseStatusOnce()
	s.finish(lb, s.Update(member.ID, cloud.Fields{"weight": 9}))
	assert.Equal(t, messages.Active, s.provisioning(member.ID))
	assert.Equal(t, 9, s.a.Proxies()[0].Pools[0].Members[0].Weight)

	loseStatusOnce()
	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
	assert.Zero(t, s.Octavia.Status(member.ID), "its quota would stay in use")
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
	assert.ErrorContains(t, s.CreateLoadBalancer(unrouted), "the VIP has none")

	plain := s.web()
	plain.Provider = messages.ProviderOVNLB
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
