package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
)

var (
	// errOvertaken means that a request may no longer be what Octavia is waiting for.
	errOvertaken = errors.New("too late to apply the request")
	errCrashing  = fmt.Errorf("%w: it crashed its actor %d times", messages.ErrRefused, maxCrashes)
)

// carryOutRequests works through the queue in order, until a request has to wait.
func (b *balancer) carryOutRequests(ctx context.Context) error {
	for {
		var j *job
		b.locked(func() {
			if len(b.queue) > 0 {
				j = b.queue[0]
			}
		})
		if j == nil {
			return nil
		}
		r, err := b.attempt(ctx, j)
		if err != nil && !errors.Is(err, errOvertaken) {
			b.worker.pokeIn(b.requestRetry.next(maxUrgentRetry))
			return fmt.Errorf("%s %s: %w", j.Request.Name(), j.Request.Target.ID, err)
		}
		b.requestRetry = backoff{}
		b.locked(func() {
			if b.queue = slices.Delete(b.queue, 0, 1); r != nil {
				b.post(r)
			} else {
				b.distrust(j)
			}
		})
	}
}

// attempt returns the request's report, which may be one of failure, or an error to wait out.
func (b *balancer) attempt(ctx context.Context, j *job) (*report, error) {
	request := j.Request
	var tree messages.Tree
	err := errCrashing
	if j.crashes < maxCrashes {
		err = counting(&j.crashes, func() error {
			return b.replanning(func() (err error) {
				tree, err = b.apply(ctx, j)
				return err
			})
		})
	}
	r := &report{jobs: []*job{j}, barrier: lb.NeedsBarrier(request), expires: j.Accepted.Add(b.config.freshFor()), upTo: j.Sequence}
	switch {
	case err == nil:
		b.worker.did("%s %s", request.Name(), request.Target.ID)
		r.statuses, r.result = j.outcome.Report(tree, b.takeUnreported()), resultDone
	case errors.Is(err, messages.ErrRefused):
		b.worker.failed(fmt.Errorf("%s %s failed: %w", request.Name(), request.Target.ID, err))
		_, stored := b.read(b.id)
		r.statuses, r.result = lb.Failure(stored.Intent, request).Report(stored.Tree(), b.takeUnreported()), resultFailed
	default:
		return nil, err
	}
	return r, nil
}

// apply makes the request true in OVN and Neutron, and returns the statuses that follow.
func (b *balancer) apply(ctx context.Context, j *job) (messages.Tree, error) {
	request := j.Request
	overdue := func() bool { return time.Since(j.Accepted) > b.config.freshFor() }
	if overdue() {
		return nil, errOvertaken
	}
	d, err := b.newDraft()
	if err != nil {
		return nil, err
	}
	deleting := request.Is(messages.Delete, messages.KindLoadBalancer)
	if !deleting {
		err = b.adopt(ctx, d, request)
	}
	if err != nil {
		return nil, err
	}
	removed := lb.Removed(d.intent, request)
	// A batch does not name what it removes. If Octavia rolled it back, a member that has come
	// since is a later request's, and reporting it deleted would erase it.
	if request.Verb == messages.ReplaceMembers && !includes(j.removable, removed) {
		return nil, errOvertaken
	}
	j.outcome.Mark(messages.Active, lb.Locked(d.intent, request)...)
	j.outcome.Mark(messages.Deleted, removed...)
	var after lb.Intent
	if !deleting {
		d.intent = lb.Apply(d.intent, request)
		after = d.intent
	}
	j.unprobed = append(j.unprobed, lb.StopsProbing(d.stored.Intent, after)...)
	unlock := sync.OnceFunc(b.subnets.share(lb.StopsProbing(after, d.stored.Intent)))
	defer unlock()
	if !deleting {
		err = b.prepare(ctx, d, j.outcome)
	}
	if errors.Is(err, errVIPSwitchMissing) && request.Is(messages.Create, messages.KindLoadBalancer) {
		err = cmp.Or(b.deleteVIPPorts(ctx, len(d.intent.VIPs)), err)
	}
	switch {
	case err != nil:
		return nil, err
	case overdue():
		return nil, errOvertaken
	}
	plan := lb.Diff(d.state, d.goal)
	if err := b.commit(d, plan); err != nil {
		return nil, err
	}
	unlock()
	err = b.releaseProbePorts(ctx, j.unprobed)
	if deleting {
		return nil, cmp.Or(err, b.deleteVIPPorts(ctx, max(len(request.LoadBalancer.VIPs), len(d.intent.VIPs))))
	} else if err != nil {
		b.worker.failed(err) // the janitor tries again, so an outage of Neutron need not hold up the request
	}
	if j.stamps = d.goal.Stamps(); !plan.Empty() && len(d.sources) == 0 {
		b.written = d
	}
	return d.goal.Tree, nil
}

func includes(all, some []messages.Object) bool {
	known := make(map[messages.Object]bool, len(all))
	for _, object := range all {
		known[object] = true
	}
	return !slices.ContainsFunc(some, func(object messages.Object) bool { return !known[object] })
}

// adopt completes rows that cannot be trusted with Octavia's copy.
func (b *balancer) adopt(ctx context.Context, d *draft, request messages.Request) error {
	if request.Is(messages.Create, messages.KindLoadBalancer) || d.stored.Origin == lb.Stamped && !lb.MissingObject(d.intent, request) {
		return nil
	}
	b.worker.enter("asking Octavia")
	octavia, err := b.Agent.LoadBalancer(ctx, b.id)
	if errors.Is(err, messages.ErrNotFound) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	d.intent = lb.Adopt(d.stored, octavia, request)
	if err := b.learnSubnets(ctx, d); err != nil {
		return err
	}
	b.inherit(d)
	return nil
}

// prepare does the Neutron work that the intent needs, and renders it.
func (b *balancer) prepare(ctx context.Context, d *draft, outcome lb.Outcome) error {
	if err := b.learnSubnets(ctx, d); err != nil {
		return err
	}
	if err := b.found(d); err != nil {
		return err
	}
	if err := b.startProbing(ctx, d, outcome); err != nil {
		return err
	}
	b.render(d, b.role().informed)
	return nil
}
