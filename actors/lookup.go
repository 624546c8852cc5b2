package actors

import (
	"context"
	"net/netip"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// These answer the driver endpoint's questions from the cache.

// loadTimeout is how long a call waits for the cache just after a start.
const loadTimeout = 5 * time.Second

// LoadBalancerOf returns the load balancer whose rows hold a pool, or a listener or a policy of the provider ovnlb.
func (s *System) LoadBalancerOf(childID string) (messages.LoadBalancer, bool) {
	var id string
	s.services.OVN.Read(func(view ovn.View) { id, _ = view.OwnerOf(childID) })
	return s.LoadBalancer(id)
}

// LoadBalancer returns what the rows hold, and reports whether there are any that can be read.
func (s *System) LoadBalancer(id string) (lb messages.LoadBalancer, known bool) {
	s.services.OVN.Read(func(view ovn.View) {
		decoded := view.Stored(id)
		lb, known = decoded.Intent.LoadBalancer, decoded.Origin != stored.Absent && decoded.Problem == nil
	})
	return lb, known
}

// HasRouter reports whether clients could reach a load balancer's proxies. While Northbound is not
// connected nothing is known against that.
func (s *System) HasRouter(balancer messages.LoadBalancer, subnets map[string]messages.Subnet) (has bool) {
	if s.services.OVN.Refresh() != nil { // The router may be new.
		return true
	}
	s.services.OVN.Read(func(view ovn.View) {
		has = proxies.HasRouter(intent.Intent{LoadBalancer: balancer, Subnets: subnets}, view)
	})
	return has
}

// Held reports whether a load balancer's proxies hold its VIPs.
func (s *System) Held(id string) (held bool) {
	s.services.OVN.Read(func(view ovn.View) { held = view.Stored(id).Intent.Held() })
	return held
}

// AddressesOf lists those at which a load balancer's listeners can be reached.
func (s *System) AddressesOf(balancer messages.LoadBalancer) (addresses []netip.Addr) {
	s.services.OVN.Read(func(view ovn.View) {
		addresses = locate.FloatingIPs(balancer.VIPs, view).All()
		for _, proxy := range view.Stored(balancer.ID).Intent.Registered {
			for _, port := range proxy.Ports {
				addresses = append(addresses, port.Address)
			}
		}
	})
	for _, vip := range balancer.VIPs {
		addresses = append(addresses, vip.Address)
	}
	return addresses
}

// Filterable reports whether allowed_cidrs can be enforced wherever the load balancer is now.
func (s *System) Filterable(id string) (can bool) {
	s.services.OVN.Read(func(view ovn.View) { can = lb.Filterable(view.State(id), view) })
	return can
}

// OwnedVIPPortsWork is false while it is not known. Maintenance sets the owner later.
func (s *System) OwnedVIPPortsWork(ctx context.Context) (work bool) {
	for !s.services.OVN.Status().Northbound.Connected && time.Since(s.started) < loadTimeout && ctx.Err() == nil {
		time.Sleep(loadTimeout / 100)
	}
	s.services.OVN.Read(func(view ovn.View) { work = view.OwnedVIPPortsWork() })
	return work
}
