package proxies

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// SubnetIDs lists, in order, those in which the load balancer's proxies have ports.
func SubnetIDs(wanted intent.Intent) []string {
	if !wanted.NeedsProxies() {
		return nil
	}
	ids := proxiedSubnets(wanted)
	for _, front := range wanted.Fronts {
		ids = append(ids, front.SubnetID)
	}
	return sets.Sorted(ids)
}

// NewSubnets lists those in which only the second of two intents has proxies.
func NewSubnets(before, after intent.Intent) []string {
	return sets.Without(SubnetIDs(after), SubnetIDs(before))
}

// currentRoutes keeps a subnet's routes until Neutron is known to have others.
func currentRoutes(wanted intent.Intent, facts observed.Facts) (all map[string][]messages.Route) {
	for _, id := range SubnetIDs(wanted) {
		routes, known := facts.HostRoutes(id)
		if !known {
			routes = wanted.Routes[id]
		}
		if routes = wanted.NeededRoutes(routes); len(routes) == 0 {
			continue
		}
		if all == nil {
			all = map[string][]messages.Route{}
		}
		all[id] = routes
	}
	return all
}
