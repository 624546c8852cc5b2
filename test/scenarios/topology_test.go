package scenarios

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

var neutrons = map[string]cloud.Options{"old Neutron": {OldNeutron: true}, "new Neutron": {}}

func TestRouterChangesDuringACreate(t *testing.T) {
	s := running(t)
	joining, leaving := s.Neutron.AddNetwork("10.3.0.0/24"), s.Neutron.AddNetwork("10.4.0.0/24")
	unplugged := s.Neutron.Plug(s.router, leaving)
	s.onceBefore(steps.Commit, func() {
		s.Neutron.Plug(s.router, joining)
		s.Neutron.DeletePort(unplugged.ID)
	})

	lb := s.create(s.web())

	s.converge()
	assert.ElementsMatch(t, []string{s.home.NetworkID, s.routed.NetworkID, joining.NetworkID}, s.row(lb).Networks)
}

func TestProviderNetworkIsNeverAttached(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options)
			s.start()
			public6 := s.Neutron.AddSubnet(s.public, "2001:db8::/64")
			outside := s.public.LoadBalancer()
			outside.AdditionalVIPs = []cloud.AdditionalVIP{{NetworkID: public6.NetworkID, SubnetID: public6.ID}}
			outside.Serve("TCP", 80, s.servers[0].Member(backendPort))
			inside := s.home.LoadBalancer()
			inside.Serve("TCP", 80, s.Neutron.AddServers(s.public, 1)[0].Member(backendPort))
			s.Neutron.SetGateway(s.Neutron.AddRouter(), s.public) // someone else's

			for _, lb := range []*cloud.LoadBalancer{outside, inside} {
				row := s.row(s.create(lb))
				assert.ElementsMatch(t, []string{s.home.NetworkID, s.routed.NetworkID}, row.Networks)
				assert.Equal(t, []string{s.router}, row.Routers)
			}
			s.converge()
		})
	}
}

func TestVLANBehindARouterInterfaceIsAttached(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options)
			s.start()
			vlan := s.Neutron.AddProviderNetwork("10.5.0.0/24")
			lb := vlan.LoadBalancer()
			lb.Serve("TCP", 80, s.Neutron.AddServers(vlan, 1)[0].Member(backendPort))
			s.create(lb)

			s.Neutron.Plug(s.router, vlan)

			s.converge()
			assert.Contains(t, s.row(lb).Networks, vlan.NetworkID)
		})
	}
}

func TestNetworkVanishesUnderARequest(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	doomed := s.Neutron.AddNetwork("10.3.0.0/24")
	member := s.Neutron.AddServers(doomed, 1)[0].Member(backendPort)
	s.onceBefore(steps.Commit, func() { s.Neutron.RemoveNetwork(doomed.NetworkID) })

	s.finish(lb, s.CreateMember(lb.Pools[0].ID, member))
	assert.Equal(t, messages.Active, s.provisioning(lb.ID))
	s.finish(lb, s.Delete(member.ID))

	assert.Empty(t, s.provisioning(member.ID))
	s.converge()
}

func TestDeletionNeedsNothingToExist(t *testing.T) {
	s := running(t)
	doomed := s.Neutron.AddNetwork("10.3.0.0/24")
	router, lb := s.Neutron.AddRouter(doomed), doomed.LoadBalancer()
	lb.Serve("TCP", 80, s.Neutron.AddServers(doomed, 1)[0].Member(backendPort))
	s.create(monitored(lb))
	s.Neutron.RemoveNetwork(doomed.NetworkID)
	s.NB.Commit(ovsdb.Delete("Logical_Router", cloud.Named(cloud.OVNName(router))))

	s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))
	assert.Empty(t, s.provisioning(lb.Pools[0].Members[0].ID))
	s.finish(lb, s.Delete(lb.ID))

	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
	s.converge()
}

func TestMemberNATIsReleasedOnlyWhenNoLoadBalancerNeedsIt(t *testing.T) {
	s := running(t)
	first, second := s.create(s.web()), s.create(s.web())
	s.associate(first.PortID)
	s.associate(second.PortID)
	fip := s.associate(s.servers[0].ID)
	s.converge()
	rewrites := s.record(toNeutron(http.MethodPut, fip.ID))

	s.finish(first, s.Delete(first.ID))
	s.converge()
	assert.Empty(t, rewrites())
	s.finish(second, s.Delete(second.ID))
	s.converge()

	assert.Len(t, rewrites(), 1)
	assert.Equal(t, s.servers[0].ID, s.NB.Select("NAT", ovsdb.Equal("external_ip", fip.Address))[0].Text("logical_port"))
}

func TestFloatingIPThatNeutronCentralisesForAMemberIsLeftAlone(t *testing.T) {
	s := running(t, sweeping)
	lb := s.create(s.web())
	fip := s.associate(s.servers[0].ID)
	s.awaitSweeps()
	assert.Equal(t, fip.Revision, s.Neutron.FloatingIP(s.servers[0].ID).Revision)

	s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))

	s.converge()
	assert.Equal(t, fip.Revision+1, s.Neutron.FloatingIP(s.servers[0].ID).Revision)
}

func TestNATIsReleasedOncePerChangeWhenNeutronDisagrees(t *testing.T) {
	s := running(t, sweeping)
	fip := s.associate(s.servers[0].ID)
	rewrites := s.record(toNeutron(http.MethodPut, fip.ID))
	nat := ovsdb.Equal("external_ip", fip.Address)
	centralise := ovsdb.Row{"logical_port": ovsdb.Set[string]{}, "external_mac": ovsdb.Set[string]{}}
	s.Neutron.KeepCentralised(s.servers[0].ID)

	s.until(func() bool { return len(rewrites()) > 0 }, "not released")
	s.awaitSweeps()
	require.Len(t, rewrites(), 1)

	s.NB.Commit(ovsdb.Update("NAT", nat, ovsdb.Row{"logical_port": s.servers[0].ID}))
	s.awaitSweeps()
	s.NB.Commit(ovsdb.Update("NAT", nat, centralise))
	s.until(func() bool { return len(rewrites()) > 1 }, "not released again")
	s.awaitSweeps()
	assert.Len(t, rewrites(), 2)
}
