package ovn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

const (
	tick = 500 * time.Millisecond
	// defaultHostPatience applies when only others raise nb_cfg.
	defaultHostPatience = 30 * time.Second
	// answerCost spaces the rises for primers, for each chassis that answers. Tenants cause those, and must not be
	// able to flood the Southbound database.
	answerCost = 30 * time.Millisecond
)

// hostPatience is how long a chassis may take to confirm a rise of nb_cfg.
func (d *Databases) hostPatience() time.Duration {
	return cmp.Or(d.HostCheckInterval, defaultHostPatience)
}

// keepTime announces what changes by time alone: hosts that fall silent, trials of monitors, and flush rows.
func (d *Databases) keepTime(ctx context.Context) {
	for range ticks(ctx) {
		if !d.sb.State().Connected { // no answer can arrive meanwhile
			continue
		}
		d.mu.Lock()
		d.south.clock = uptime()
		wakes := append(d.north.membersOn(d.south.review(d.south.clock, d.hostPatience())), d.north.onTrial()...)
		for row := range d.north.flushes {
			wakes = append(wakes, messages.Wake{LoadBalancerID: row.helps, Cause: messages.CauseTopology})
		}
		if len(wakes) > 0 {
			d.revision++
		}
		d.mu.Unlock()
		if len(wakes) > 0 {
			d.notify(Notice{Wakes: wakes})
		}
	}
}

func (n *northbound) onTrial() (wakes []messages.Wake) {
	for row := range n.trials {
		wakes = append(wakes, messages.Wake{LoadBalancerID: row.helps, Cause: messages.CauseHealth})
	}
	return wakes
}

// askHosts raises nb_cfg for a primer, and when nobody has for an interval while some member is monitored.
// Only the daemon that follows health does so.
func (d *Databases) askHosts(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var considered time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-d.primed:
		}
		if d.HostCheckInterval == 0 || !d.Status().HoldsSouthLock() {
			continue
		}
		var sequence int
		due := false
		d.Read(func(view View) {
			south, now := view.south, uptime()
			sequence, considered = south.sequence, max(considered, south.risen)
			due = south.primerAwaitsRise() && now-south.risen >= time.Duration(len(south.byChassis))*answerCost
			if now-considered >= d.HostCheckInterval {
				considered, due = now, due || view.north.monitorsMembers()
			}
			due = due && len(south.byChassis) > 0 && !view.HostsMuted()
		})
		if due {
			// The condition matches nothing while an earlier rise is still on its way through ovn-northd.
			// After a failure, which the connection's state shows, another attempt comes when one is due again.
			rise := ovsdb.Mutate(tableGlobal, ovsdb.Equal("nb_cfg", sequence), ovsdb.Mutation{"nb_cfg", "+=", 1})
			_, _ = d.nb.Transact(rise)
		}
	}
}

func (s *southbound) primerAwaitsRise() bool {
	for _, rise := range s.primers {
		if rise > s.sequence {
			return true
		}
	}
	return false
}

func (n *northbound) monitorsMembers() bool {
	monitored := func(p messages.Pool) bool { return p.Monitored() && len(p.Members) > 0 }
	for _, b := range n.balancers {
		if slices.ContainsFunc(b.stored.Intent.Pools, monitored) {
			return true
		}
	}
	return false
}

func ticks(ctx context.Context) func(yield func() bool) {
	return func(yield func() bool) {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for more := true; more; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				more = yield()
			}
		}
	}
}
