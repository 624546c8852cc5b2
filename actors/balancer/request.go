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
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
)

var errKeepsCrashing = fmt.Errorf("%w: it crashed its actor %d times", messages.ErrRefused, protocol.MaxPanics)

// job is a request, and what its attempts have to remember. Once one has committed, the rows no
// longer show what it removed.
type job struct {
	messages.Request
	outcome intent.Outcome
	// removable is what a batch would have removed from the rows when it was accepted.
	removable []messages.Object
	// unprobed lists the subnets in which it ends probing.
	unprobed []string
	// agentSubnets lists those that host agents probed before it.
	agentSubnets []string
	// committed means that Octavia is known to have committed it.
	committed bool
}

// removes reports whether it deletes some object, and so is applied only once it is known to be committed.
func (j *job) removes() bool {
	return j.Operation.Head().Verb == messages.Delete || len(j.removable) > 0
}

// apply gives the request's statuses, which may be those of a failure, or an error to wait out.
func (t *task) apply(ctx context.Context, j *job, e protocol.Apply) (protocol.Result, error) {
	h := j.Operation.Head()
	var goal lb.Goal
	var outcome intent.Outcome
	err := errKeepsCrashing
	if !e.GiveUp {
		goal, outcome, err = t.fulfil(ctx, j, e.Deadline)
	}
	switch {
	case err == nil:
		t.trace.Did("%s %s", h.Name(), h.Target.ID)
		return protocol.Applied{Statuses: outcome.Report(goal.Tree, t.takeUnreported()), Stamps: goal.Stamps(), Rows: t.committedRows()}, nil
	case errors.Is(err, messages.ErrRefused):
		t.trace.Failed(fmt.Errorf("%s %s failed: %w", h.Name(), h.Target.ID, err))
		stored := t.stored()
		statuses := intent.Failure(stored.Intent, j.Operation).Report(stored.Tree(), t.takeUnreported())
		return protocol.Applied{Statuses: statuses, Rejected: true}, nil
	}
	return nil, fmt.Errorf("%s %s: %w", h.Name(), h.Target.ID, err)
}

// fulfil repeats its attempt while the proxies catch up or a monitor is on trial, since either changes the rows too. At
// the deadline the request is obsolete, and a comparison takes over the waiting.
func (t *task) fulfil(ctx context.Context, j *job, deadline time.Time) (goal lb.Goal, outcome intent.Outcome, err error) {
	if err := t.checkForOmissions(ctx, j.Operation); err != nil {
		return goal, nil, err
	}
	for {
		err = t.replanning(func() (err error) {
			goal, err = t.attempt(ctx, j, deadline)
			return err
		})
		if err != nil || len(goal.Rows) == 0 {
			return goal, j.outcome, err
		}
		if outcome, err = t.conclude(t.committed, j.outcome, j.Accepted, false); err == nil {
			if t.committed.intent.Provider == messages.ProviderOVNLB {
				t.releaseProxyPorts(ctx, false)
			}
			return goal, outcome, nil
		}
		t.enter(activities[err])
		if err := t.awaitFacts(ctx, t.committed.facts); err != nil {
			return goal, nil, err
		}
	}
}

// attempt makes the request true in OVN and Neutron.
func (t *task) attempt(ctx context.Context, j *job, deadline time.Time) (lb.Goal, error) {
	d, err := t.newDraft()
	if err != nil {
		return lb.Goal{}, err
	}
	j.agentSubnets = union(j.agentSubnets, t.agentSubnets(d.intent))
	if o, ok := j.Operation.(messages.LoadBalancerOperation); ok && o.Verb == messages.Delete {
		return lb.Goal{}, t.deleteLoadBalancer(ctx, d, j, max(len(o.LoadBalancer.VIPs), len(d.intent.VIPs)))
	}
	h := j.Operation.Head()
	if err := t.adopt(ctx, d, j.Operation); err != nil {
		return lb.Goal{}, err
	}
	// A batch does not name what it removes. If Octavia rolled it back, a member that has come
	// since is a later request's, and reporting it deleted would erase it.
	if h.Verb == messages.ReplaceMembers && !includes(j.removable, intent.Removed(d.intent, j.Operation)) {
		return lb.Goal{}, errObsolete
	}
	j.note(d.intent)
	before := d.intent
	d.intent = intent.Apply(d.intent, j.Operation)
	if d.intent.HasUnread() { // A comparison reads it from Octavia.
		return lb.Goal{}, errObsolete
	}
	t.locate(d)
	j.unprobed = union(j.unprobed, intent.StopsProbing(d.stored.Intent, d.intent))

	release := t.env.Ports.KeepProbePorts(intent.StopsProbing(d.intent, d.stored.Intent))
	defer release()
	err = t.prepare(ctx, d, j)
	if errors.Is(err, errVIPSwitchMissing) && h.Is(messages.Create, messages.KindLoadBalancer) {
		err = cmp.Or(t.deleteVIPPorts(ctx, len(d.intent.VIPs)), err)
	}
	if err != nil {
		return lb.Goal{}, err
	}
	t.markUnlessCommitted(ctx, d, j, before)
	if time.Now().After(deadline) { // Neutron or Octavia has been slow
		return lb.Goal{}, errObsolete
	}
	if err := t.commit(d, lb.Diff(d.state, d.goal)); err != nil {
		return lb.Goal{}, err
	}
	release()
	if err := t.releaseProbePorts(ctx, j.unprobed); err != nil {
		t.trace.Failed(err) // the janitor tries again, so an outage of Neutron need not hold up the request
	}
	t.releaseProberPorts(ctx, j.agentSubnets, d.intent)
	return d.goal, nil
}

// note records the provisioning statuses that the operation owes, given the intent before it.
func (j *job) note(before intent.Intent) {
	j.outcome.Mark(messages.Active, intent.Locked(before, j.Operation)...)
	j.outcome.Mark(messages.Deleted, intent.Removed(before, j.Operation)...)
}

func (t *task) deleteLoadBalancer(ctx context.Context, d *draft, j *job, vips int) error {
	j.note(d.intent)
	j.unprobed = append(j.unprobed, d.intent.ProbedSubnets()...)
	if err := t.disconnectAmphorae(ctx); err != nil {
		return err
	}
	if err := t.commit(d, lb.Diff(d.state, lb.Goal{})); err != nil {
		return err
	}
	t.releaseProberPorts(ctx, j.agentSubnets, intent.Intent{})
	if j.Operation.Head().Provider == messages.ProviderOVNLB {
		t.releaseProxyPorts(ctx, true)
	}
	return cmp.Or(t.releaseProbePorts(ctx, j.unprobed), t.deleteVIPPorts(ctx, vips))
}

func union(all, more []string) []string {
	all = append(all, more...)
	slices.Sort(all)
	return slices.Compact(all)
}

func includes(all, some []messages.Object) bool {
	known := make(map[messages.Object]bool, len(all))
	for _, object := range all {
		known[object] = true
	}
	return !slices.ContainsFunc(some, func(object messages.Object) bool { return !known[object] })
}

// adopt completes rows that cannot be trusted with Octavia's copy.
func (t *task) adopt(ctx context.Context, d *draft, operation messages.Operation) error {
	h := operation.Head()
	if h.Is(messages.Create, messages.KindLoadBalancer) || d.stored.Origin == stored.Stamped && !intent.MissingObject(d.intent, operation) {
		return nil
	}
	t.enter("asking Octavia")
	octavia, err := t.env.DriverAgent.LoadBalancer(ctx, t.id)
	if errors.Is(err, messages.ErrNotFound) {
		return errObsolete
	} else if err != nil {
		return err
	}
	if octavia, err = t.learnPath(ctx, d.stored, octavia, h.Provider); err != nil {
		return err
	}
	// The get socket alone is no reason to remove anything. The comparison that follows may.
	d.intent, _ = intent.KeepObjects(d.stored.Dependable(d.state), stored.Adopt(d.stored, octavia, h), func(messages.Object) bool { return false })
	if err := t.learnSubnets(ctx, d); err != nil {
		return err
	}
	t.inherit(d)
	return nil
}

// prepare does the Neutron work that the intent needs, and renders it.
func (t *task) prepare(ctx context.Context, d *draft, j *job) error {
	if err := t.learnSubnets(ctx, d); err != nil {
		return err
	}
	if err := t.initNew(d, j.Operation.Head().Is(messages.Create, messages.KindLoadBalancer)); err != nil {
		return err
	}
	if err := t.startProbing(ctx, d, j.outcome); err != nil {
		return err
	}
	t.render(d, t.env.OVN.Status().Southbound.Connected)
	d.goal = lb.Advance(d.state, d.goal, time.Now())
	return nil
}
