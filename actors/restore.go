package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/ovsdb"
)

// rollbackWindow is how long after their creation rows that Octavia does not know are taken for
// a rolled-back create. Older ones may be all that is left after a loss of Octavia's database.
const rollbackWindow = time.Hour

var errVIPPortMissing = fmt.Errorf("%w: neither its rows nor its VIP port exist", messages.ErrRefused)

// decide makes OVN match Octavia's account, and then releases what is pending.
func (r *recovery) decide(ctx context.Context, d *draft, seen account) error {
	r.result = messages.SyncResult{ID: r.id, Outcome: messages.SyncUnchanged}
	if seen.unknown {
		return r.removeOrphan(ctx, d)
	}
	if !r.mayTakeOver(seen, d.state) {
		return errBusy
	}
	err := errCrashing
	if !r.hopeless {
		err = r.restore(ctx, d, seen)
	}
	if errors.Is(err, ovsdb.ErrStale) {
		r.metrics.conflicts.Inc()
		return errBusy
	}
	if errors.Is(err, messages.ErrRefused) {
		return cmp.Or(r.abandon(ctx, d, seen, err), err)
	}
	return err
}

func (r *recovery) restore(ctx context.Context, d *draft, seen account) error {
	self := messages.Object{Kind: messages.KindLoadBalancer, ID: r.id}
	var outcome lb.Outcome
	d.intent, outcome = lb.Recover(d.stored.Intent, seen.copy, seen.Statuses, r.thorough)
	deleting := outcome[self] == messages.Deleted
	var err error
	switch {
	case deleting:
	case seen.Status().Provisioning == messages.Failed && !r.thorough:
		d.goal, outcome = lb.Goal{State: d.state}, lb.Abandon(seen.Statuses) // only its user can say what is next
	case d.stored.Origin == lb.Foreign && !r.thorough && len(outcome) == 0 && !d.stored.Misfiled && (d.stored.Problem != nil || !lb.MissesRow(d.state, d.intent)):
		r.observe(d, seen)
	default:
		err = r.rebuild(ctx, d, seen, outcome)
	}
	if err != nil {
		return err
	}
	if seen.Status().Provisioning.Pending() && !r.dryRun {
		d.goal = lb.TakeOver(d.state, d.goal)
	}
	plan := lb.Diff(d.state, d.goal)
	statuses := outcome.Report(d.goal.Tree, lb.Stale(seen.Statuses, d.goal.Tree))
	for object, status := range statuses {
		if status.Provisioning == messages.Failed && seen.Statuses[object].Provisioning == messages.Failed {
			delete(statuses, object) // a monitor that has been refused again
		}
	}
	return r.act(plan, statuses, seen, func() error {
		err := r.commit(d, plan)
		if err == nil && deleting {
			err = cmp.Or(r.releaseProbePorts(ctx, lb.Intent{LoadBalancer: seen.copy}.ProbedSubnets()), r.deleteVIPPorts(ctx, len(seen.copy.VIPs)))
		}
		return err
	})
}

// observe derives the statuses of foreign rows, which stay as they are until someone asks.
func (r *recovery) observe(d *draft, seen account) {
	d.goal = lb.Goal{State: d.state}
	if d.stored.Problem == nil {
		d.stored.Intent = lb.Adopt(d.stored, seen.copy, messages.Request{})
		d.goal.Tree = d.stored.Tree()
	}
}

func (r *recovery) rebuild(ctx context.Context, d *draft, seen account, outcome lb.Outcome) error {
	if d.stored.Origin == lb.Absent {
		if err := r.requireVIPPort(ctx, d.intent.VIPs[0].PortID); err != nil {
			return err
		}
	}
	if err := r.learnSubnets(ctx, d); err != nil {
		return err
	}
	if r.thorough {
		d.intent.Inherited = nil
	} else if d.stored.Origin == lb.Foreign {
		// By Octavia's whole copy: what is being deleted leaves no inheritance.
		whole := *d
		whole.intent.LoadBalancer = seen.copy
		if err := r.learnSubnets(ctx, &whole); err != nil {
			return err
		}
		r.inherit(&whole)
		d.intent.Inherited = whole.intent.Inherited
	}
	if err := r.found(d); err != nil {
		return err
	}
	if missing := r.unprobed(d); r.dryRun {
		for _, subnetID := range missing {
			r.result.Diff = append(r.result.Diff, "create port "+messages.ProbePortName(subnetID))
			r.result.Outcome = messages.SyncChanged
		}
	} else if err := r.startProbing(ctx, d, outcome); err != nil {
		return err
	}
	r.render(d, r.role().informed)
	return nil
}

// requireVIPPort keeps a load balancer from being rebuilt on an address that is no longer its own.
func (r *recovery) requireVIPPort(ctx context.Context, portID string) error {
	exists := portID == ""
	r.OVN.Read(func(view ovn.View) {
		_, cached := view.Port(portID)
		exists = exists || cached
	})
	if exists {
		return nil
	}
	_, err := r.Neutron.Port(ctx, portID)
	if errors.Is(err, messages.ErrNotFound) {
		return errVIPPortMissing
	}
	return err
}

// act writes and reports, unless there is nothing to do or only a diff is wanted.
func (r *recovery) act(plan lb.Plan, statuses messages.Statuses, seen account, write func() error) error {
	if plan.Empty() && len(statuses) == 0 {
		if len(r.suspects) > 0 {
			r.conclude(nil)
		}
		return nil
	}
	r.result.Outcome = messages.SyncChanged
	r.result.Diff = slices.Concat(r.result.Diff, plan.Describe(), describeStatuses(seen.Statuses, statuses))
	switch {
	case r.dryRun:
		return nil
	case !r.confirmed:
		return errUnconfirmed
	case r.hasRequest():
		return errBusy
	}
	r.flag()
	if err := write(); err != nil {
		return err
	}
	r.takeUnreported() // the statuses come from comparing with Octavia instead
	r.worker.did("recovered from Octavia: %s, %d statuses", plan.Summary(), len(statuses))
	r.metrics.repairs.WithLabelValues(repairRecovered).Inc()
	r.conclude(statuses)
	return nil
}

// abandon ends in ERROR what cannot be finished.
func (r *recovery) abandon(ctx context.Context, d *draft, seen account, cause error) error {
	self := messages.Object{Kind: messages.KindLoadBalancer, ID: r.id}
	outcome := lb.Abandon(seen.Statuses)
	if errors.Is(cause, errVIPPortMissing) && seen.Status().Provisioning != messages.Failed {
		outcome.Mark(messages.Failed, self)
	}
	r.result.Diff = nil
	return r.act(lb.Plan{}, outcome.Report(d.stored.Tree(), nil), seen, func() error {
		if errors.Is(cause, errVIPSwitchMissing) && seen.pending[self] == messages.PendingCreate {
			return r.deleteVIPPorts(ctx, len(seen.copy.VIPs))
		}
		return nil
	})
}

// removeOrphan deals with what is left of a load balancer that Octavia does not know.
func (r *recovery) removeOrphan(ctx context.Context, d *draft) error {
	age := time.Since(time.Unix(d.intent.Created, 0))
	uncommitted := func(j *job) bool {
		return j.Request.Is(messages.Create, messages.KindLoadBalancer) && time.Since(j.Accepted) < r.config.freshFor()
	}
	if age < r.config.freshFor() || slices.ContainsFunc(r.suspects, uncommitted) {
		return errBusy
	}
	plan := lb.Diff(d.state, lb.Goal{})
	ports, err := r.leakedVIPPorts(ctx, r.id, r.strayPorts)
	if err != nil {
		return err
	}
	rowless := len(d.state.Rows) == 0
	onlyFilters := rowless && len(ports) == 0 // which would block whoever gets the address next
	remove := r.purge || onlyFilters || r.mayRemove && (age < rollbackWindow || rowless)
	if plan.Empty() && len(ports) == 0 || !remove || r.dryRun {
		r.listOrphan(plan, ports)
		return r.act(lb.Plan{}, nil, account{}, nil)
	}
	if !r.confirmed {
		return errUnconfirmed
	}
	r.listOrphan(plan, ports)
	err = r.commit(d, plan)
	if err == nil && !rowless {
		err = r.deleteVIPPorts(ctx, len(d.intent.VIPs))
	}
	for _, port := range ports {
		if err == nil {
			err = r.Neutron.DeletePort(ctx, port.ID)
		}
	}
	if err != nil {
		return err
	}
	r.result.Outcome = messages.SyncRemoved
	r.worker.did("removed what was left of a load balancer that Octavia does not know")
	r.metrics.repairs.WithLabelValues(repairCollected).Inc()
	r.conclude(nil)
	return nil
}

func (r *recovery) listOrphan(plan lb.Plan, ports []messages.Port) {
	r.result.Diff = plan.Describe()
	for _, port := range ports {
		r.result.Diff = append(r.result.Diff, "delete port "+port.Name)
	}
	if len(r.result.Diff) > 0 {
		r.result.Outcome = messages.SyncOrphan
	}
}

func describeStatuses(old, due messages.Statuses) (lines []string) {
	for object, status := range due {
		was := old[object]
		lines = append(lines, fmt.Sprintf("status of %s %s: %s/%s -> %s/%s", object.Kind, object.ID,
			was.Provisioning, was.Operating, cmp.Or(status.Provisioning, was.Provisioning), cmp.Or(status.Operating, was.Operating)))
	}
	slices.Sort(lines)
	return lines
}
