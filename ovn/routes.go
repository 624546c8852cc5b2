package ovn

import (
	"slices"

	"ovnlb/messages"
)

// SetHostRoutes replaces all that is known about the host_routes of subnets, and wakes the load balancers whose rows
// have others. The caller must not change the map afterwards.
func (d *Databases) SetHostRoutes(routes map[string][]messages.Route) {
	var notice Notice
	d.mu.Lock()
	d.routes = routes
	for id, b := range d.north.balancers {
		if b.stored.Intent.ProxyDigest == "" {
			continue
		}
		for subnetID := range b.stored.Intent.Subnets {
			if now, known := routes[subnetID]; known && !slices.Equal(b.stored.Intent.NeededRoutes(now), b.stored.Intent.Routes[subnetID]) {
				notice.Wakes = append(notice.Wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseTopology})
				d.revision++
			}
		}
	}
	d.mu.Unlock()
	if len(notice.Wakes) > 0 {
		d.notify(notice)
	}
}

func (v View) HostRoutes(subnetID string) ([]messages.Route, bool) {
	routes, known := v.routes[subnetID]
	return routes, known
}
