package actors

import (
	"context"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

// These answer the driver endpoint's questions from the cache.

// loadTimeout is how long a call waits for the cache just after a start.
const loadTimeout = 5 * time.Second

// LoadBalancerOfPool returns the load balancer whose rows hold a pool.
func (s *System) LoadBalancerOfPool(poolID string) (owner messages.LoadBalancer, found bool) {
	s.services.OVN.Read(func(view ovn.View) {
		if id, ok := view.OwnerOfPool(poolID); ok {
			stored := view.Stored(id)
			owner, found = stored.Intent.LoadBalancer, stored.Problem == nil
		}
	})
	return owner, found
}

// Filterable reports whether allowed_cidrs can be enforced wherever the load balancer is now.
func (s *System) Filterable(id string) (can bool) {
	s.services.OVN.Read(func(view ovn.View) { can = lb.Filterable(view.State(id), view) })
	return can
}

// Listeners returns those that the load balancer's rows hold.
func (s *System) Listeners(id string) (listeners []messages.Listener) {
	s.services.OVN.Read(func(view ovn.View) { listeners = view.Stored(id).Intent.Listeners })
	return listeners
}

// OwnedVIPPortsWork is false while it is not known. Maintenance sets the owner later.
func (s *System) OwnedVIPPortsWork(ctx context.Context) (work bool) {
	for !s.services.OVN.Status().Northbound.Connected && time.Since(s.started) < loadTimeout && ctx.Err() == nil {
		time.Sleep(loadTimeout / 100)
	}
	s.services.OVN.Read(func(view ovn.View) { work = view.OwnedVIPPortsWork() })
	return work
}
