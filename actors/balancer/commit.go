package balancer

import (
	"errors"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/ovsdb"
)

// commit writes the plan, or with an empty one makes sure that the cache was not behind. Status
// changes are noted first, since afterwards the rows no longer show them.
func (t *task) commit(d *draft, plan lb.Plan) error {
	earlier := t.unreported
	if changed := health.Changed(d.stored.Tree(), d.goal.Tree); len(changed) > 0 {
		t.flag()
		t.unreported = append(t.unreported, changed...)
	}
	t.enter("committing")
	err := t.env.OVN.Commit(plan)
	if errors.Is(err, ovsdb.ErrStale) {
		t.unreported = earlier
	} else if err == nil {
		t.committed, d.echoes = d, !plan.Empty() && len(d.sources) == 0 && d.rendered
		t.remember(d)
	}
	return err
}

// remember lets this daemon recognise older rows, should Northbound be restored from a backup.
func (t *task) remember(d *draft) {
	switch before, after := d.state.Generation(), d.goal.Generation(); {
	case len(d.goal.Rows) == 0 && len(d.state.Rows) > 0:
		t.env.Journal.Remember(t.id, -max(before+1, time.Now().UnixMilli()))
	case d.goal.Unconfirmed()[t.id] == intent.Added: // A remembered load balancer counts as one that has served.
	case after > before || d.stored.HasUnconfirmed && after > t.env.Journal.Generation(t.id):
		t.env.Journal.Remember(t.id, after)
	}
}

// rows describes a draft's state to the protocol.
func (d *draft) rows() protocol.Rows {
	return protocol.Rows{Exist: len(d.state.Rows) > 0, Generation: d.state.Generation(), Takeovers: d.state.Takeovers()}
}

// committedRows describes what the task's last commit left. A row that it removed may have held the
// count of takeovers, and a late look at that row must not pass for a new takeover.
func (t *task) committedRows() protocol.Rows {
	d := t.committed
	if d == nil {
		return protocol.Rows{}
	}
	return protocol.Rows{
		Exist: len(d.goal.Rows) > 0, Generation: d.goal.Generation(), Takeovers: max(d.state.Takeovers(), d.goal.Takeovers()),
	}
}

// flag makes sure that a restarted daemon compares this load balancer with Octavia.
func (t *task) flag() {
	if t.flagged {
		return
	}
	err := t.env.Journal.Flag(t.id)
	t.flagged = err == nil
	if err != nil { // a full disk must not keep traffic from following health, and the sweeper is the fallback
		t.trace.Failed(err)
	}
}

// takeUnreported hands over the objects whose new status must be sent.
func (t *task) takeUnreported() []messages.Object {
	objects := t.unreported
	t.unreported = nil
	return objects
}
