package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

// followIfWoken brings the rows in line with the facts. When there is nothing to do, it calls no
// outside service: at start-up every load balancer is woken.
func (b *balancer) followIfWoken(ctx context.Context) error {
	var woken bool
	b.locked(func() { woken = b.woken })
	probesDue := !b.probeAt.IsZero() && !time.Now().Before(b.probeAt)
	if !b.probeAt.IsZero() && !probesDue {
		b.worker.pokeAt(b.probeAt)
	}
	if !woken && !probesDue && len(b.unreported) == 0 {
		return nil
	}
	if b.following.crashes >= maxCrashes { // until the next wake-up
		b.following.crashes = 0
		b.locked(func() { b.woken = false })
		return errors.New("gave up following changes, which keeps crashing")
	}
	if !b.gates.following.enter(b.worker) {
		return nil
	}
	err := counting(&b.following.crashes, func() error { return b.followThenProbe(ctx) })
	if err != nil {
		b.worker.pokeIn(b.following.retry.next(maxUrgentRetry))
		return fmt.Errorf("following changes: %w", err)
	}
	b.following.retry = backoff{}
	return nil
}

func (b *balancer) followThenProbe(ctx context.Context) error {
	d, err := b.followAndLeaveGate()
	if err != nil || d == nil {
		return err
	}
	// Neutron comes second, so that its outage cannot hold up health. The new port is a wake-up.
	if !b.role().keeper || d.stored.Origin != lb.Stamped || len(b.unprobed(d)) == 0 {
		b.probing, b.probeAt = backoff{}, time.Time{}
	} else if !time.Now().Before(b.probeAt) {
		if _, err := b.ensureProbePorts(ctx, d); err != nil {
			b.worker.failed(err)
		}
		b.probeAt = time.Now().Add(b.probing.next(maxRoutineRetry))
		b.worker.pokeAt(b.probeAt)
	}
	return nil
}

// followAndLeaveGate returns no draft if it had to leave the work for later.
func (b *balancer) followAndLeaveGate() (d *draft, err error) {
	defer b.gates.following.leave()
	b.worker.enter("following")
	done := false
	b.locked(func() { b.woken = false })
	defer b.locked(func() { b.woken = b.woken || !done }) // after a panic too
	role := b.role()
	if !role.connected { // the connection's return wakes everyone
		return nil, nil
	}
	err = b.replanning(func() (err error) {
		if d, err = b.newDraft(); err != nil {
			return err
		}
		return b.follow(d, role)
	})
	done = err == nil
	return d, err
}

func (b *balancer) follow(d *draft, role role) error {
	vanished := len(d.state.Rows) < b.rows
	b.rows = len(d.state.Rows)
	if role.keeper && (vanished || d.stored.Origin == lb.Altered || d.stored.Misfiled) {
		b.locked(func() { b.doubt(b.config.SettleTime) })
	}
	if d.stored.Problem != nil {
		b.worker.failed(fmt.Errorf("left a row untouched that cannot be parsed: %w", d.stored.Problem))
	}

	topology, acts := b.topology, role.keeper || role.judge
	written := b.written
	b.written = nil
	switch {
	case d.stored.Origin == lb.Absent:
		acts = role.keeper && !vanished // only filters can be left; lost rows may soon be back
	case !acts || d.stored.Problem != nil:
		topology, acts = nil, false
	case d.stored.Origin == lb.Stamped && written != nil && written.facts == d.facts && lb.Diff(d.state, written.goal).Empty():
		topology, d.goal = nil, written.goal // the echo of our own transaction
	case d.stored.Origin == lb.Stamped:
		topology = nil
		b.render(d, role.judge)
	default:
		b.OVN.Read(func(view ovn.View) {
			d.goal, topology = lb.Follow(d.state, d.stored, topology, b.world(view, role.judge))
		})
	}
	plan, tree := lb.Diff(d.state, d.goal), d.goal.Tree
	// The judge writes only for health, or two daemons that render differently would never stop.
	if acts && !plan.Empty() && (role.keeper || len(lb.Changed(d.stored.Tree(), tree)) > 0) {
		if err := b.commit(d, plan); err != nil {
			return err
		}
		b.worker.did("followed a change: %s", cmp.Or(lb.DescribeHealth(d.stored, tree), plan.Summary()))
		b.metrics.repairs.WithLabelValues(repairFollowed).Inc()
		if plan.ChangesSettings() {
			b.locked(func() { b.doubt(b.config.SettleTime) })
		}
	} else if len(b.unreported) > 0 {
		tree = d.stored.Tree()
	}
	b.topology = topology

	if statuses := (lb.Outcome{}).Report(tree, b.takeUnreported()); len(statuses) > 0 {
		b.locked(func() { b.post(&report{statuses: statuses}) })
	}
	return nil
}
