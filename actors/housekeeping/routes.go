package housekeeping

import (
	"context"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// RouteWatcher configures the actor that notices when the host_routes of a subnet with proxies change. OVN has
// them only for subnets with DHCP.
type RouteWatcher struct {
	Interval time.Duration
	OVN      interface {
		OVN
		SetHostRoutes(map[string][]messages.Route)
	}
	Neutron interface {
		HostRoutes(ctx context.Context, subnetIDs []string) (map[string][]messages.Route, error)
	}
}

type routeWatcher struct {
	config   RouteWatcher
	schedule schedule
}

// Produce is a supervisor.Producer.
func (c RouteWatcher) Produce(self *supervisor.Ref) supervisor.Actor {
	return &routeWatcher{config: c, schedule: schedule{self: self, ovn: c.OVN, next: time.Now().Add(c.Interval)}}
}

func (w *routeWatcher) Receive(message any) {
	switch message.(type) {
	case supervisor.Started, supervisor.Tick, messages.RoleChanged:
		if !w.config.OVN.Status().HoldsNorthLock() { // What this daemon knows would grow old, and undo the next holder's work.
			w.config.OVN.SetHostRoutes(nil)
		}
		w.schedule.runIfDue(w.config.Interval, "reading subnets' routes", w.read)
	}
}

func (w *routeWatcher) read(ctx context.Context) error {
	var subnetIDs []string
	w.config.OVN.Read(func(view ovn.View) {
		for id := range view.AllAgentWork() {
			subnetIDs = append(subnetIDs, proxies.SubnetIDs(view.Stored(id).Intent)...)
		}
	})
	slices.Sort(subnetIDs)
	routes, err := w.config.Neutron.HostRoutes(ctx, slices.Compact(subnetIDs))
	w.config.OVN.SetHostRoutes(routes)
	return err
}
