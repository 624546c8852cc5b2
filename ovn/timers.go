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
		wakes := d.north.membersOn(d.south.review(d.south.clock, d.hostPatience()))
		for row := range d.north.trials {
			wakes = append(wakes, messages.Wake{LoadBalancerID: row.helps, Cause: messages.CauseHealth})
		}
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

// askHosts raises nb_cfg when nobody else has for an interval. Only the daemon that follows health
// does so, and only while some member is monitored.
func (d *Databases) askHosts(ctx context.Context) {
	var considered time.Duration
	for range ticks(ctx) {
		if d.HostCheckInterval == 0 || !d.Status().HoldsSouthLock() || uptime()-considered < d.HostCheckInterval {
			continue
		}
		var sequence int
		due := false
		d.Read(func(view View) {
			sequence, considered = view.south.sequence, view.south.risen
			if uptime()-considered >= d.HostCheckInterval {
				considered, due = uptime(), len(view.south.byChassis) > 0 && !view.HostsMuted() && view.north.monitorsMembers()
			}
		})
		if due {
			// The condition matches nothing while an earlier rise is still on its way through ovn-northd.
			// After a failure, which the connection's state shows, the next interval brings another attempt.
			rise := ovsdb.Mutate(tableGlobal, ovsdb.Equal("nb_cfg", sequence), ovsdb.Mutation{"nb_cfg", "+=", 1})
			_, _ = d.nb.Transact(rise)
		}
	}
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
