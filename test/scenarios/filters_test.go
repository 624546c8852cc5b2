package scenarios

import (
	"testing"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// createFiltered makes a load balancer whose listeners all have allowed_cidrs, and are many enough for the rows to
// give them in another order than Octavia does.
func (s *scene) createFiltered() *cloud.LoadBalancer {
	lb := s.home.LoadBalancer()
	for port := range 8 {
		lb.Serve("TCP", 88-port, s.servers[0].Member(backendPort))
		lb.Listeners[port].AllowedCIDRs = []string{"192.0.2.0/24"}
	}
	return s.create(lb)
}

func TestCopiesOfFiltersFollowTheirRouterAndGoWithTheirLoadBalancer(t *testing.T) {
	s := running(t)
	lb := s.createFiltered()
	s.converge()

	s.Neutron.Plug(s.router, s.Neutron.AddNetwork("10.3.0.0/16"))
	s.converge()

	s.finish(lb, s.Delete(lb.ID))
	s.converge()
}

func TestCopiesOfFiltersAreMended(t *testing.T) {
	everyGroup := ovsdb.Condition{"external_ids", "includes", ovsdb.Map{}}
	for name, damage := range map[string]ovsdb.Operation{
		"deleted": ovsdb.Delete("Port_Group", everyGroup),
		"emptied": ovsdb.Update("Port_Group", everyGroup, ovsdb.Row{"acls": ovsdb.Set[any]{}}),
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t)
			s.createFiltered()
			s.NB.Commit(damage)
			s.converge()
		})
	}
}
