package scenarios

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// One tenant cannot hurt another.

// filtered has listeners that each allow their own scattered hosts.
func (s *scene) filtered(listeners, hosts int) *cloud.LoadBalancer {
	lb := s.home.LoadBalancer()
	for i := range listeners {
		lb.Serve("TCP", 80+i, s.servers[0].Member(backendPort))
		for j := range hosts {
			n := uint32(i*hosts+j+1) * 2654435761
			lb.Listeners[i].AllowedCIDRs = append(lb.Listeners[i].AllowedCIDRs,
				fmt.Sprintf("%d.%d.%d.%d/32", n>>24, byte(n>>16), byte(n>>8), byte(n)))
		}
	}
	return lb
}

func TestFiltersPastTheLimitAreRefusedAtOnce(t *testing.T) {
	s := running(t)

	assert.ErrorContains(t, s.CreateLoadBalancer(s.filtered(10, 500)), "allowed_cidrs in all, and the limit is 1000")

	lb := s.create(s.filtered(10, 100))
	first := lb.Listeners[0]
	assert.ErrorContains(t, s.Update(first.ID, cloud.Fields{"allowed_cidrs": append(first.AllowedCIDRs, "192.0.2.0/24")}),
		"would have 1001 allowed_cidrs")
	s.finish(lb, s.Update(first.ID, cloud.Fields{"allowed_cidrs": append(first.AllowedCIDRs[1:], "192.0.2.0/24")}))
	assert.Equal(t, messages.Active, s.provisioning(first.ID))
}

func TestLongFilterIsWrittenOnceHoweverManyNetworksFollow(t *testing.T) {
	const networks = 10
	s := running(t)
	lb := s.create(s.filtered(2, 100))
	before := len(s.NB.Select("ACL"))

	for i := range networks {
		s.Neutron.Plug(s.router, s.Neutron.AddNetwork(fmt.Sprintf("10.%d.0.0/24", 100+i)))
	}

	s.until(func() bool { return len(s.NB.Select("ACL")) == before+2*networks }, "the new networks are not filtered")
	for _, acl := range s.NB.Select("ACL") {
		require.Less(t, len(acl.Text("match")), 300)
	}
	assert.Len(t, s.NB.Select("Address_Set"), 2)
	s.finish(lb, s.Delete(lb.Listeners[0].ID))
	assert.Len(t, s.NB.Select("Address_Set"), 1)
	s.finish(lb, s.Delete(lb.ID))
	assert.Empty(t, s.NB.Select("Address_Set"))
}

func TestMemberOnASharedNetworkCapturesNoOtherProjectsTraffic(t *testing.T) {
	for name, c := range map[string]struct{ cidr, projectID string }{
		"the same range":  {"10.1.0.0/16", cloud.Tenant},
		"another project": {"10.9.0.0/16", "another"},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t)
			shared, theirs := s.Neutron.AddNetwork("172.16.0.0/24"), s.Neutron.AddNetwork(c.cidr)
			s.Neutron.Plug(s.router, shared)
			theirRouter := s.Neutron.AddRouter()
			for _, subnet := range []cloud.Subnet{theirs, shared} {
				port := subnet.Port("", "network:router_interface", theirRouter)
				port.ProjectID = c.projectID
				s.Neutron.AddPort(port)
			}
			lb := s.create(s.web())

			s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.Neutron.AddServers(shared, 1)[0].Member(backendPort)))

			row := s.row(lb)
			assert.NotContains(t, row.Networks, theirs.NetworkID)
			assert.NotContains(t, row.Networks, shared.NetworkID, "their servers there would be captured too")
			assert.Equal(t, []string{s.router}, row.Routers)
		})
	}
}
