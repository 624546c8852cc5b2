package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

var (
	errVIPPortMissing = fmt.Errorf("%w: neither its rows nor its VIP port exist", messages.ErrRefused)
	errSecretMissing  = fmt.Errorf("%w: Octavia does not describe it, as happens when it cannot fetch one of its certificates",
		messages.ErrRefused)
)

// comparison is what the steps of one comparison with Octavia hand to each other.
type comparison struct {
	// strayPorts are VIP ports that go if the load balancer turns out to be an orphan.
	strayPorts []string
	// These three are the balancer's.
	dispensable  []messages.Object
	awaited      string
	octaviaEmpty bool
	// accepted is when the last of the requests that it is to end came, and failover when the last failover did.
	accepted, failover time.Time

	rows    *draft
	octavia octaviaView
	repair  repair
	// result describes the repair to whoever asked for a sync.
	result messages.SyncResult

	// err is that of the last step. cause is the one before, that made the comparison give up.
	err, cause error
}

// repair is what a comparison has found to do, in order.
type repair struct {
	goal protocol.Goal
	// loses means that Octavia lacks something that may have served, and that no user is known to have asked to remove.
	loses bool
	// confirms means that it takes the marks off the rows, and onlyConfirms that it does nothing else.
	confirms, onlyConfirms bool
	// draft is nil if the rows stay as they are.
	draft *draft
	plan  lb.Plan
	// vipPorts is how many VIPs lose their ports, and probedSubnets may lose theirs.
	vipPorts      int
	probedSubnets []string
	strayPorts    []messages.Port
	statuses      messages.Statuses
	// early, if set, says why the statuses wait for another comparison after the rows are written.
	early error
}

func (c *comparison) failure() error { return cmp.Or(c.err, c.cause) }

func (t *task) self() messages.Object {
	return messages.Object{Kind: messages.KindLoadBalancer, ID: t.id}
}

func (t *task) plan(ctx context.Context, c *comparison, e protocol.Plan) (_ protocol.Result, err error) {
	d := new(*c.rows)
	c.repair, c.result = repair{goal: e.Goal}, messages.SyncResult{Outcome: messages.SyncUnchanged}
	switch e.Goal {
	case protocol.RemoveOrphan:
		err = t.planRemoval(ctx, c, d)
	case protocol.Abandon:
		t.planAbandon(c, d)
	case protocol.Restore, protocol.Overhaul:
		err = t.planRestore(ctx, c, d, e)
	}
	if err != nil {
		c.cause = err
		return nil, err
	}
	r := c.repair
	if d.rendered && r.loses && !e.Keep {
		c.result.Diff = append(intent.DescribeLosses(d.stored.Intent, d.intent), c.result.Diff...)
	}
	c.result.Diff = slices.Concat(c.result.Diff, r.plan.Describe(), describeStatuses(c.octavia.Statuses, r.statuses))
	for _, port := range r.strayPorts {
		c.result.Diff = append(c.result.Diff, "delete port "+port.Name)
	}
	if len(c.result.Diff) > 0 {
		c.result.Outcome = messages.SyncChanged
		if e.Goal == protocol.RemoveOrphan {
			c.result.Outcome = messages.SyncOrphan
		}
	}
	planned := protocol.Planned{
		Changes: !r.plan.Empty() || len(r.statuses)+len(r.strayPorts) > 0 || r.early != nil, Ports: len(r.strayPorts) > 0,
		Loses: r.loses, Confirms: r.confirms, Fingerprint: r.plan.Fingerprint(),
	}
	if doubts := d.putBack(c.octavia.Statuses); r.confirms || len(doubts) > 0 {
		d.goal = lb.Mark(d.goal, doubts)
		c.repair.plan, c.repair.onlyConfirms = lb.Diff(d.state, d.goal), !planned.Changes
	}
	return planned, nil
}

// planRestore makes OVN match Octavia's view, and then releases what is pending.
func (t *task) planRestore(ctx context.Context, c *comparison, d *draft, e protocol.Plan) (err error) {
	octavia, overhaul := c.octavia, e.Goal == protocol.Overhaul
	var outcome intent.Outcome
	d.intent, outcome = intent.Recover(d.stored.Intent, octavia.copy, octavia.Statuses, overhaul)
	if octavia.incomplete {
		return errSecretMissing
	}
	failover := !c.failover.IsZero() && octavia.Status().Provisioning.Pending()
	if failover && d.intent.NeedsProxies() {
		d.intent.Rebuild = max(d.intent.Rebuild, c.failover.UnixMilli())
	}
	whole := d.stored.Problem != nil || d.stored.Unreadable || !lb.MissesRow(d.state, d.intent)
	switch {
	case outcome[t.self()] == messages.Deleted:
		c.repair.vipPorts, c.repair.probedSubnets = len(octavia.copy.VIPs), intent.Intent{LoadBalancer: octavia.copy, Fronts: d.intent.Fronts}.ProbedSubnets()
	case octavia.Status().Provisioning == messages.Failed && !overhaul:
		d.goal, outcome = lb.Goal{State: d.state}, intent.Abandon(octavia.Statuses) // only its user can say what is next
	case d.stored.Origin == stored.Foreign && !overhaul && len(outcome) == 0 && !d.stored.Misfiled && whole:
		observe(d, octavia.copy)
	default:
		c.weighLoss(d, outcome, e.Keep)
		err = t.renderCopy(ctx, c, d, outcome, e)
	}
	if err != nil {
		return err
	}
	c.repair.confirms = d.stored.HasUnconfirmed && !octavia.assumed
	if d.rendered {
		// Wait only if some object is pending, since no user is waiting otherwise. Every
		// object is checked, because one can still be pending when the load balancer no longer is.
		var asked time.Time
		if len(intent.Pending(octavia.Statuses)) > 0 {
			asked = slices.MaxFunc([]time.Time{c.accepted, time.UnixMilli(d.goal.Generation())}, time.Time.Compare)
		}
		if outcome, err = t.conclude(d, outcome, asked, failover); err != nil {
			c.repair.draft, c.repair.plan, c.repair.early = d, lb.Diff(d.state, d.goal), err
			if c.repair.plan.Empty() && !c.repair.confirms {
				return err
			}
			return nil
		}
		if d.intent.NeedsProxies() && len(intent.Pending(octavia.Statuses)) == 0 {
			outcome.Mark(messages.Active, proxies.ServedAfterAll(d.goal.State, octavia.Statuses)...)
		}
	}
	if octavia.Status().Provisioning.Pending() && !e.DryRun && !e.Claimed {
		d.goal = lb.TakeOver(d.state, d.goal)
	}
	statuses := outcome.Report(d.goal.Tree, octavia.stale(d.stored.Tree(), d.goal.Tree))
	for object, status := range statuses {
		if status.Provisioning == messages.Failed && octavia.Statuses[object].Provisioning == messages.Failed {
			delete(statuses, object) // a monitor that has been refused again
		}
	}
	c.repair.draft, c.repair.plan, c.repair.statuses = d, lb.Diff(d.state, d.goal), statuses
	return nil
}

// putBack marks the objects that a repair adds to sound rows although nothing is waiting for them. A late status may
// have released their deletion early, and they are then gone by the time of the next comparison.
func (d *draft) putBack(statuses messages.Statuses) intent.Unconfirmed {
	if !d.rendered || d.stored.Origin != stored.Stamped || d.goal.Stamps() == d.state.Stamps() {
		return nil
	}
	doubts := intent.Unconfirmed{}
	for object := range d.intent.All {
		if statuses[object].Provisioning != messages.PendingCreate {
			doubts[object.ID] = intent.Added
		}
	}
	for object := range d.stored.Intent.All {
		delete(doubts, object.ID)
	}
	return doubts
}

// weighLoss notes whether Octavia's copy takes something from the rows unasked, and may keep that.
func (c *comparison) weighLoss(d *draft, outcome intent.Outcome, keep bool) {
	marks := d.state.Unconfirmed()
	asked := func(object messages.Object) intent.Doubt {
		switch {
		case outcome[object] != "":
			return intent.Added
		case c.octavia.assumed:
			return ""
		case slices.Contains(c.dispensable, object):
			return intent.Added
		}
		return marks[object.ID]
	}
	var kept intent.Intent
	kept, c.repair.loses = intent.Keep(d.stored.Dependable(d.state), d.intent, asked)
	if keep {
		d.intent = kept
	}
}

// observe derives the statuses of foreign rows, which stay as they are until someone asks.
func observe(d *draft, octavia messages.LoadBalancer) {
	d.goal = lb.Goal{State: d.state}
	if d.stored.Problem == nil {
		d.stored.Intent = stored.Adopt(d.stored, octavia, messages.Header{})
		d.goal.Tree = d.stored.Tree()
	}
}

func (t *task) renderCopy(ctx context.Context, c *comparison, d *draft, outcome intent.Outcome, e protocol.Plan) error {
	if c.octavia.Provider == messages.ProviderOVN && t.migration().Phase == messages.Withdrawing {
		d.intent = d.intent.WithProviderOVN()
	}
	if err := t.learnSubnets(ctx, d); err != nil {
		return err
	}
	if e.Goal == protocol.Overhaul {
		d.intent.Inherited = nil
	} else if d.stored.Origin == stored.Foreign {
		// Look for unexplained attachments with Octavia's whole copy, including objects that are being deleted.
		// Otherwise the networks of those objects would count as inherited, and stay attached.
		whole := *d
		whole.intent.LoadBalancer = c.octavia.copy
		if err := t.learnSubnets(ctx, &whole); err != nil {
			return err
		}
		t.inherit(&whole)
		d.intent.Inherited = whole.intent.Inherited
	}
	if err := t.initNew(d, false); err != nil {
		return err
	}
	if d.stored.Origin == stored.Absent {
		if err := t.requireVIPPort(ctx, d.intent.VIPs[0].PortID); err != nil {
			return err
		}
	}
	if e.DryRun {
		for _, subnetID := range t.missingProbePorts(d) {
			c.result.Diff = append(c.result.Diff, "create port "+messages.ProbePortName(subnetID))
		}
	} else if err := t.startProbing(ctx, d, outcome); err != nil {
		return err
	}
	t.render(d, t.env.OVN.Status().Southbound.Connected)
	d.goal = lb.Advance(d.state, d.goal, time.Now())
	return nil
}

// requireVIPPort keeps a load balancer from being rebuilt on an address that is no longer its own.
func (t *task) requireVIPPort(ctx context.Context, portID string) error {
	var cached bool
	t.env.OVN.Read(func(view ovn.View) { _, cached = view.Port(portID) })
	if cached || portID == "" {
		return nil
	}
	_, err := t.env.Neutron.Port(ctx, portID)
	if errors.Is(err, messages.ErrNotFound) {
		return errVIPPortMissing
	}
	return err
}

// planAbandon ends in ERROR what cannot be finished.
func (t *task) planAbandon(c *comparison, d *draft) {
	c.cause = cmp.Or(c.cause, errKeepsCrashing)
	outcome, own := intent.Abandon(c.octavia.Statuses), c.octavia.Status().Provisioning
	if errors.Is(c.cause, errVIPPortMissing) && own != messages.Failed {
		outcome.Mark(messages.Failed, t.self())
	}
	if errors.Is(c.cause, errVIPSwitchMissing) && own == messages.PendingCreate {
		c.repair.vipPorts = len(c.octavia.copy.VIPs)
	}
	c.repair.statuses = outcome.Report(d.stored.Tree(), nil)
}

func (t *task) repair(ctx context.Context, c *comparison) (protocol.Result, error) {
	r := c.repair
	if r.onlyConfirms {
		return protocol.Repaired{}, t.commit(r.draft, r.plan)
	}
	if err := t.write(ctx, r); err != nil {
		c.cause = err
		return nil, err
	}
	if r.early != nil {
		return nil, r.early
	}
	t.takeUnreported() // the statuses come from comparing with Octavia instead
	if r.goal == protocol.RemoveOrphan {
		c.result.Outcome = messages.SyncRemoved
		t.trace.Did("removed what was left of a load balancer that Octavia does not know")
		t.env.Metrics.Collected.Inc()
	} else {
		t.trace.Did("recovered from Octavia: %s, %d statuses", r.plan.Summary(), len(r.statuses))
		t.env.Metrics.Recovered.Inc()
	}
	return protocol.Repaired{Statuses: r.statuses, Rows: t.committedRows()}, nil
}

func (t *task) write(ctx context.Context, r repair) error {
	t.flag()
	if r.vipPorts > 0 {
		if err := t.disconnectAmphorae(ctx); err != nil {
			return err
		}
	}
	if r.draft != nil {
		if err := t.commit(r.draft, r.plan); err != nil {
			if errors.Is(err, ovsdb.ErrStale) {
				t.env.Metrics.Conflicts.Inc()
			}
			return err
		}
	}
	if r.draft != nil && r.early == nil && r.draft.intent.Provider == messages.ProviderOVNLB {
		t.releaseProxyPorts(ctx, len(r.draft.goal.Rows) == 0)
	}
	err := t.releaseProbePorts(ctx, r.probedSubnets)
	if err == nil && r.vipPorts > 0 {
		err = t.deleteVIPPorts(ctx, r.vipPorts)
	}
	return cmp.Or(err, t.env.Ports.Delete(ctx, r.strayPorts))
}

func describeStatuses(old, due messages.Statuses) (lines []string) {
	for object, status := range due {
		was := old[object]
		lines = append(lines, fmt.Sprintf("status of %s %s: %s/%s -> %s/%s", object.Kind, object.ID, was.Provisioning, was.Operating,
			cmp.Or(status.Provisioning, was.Provisioning), cmp.Or(status.Operating, was.Operating)))
	}
	slices.Sort(lines)
	return lines
}
