package scenarios

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// The daemon does for a project only what the project could do itself.

const (
	stranger   = "another-project"
	notShared  = "neither belongs to the load balancer's project nor is shared"
	noPortsOut = "may not make ports on that external network"
)

var anyNetwork = cloud.Settings{"networking.allow_invisible_resource_usage": "true"}

// foreign returns another project's private subnet, with a server.
func (s *scene) foreign(cidr string) (cloud.Subnet, cloud.Port) {
	subnet := s.Neutron.AddNetwork(cidr)
	s.Neutron.Give(subnet, stranger)
	server := subnet.Port("", "compute:nova", cloud.NewID())
	server.ProjectID = stranger
	return subnet, s.Neutron.AddPort(server)
}

// external makes the public network the operator's, and returns a server on it.
func (s *scene) external() cloud.Port {
	s.Neutron.Give(s.public, stranger)
	s.Neutron.Share(s.public, cloud.AsExternal, "*")
	return s.Neutron.AddServers(s.public, 1)[0]
}

func (s *scene) ourPortsIn(subnet cloud.Subnet) []cloud.Port {
	return s.Neutron.Ports(func(p cloud.Port) bool {
		return p.NetworkID == subnet.NetworkID && strings.HasPrefix(p.Name, messages.PortPrefix)
	})
}

// threeKinds has a pool that is proxied, one that agents probe and one that OVN probes. Each has a member at home, and the one given.
func (s *scene) threeKinds(server cloud.Port) *cloud.LoadBalancer {
	lb := s.home.LoadBalancer()
	lb.KeepInOVN()
	for i, protocol := range []string{"HTTP", "TCP", "TCP"} {
		lb.Serve(protocol, 80+i, s.servers[0].Member(backendPort), server.Member(backendPort))
	}
	lb.Pools[1].Monitor, lb.Pools[2].Monitor = &cloud.Monitor{Type: "HTTP"}, &cloud.Monitor{}
	return lb
}

// awaitShutOut waits until nothing of ours touches the subnet, and the members there show that.
func (s proxyScene) awaitShutOut(lb *cloud.LoadBalancer, subnet cloud.Subnet, server cloud.Port) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		assert.Empty(t, s.ourPortsIn(subnet))
		row := s.row(lb)
		assert.NotContains(t, row.Networks, subnet.NetworkID)
		assert.NotContains(t, row.Mappings, server.Address())
		assert.Equal(t, backends(s.servers[0]), row.VIPs[endpoint(lb.Address, 82)])
		for _, pool := range lb.Pools {
			assert.Equal(t, messages.Down, s.Octavia.Status(pool.Members[1].ID).Operating)
			assert.Equal(t, messages.Degraded, s.Octavia.Status(pool.ID).Operating)
		}
		for _, proxy := range append(s.a.Proxies(), s.b.Proxies()...) {
			assert.Len(t, proxy.Pools[0].Members, 1)
		}
	})
}

func (s proxyScene) awaitLetIn(lb *cloud.LoadBalancer, subnet cloud.Subnet) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		assert.Len(t, s.ourPortsIn(subnet), 5, "two proxies, two probers and OVN's probe port")
		assert.Equal(t, messages.Online, s.Octavia.Status(lb.ID).Operating)
	})
}

func TestNoVerbPutsAMemberIntoAnotherProjectsNetwork(t *testing.T) {
	s := withProxies(t)
	private, server := s.foreign("10.9.0.0/24")
	for provider, describe := range map[messages.Provider]func() *cloud.LoadBalancer{
		messages.ProviderOVN: s.web, messages.ProviderOVNLB: s.overHTTP,
	} {
		s.Provider = provider
		graph := describe()
		graph.Pools[0].Members[1] = server.Member(backendPort)
		graph.Pools[0].Members[1].Disabled = true
		assertRefused(t, s.CreateLoadBalancer(graph), "unsupported", notShared)
		assert.Empty(t, s.ports("ovn-lb-vip-"+graph.ID))

		lb := s.create(describe())
		pool, moved := lb.Pools[0], s.servers[0].Member(backendPort)
		moved.SubnetID = cloud.Ref(private.ID)
		for verb, err := range map[string]error{
			"a member":                s.CreateMember(pool.ID, server.Member(backendPort)),
			"a pool with members":     s.CreatePool(lb.ID, &cloud.Pool{Protocol: pool.Protocol, Members: []*cloud.Member{server.Member(backendPort)}}),
			"a batch's new member":    s.ReplaceMembers(pool.ID, server.Member(backendPort)),
			"a batch's former member": s.ReplaceMembers(pool.ID, moved),
		} {
			assert.ErrorContains(t, err, notShared, verb)
			assert.ErrorContains(t, err, private.ID, verb)
		}
	}
	assert.Empty(t, s.ourPortsIn(private))
}

func TestAnExternalNetworkTakesVIPsAndRoutedMembersButNoOtherPort(t *testing.T) {
	s := withProxies(t)
	server := s.external()
	proxied := s.overHTTP()
	proxied.Pools[0].Members[1] = server.Member(backendPort)
	proxied.Pools[0].Members[1].Disabled = true
	assertRefused(t, s.CreateLoadBalancer(proxied), "unsupported", noPortsOut)

	plain := s.public.LoadBalancer()
	plain.KeepInOVN()
	pool := plain.Serve("TCP", 80, server.Member(backendPort))
	s.create(plain)
	assert.Equal(t, backends(server), s.row(plain).VIPs[front(plain)])
	assertRefused(t, s.CreateMonitor(pool.ID, &cloud.Monitor{}), "unsupported", noPortsOut)
	assertRefused(t, s.CreateMonitor(pool.ID, &cloud.Monitor{Type: "HTTP"}), "unsupported", noPortsOut)
	idle := &cloud.Monitor{Disabled: true}
	s.finish(plain, s.CreateMonitor(pool.ID, idle))
	assertRefused(t, s.Update(idle.ID, cloud.Fields{"admin_state_up": true}), "unsupported", noPortsOut)

	unnamed := s.servers[0].Member(backendPort)
	unnamed.SubnetID = ""
	assertRefused(t, s.CreatePool(plain.ID, &cloud.Pool{Protocol: "HTTP", Members: []*cloud.Member{unnamed}}), "unsupported", noPortsOut)
	assert.Len(t, s.ourPortsIn(s.public), 1, "only the VIP's")
}

func TestVIPsNeedAnAddressAndAPortThatTheProjectMayHave(t *testing.T) {
	s := running(t)
	s.external()
	private, server := s.foreign("10.9.0.0/24")

	const notOurs = "does not belong to the load balancer's project"
	main, additional := private.LoadBalancer(), s.web()
	main.PortID = server.ID
	assertRefused(t, s.CreateLoadBalancer(main), "unsupported", notOurs)
	second := s.Neutron.AddSubnet(s.home, "10.8.0.0/24")
	additional.AdditionalVIPs = []cloud.AdditionalVIP{{SubnetID: second.ID, PortID: server.ID, Address: server.Address()}}
	assertRefused(t, s.CreateLoadBalancer(additional), "unsupported", notOurs)

	twin, gateway := s.Neutron.AddNetwork("203.0.113.0/24"), s.public.LoadBalancer()
	gateway.Address = "203.0.113.254"
	decoy := twin.Port("decoy", "", "")
	decoy.FixedIPs[0].Address = netip.MustParseAddr(gateway.Address)
	gateway.PortID = s.Neutron.AddPort(decoy).ID
	assertRefused(t, s.CreateLoadBalancer(gateway), "invalid", "no address in the VIP's subnet")

	outside := s.public.LoadBalancer()
	outside.Address = "203.0.113.254"
	assertRefused(t, s.CreateLoadBalancer(outside), "unsupported", "outside the allocation pools")
	assert.Empty(t, s.ports(messages.PortPrefix))

	inside, own, granted := s.public.LoadBalancer(), second.LoadBalancer(), private.LoadBalancer()
	inside.Address, own.Address = "203.0.113.100", "10.8.0.254"
	granted.PortID = s.Neutron.AddPort(private.Port("made by its owner", "", "")).ID
	granted.Serve("TCP", 80, server.Member(backendPort)).Monitor = &cloud.Monitor{}
	for _, lb := range []*cloud.LoadBalancer{inside, own, granted} {
		assert.Equal(t, messages.Online, s.Octavia.Status(s.create(lb).ID).Operating)
	}
}

func TestOVNProbesNoPrivateNetworkBehindASharedOnesRouter(t *testing.T) {
	s := running(t)
	shared, _ := s.foreign("10.8.0.0/24")
	private, server := s.foreign("10.9.0.0/24")
	s.Neutron.Share(shared, cloud.AsShared, cloud.Tenant)
	theirs := s.Neutron.AddRouter()
	for _, subnet := range []cloud.Subnet{shared, private} {
		port := subnet.Port("", "network:router_interface", theirs)
		port.ProjectID = stranger
		s.Neutron.AddPort(port)
	}
	lb, member := shared.LoadBalancer(), server.Member(backendPort)
	member.SubnetID = cloud.Ref(shared.ID)
	pool := lb.Serve("TCP", 80, member)
	s.create(lb)

	assertRefused(t, s.CreateMonitor(pool.ID, &cloud.Monitor{}), "unsupported", private.ID)
}

func TestASharedNetworkServesUntilTheShareIsWithdrawn(t *testing.T) {
	s := withProxies(t, sweeping)
	shared, server := s.foreign("10.9.0.0/24")
	s.Neutron.Share(shared, cloud.AsShared, "a third project")
	withdraw := s.Neutron.Share(shared, cloud.AsShared, cloud.Tenant)
	lb := s.create(s.threeKinds(server))
	s.awaitLetIn(lb, shared)
	for _, port := range s.ourPortsIn(shared) {
		assert.NotEqual(t, cloud.Tenant, port.ProjectID, "Neutron would refuse to withdraw the share")
	}

	withdraw()
	s.awaitShutOut(lb, shared, server)
	var explained any
	require.NoError(t, s.Get("/v1/explain/"+lb.Pools[0].Members[1].ID, &explained))
	assert.Contains(t, fmt.Sprint(explained), "may not use its subnet "+shared.ID)
	s.finish(lb, s.CreateMember(lb.Pools[2].ID, &cloud.Member{Address: "10.1.9.9", Port: 1, Disabled: true}))
	s.finish(lb, s.Delete(s.Octavia.LoadBalancer(lb.ID).Pools[2].Members[2].ID))
	s.awaitShutOut(lb, shared, server)

	s.Neutron.Share(shared, cloud.AsShared, "*")
	s.awaitLetIn(lb, shared)
}

func TestOneWrongAnswerOfNeutronsCutsOffNoMember(t *testing.T) {
	s := withProxies(t, sweeping)
	shared, server := s.foreign("10.9.0.0/24")
	s.Neutron.Share(shared, cloud.AsShared, cloud.Tenant)
	lb := s.create(s.threeKinds(server))
	s.awaitLetIn(lb, shared)
	ports := s.ourPortsIn(shared)

	var listings atomic.Int64
	s.Intercept(func(call cloud.Call, serve func()) error {
		if serve(); toNeutron(http.MethodGet, "rbac-policies")(call) && listings.Add(1)%2 == 1 {
			return cloud.ErrEmptyList
		}
		return nil
	})
	s.until(func() bool { return listings.Load() > 20 }, "nobody asks")

	assert.Equal(t, ports, s.ourPortsIn(shared))
}

func TestPortsAreNotMadeAgainOnceTheShareIsWithdrawn(t *testing.T) {
	s := withProxies(t)
	shared, server := s.foreign("10.9.0.0/24")
	withdraw := s.Neutron.Share(shared, cloud.AsShared, cloud.Tenant)
	lb := s.create(s.threeKinds(server))
	s.awaitLetIn(lb, shared)

	withdraw()
	for _, port := range s.ourPortsIn(shared) {
		s.Neutron.DeletePort(port.ID)
	}

	const refused = "may not make a port in subnet"
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, 2, strings.Count(fmt.Sprint(s.agents().Problems), refused), "for proxies and for probers")
		assert.Contains(t, fmt.Sprint(s.actor(lb.ID).LastError), refused)
	})
	assert.Empty(t, s.ourPortsIn(shared))
}

func TestPortsThatWereMadeWithoutACheckAreRemoved(t *testing.T) {
	s := withProxies(t, sweeping, anyNetwork)
	private, server := s.foreign("10.9.0.0/24")
	lb := s.create(s.threeKinds(server))
	s.awaitLetIn(lb, private)

	s.stop()
	s.Configure(cloud.Settings{"networking.allow_invisible_resource_usage": "false"})
	s.start()
	s.awaitShutOut(lb, private, server)

	made := s.record(toNeutron(http.MethodPost, "ports"))
	s.NB.Commit(ovsdb.Delete("Load_Balancer", cloud.Named(lb.ID)))
	s.until(func() bool { return len(s.rows(lb)) == 1 }, "the row is not rebuilt")
	s.awaitShutOut(lb, private, server)
	for _, call := range made() {
		assert.NotContains(t, string(call.Body), private.ID)
	}
}

func TestAMemberAcceptedWhileNeutronIsDownIsCheckedBeforeItServes(t *testing.T) {
	s := running(t)
	private, server := s.foreign("10.9.0.0/24")
	lb, member := s.create(monitored(s.web())), server.Member(backendPort)
	mend := s.Break(cloud.NeutronAPI, cloud.ErrHangUp)
	require.NoError(t, s.CreateMember(lb.Pools[0].ID, member))

	mend()
	s.finish(lb, nil)

	assert.Equal(t, messages.Down, s.Octavia.Status(member.ID).Operating)
	assert.Equal(t, backends(s.servers[:2]...), s.row(lb).VIPs[front(lb)])
	assert.NotContains(t, s.row(lb).Networks, private.NetworkID)
	assert.Empty(t, s.ourPortsIn(private))
}

func TestALoadBalancerLeavesANetworkWhereItHasNeitherItsPortNorAShare(t *testing.T) {
	s := running(t, sweeping)
	shared, _ := s.foreign("10.9.0.0/24")
	withdraw := s.Neutron.Share(shared, cloud.AsShared, cloud.Tenant)
	lb := shared.LoadBalancer()
	lb.Serve("TCP", 80, s.servers[0].Member(backendPort))
	s.create(lb)

	s.Neutron.DeletePort(lb.PortID)
	withdraw()

	s.awaitOperating(lb.ID, messages.Down)
	assert.Empty(t, s.row(lb).VIPs)
	assert.Empty(t, s.row(lb).Networks)
	s.finish(lb, s.Delete(lb.ID))
}

func TestAMemberInNoSubnetIsRefused(t *testing.T) {
	s := withProxies(t)
	lb := s.overHTTP()
	lb.Pools[0].Members[0].SubnetID = cloud.Ref(s.routed.NetworkID)

	assert.ErrorContains(t, s.CreateLoadBalancer(lb), "cannot use subnet "+s.routed.NetworkID)
}

func TestALoadBalancerGivesWayToThePortThatGetsTheAddressOfItsDeletedOne(t *testing.T) {
	s := running(t, sweeping)
	old, successor := s.create(s.web()), s.web()
	s.Neutron.DeletePort(old.PortID)
	successor.Address = old.Address

	s.create(successor)

	s.awaitOperating(old.ID, messages.Down)
	assert.Empty(t, s.row(old).VIPs)
	assert.NotEmpty(t, s.row(successor).VIPs)
}
