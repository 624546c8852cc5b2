package balancer

import (
	"cmp"
	"context"
	"fmt"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// follower is what following changed facts remembers from one time to the next.
type follower struct {
	// rows is how many there were when last seen.
	rows int
	// topology is as last seen, for rows that are not ours.
	topology *lb.Topology
	// written is what this daemon has just committed, until its echo has been followed.
	written *draft
	// planned is a plan that waits for its slot, for as long as no fact changes.
	planned *followPlan
}

// followPlan is one look at the rows and the facts.
type followPlan struct {
	*draft
	plan     lb.Plan
	topology *lb.Topology
	found    protocol.Followed
}

func (f *follower) learnFrom(t *task) {
	if t.followed != nil {
		f.topology = t.followed.topology
	}
	if d := t.committed; d != nil {
		f.rows, f.written = len(d.goal.Rows), nil
		if d.echoes {
			f.written = d
		}
	}
}

// planFollow calls no outside service, and starts no task: at start-up every balancer comes here.
func (b *balancer) planFollow(number protocol.Task) protocol.Event {
	t, f := b.newTask(number), &b.follower
	var p *followPlan
	crash := supervisor.Try(func() { p, t.err = t.planFollow(*f) })
	f.written = nil
	switch {
	case crash != nil:
		b.self.Send(supervisor.TaskEnded[*task]{Task: t, Panic: crash})
	case t.err != nil: // the connection's return tells every balancer, and the log has the cause
		return protocol.Finished{Task: number, Result: classify(t.err)}
	case p.found.Write:
		f.planned, t.result = p, p.found
	default:
		f.rows, f.topology, t.result = len(p.state.Rows), p.topology, p.found
	}
	return t.finished(crash != nil)
}

func (t *task) planFollow(f follower) (*followPlan, error) {
	var remembered int64
	if f.rows == 0 { // before the rows are read, or a request that commits in between would make them look old
		remembered = t.env.Journal.Generation(t.id)
	}
	d, err := t.newDraft()
	if err != nil {
		return nil, err
	}
	status := t.env.OVN.Status()
	north, south := status.HoldsNorthLock(), status.HoldsSouthLock()
	p, vanished := &followPlan{draft: d}, len(d.state.Rows) < f.rows
	// The lock may be ovn-octavia-provider's, which knows nothing of filters. So every daemon looks after those.
	filtered := len(d.state.Filters) > 0 || d.intent.Filtered()
	p.found = protocol.Followed{
		Suspect: (north || filtered) && (vanished || d.stored.Origin == stored.Altered || d.stored.Misfiled), Lost: vanished,
		Rows: d.rows(), Remembered: max(remembered, -remembered), Failing: d.stored.Failing(),
		Locks: protocol.Locks{North: north, South: south},
	}
	if d.stored.Problem != nil {
		t.trace.Failed(fmt.Errorf("left a row untouched that cannot be parsed: %w", d.stored.Problem))
	}

	switch {
	case d.stored.Origin == stored.Absent && north && !vanished:
		// The empty goal deletes the filters and auxiliary rows that the load balancer has left behind. If its
		// rows have only just vanished they are kept, because a comparison may be about to restore the rows.
	case d.stored.Origin == stored.Absent || !north && !south && !filtered || d.stored.Problem != nil:
		return p, nil //nolint:nilerr // the problem is the row's, and trying again would not help
	case d.stored.Origin != stored.Stamped:
		t.env.OVN.Read(func(view ovn.View) {
			d.goal, p.topology = lb.Follow(d.state, d.stored, f.topology, observed.World{Facts: view, Judge: south})
		})
	case f.written != nil && f.written.facts == d.facts && lb.Diff(d.state, f.written.goal).Empty():
		d.goal = f.written.goal // the echo of our own transaction
	default:
		t.render(d, south)
	}
	p.plan = lb.Diff(d.state, d.goal)
	// A daemon that holds only the Southbound lock writes only when a status changed. If it repaired
	// other columns too, two daemons with different versions would overwrite each other for ever.
	p.found.Write = !p.plan.Empty() &&
		(north || d.intent.Filtered() && len(p.plan.AddFilters) > 0 || south && (len(health.Changed(d.stored.Tree(), d.goal.Tree)) > 0 || proxies.ProxyHealthChanged(d.stored, d.goal.State)))
	if p.found.Write {
		p.found.Fingerprint = p.plan.Fingerprint()
	}
	p.found.ProbePortsMissing = north && d.stored.Origin == stored.Stamped && len(t.missingProbePorts(d)) > 0
	return p, nil
}

func (t *task) follow(f follower) (protocol.Result, error) {
	var p *followPlan
	err := t.replanning(func() (err error) {
		p, f.planned = f.planned, nil
		if p == nil {
			p, err = t.planFollow(f)
		}
		if err != nil || !p.found.Write {
			return err
		}
		return t.commit(p.draft, p.plan)
	})
	if err != nil {
		return nil, fmt.Errorf("following changes: %w", err)
	}
	if p.found.Write {
		t.trace.Did("followed a change: %s", cmp.Or(lb.DescribeHealth(p.stored, p.goal.Tree), p.plan.Summary()))
		t.env.Metrics.Followed.Inc()
		p.found.Write, p.found.Suspect = false, p.found.Suspect || p.plan.ChangesSettings() || t.servedLate(p.draft)
	}
	t.followed = &follower{topology: p.topology}
	return p.found, nil
}

func (t *task) replaceProbePorts(ctx context.Context) (protocol.Result, error) {
	d, err := t.newDraft()
	if err == nil && t.env.OVN.Status().HoldsNorthLock() {
		_, err = t.ensureProbePorts(ctx, d)
	}
	return protocol.Done{}, err
}
