package actors

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
)

// maxRefusals is how often Octavia may refuse a report before a recovery looks into why.
const maxRefusals = 3

const reporterPrefix = "reporter:"

var errExpired = errors.New("a status was not delivered in time")

// report is one message for Octavia's status socket.
type report struct {
	statuses messages.Statuses
	// jobs end when Octavia has taken the report, with this result.
	jobs   []*job
	result string
	// barrier makes the report wait until the API's transaction has ended.
	barrier bool
	// expires is set if there are provisioning statuses. Octavia writes them blindly, so a late
	// or repeated one could unlock a later operation, or revive a deleted load balancer.
	expires time.Time
	// upTo is the last request that it takes into account. Once Octavia has admitted a later one, it
	// is no longer waiting for this report, which has then expired too.
	upTo uint64
	// settled, if not nil, is closed when the report has left the outbox.
	settled  chan struct{}
	refusals int
}

func (r *report) healthOnly() bool { return r.expires.IsZero() }

// outbox holds a load balancer's reports in order. Its reporter is a separate actor, so that the
// rows keep following the facts while Octavia is slow.
type outbox struct {
	reports  []*report
	sending  bool // the first one
	reporter *worker
}

func (o *outbox) empty() bool { return len(o.reports) == 0 }

// dismissReporter frees the memory of an idle one. The next report gets another.
func (o *outbox) dismissReporter() {
	if o.reporter != nil {
		o.reporter.retire()
		o.reporter = nil
	}
}

// post queues a report, which absorbs a waiting one of health alone. The caller holds the mutex.
func (b *balancer) post(r *report) {
	o := &b.outbox
	if last := len(o.reports) - 1; last >= 0 && o.reports[last].healthOnly() && (last > 0 || !o.sending) {
		merged := o.reports[last].statuses
		maps.Copy(merged, r.statuses)
		r.statuses, o.reports = merged, o.reports[:last]
	}
	o.reports = append(o.reports, r)
	if o.reporter == nil {
		o.reporter = newReporter(b)
		b.supervisor.spawn(o.reporter)
	}
	o.reporter.poke()
}

type reporter struct {
	*balancer
	self  *worker
	retry backoff
}

func newReporter(b *balancer) *worker {
	r := &reporter{balancer: b}
	r.self = newWorker(b.supervisor, "reporter", reporterPrefix+b.id, r.pass)
	return r.self
}

func (r *reporter) pass(ctx context.Context) error {
	for ctx.Err() == nil {
		gate := r.nextGate()
		if gate == nil || !gate.enter(r.self) {
			break
		}
		r.self.enter("reporting")
		if err := r.deliverFirst(ctx, gate); err != nil {
			r.self.pokeIn(r.retry.next(maxUrgentRetry))
			return err
		}
		r.retry = backoff{}
	}
	return nil
}

// nextGate depends on whether a user is waiting for something in the outbox. It is nil if this
// reporter has nothing to send.
func (r *reporter) nextGate() *gate {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.outbox.empty() || r.outbox.reporter != r.self:
		return nil
	case slices.ContainsFunc(r.outbox.reports, func(queued *report) bool { return !queued.healthOnly() }):
		return r.gates.completing
	}
	return r.gates.informing
}

func (b *balancer) deliverFirst(ctx context.Context, entered *gate) (err error) {
	defer entered.leave()
	var r *report
	b.locked(func() { r, b.outbox.sending = b.outbox.reports[0], true })
	err = errors.New("the reporter crashed") // stands if it does
	defer func() { b.locked(func() { b.settle(r, err) }) }()
	return b.deliver(ctx, r)
}

func (b *balancer) deliver(ctx context.Context, r *report) error {
	expired := func() (is bool) {
		b.locked(func() { is = !r.healthOnly() && (time.Now().After(r.expires) || b.latest > r.upTo) })
		return is
	}
	if r.barrier && !expired() {
		self := messages.Object{Kind: messages.KindLoadBalancer, ID: b.id}
		if err := b.awaitCommit(ctx, r.statuses[self].Operating); err != nil {
			return errors.Join(messages.ErrNotSent, err)
		}
		r.barrier = false
	}
	if expired() {
		return errExpired
	}
	return b.Agent.Report(ctx, r.statuses)
}

// awaitCommit is the barrier: a status for the load balancer alone waits for the row lock that
// an API request holds until it has committed or rolled back.
func (b *balancer) awaitCommit(ctx context.Context, operating messages.Operating) error {
	self := messages.Object{Kind: messages.KindLoadBalancer, ID: b.id}
	return b.Agent.Report(ctx, messages.Statuses{self: {Operating: cmp.Or(operating, messages.Offline)}})
}

// settle decides what becomes of the first report after an attempt. The caller holds the mutex.
func (b *balancer) settle(r *report, err error) {
	b.outbox.sending = false
	unsent := errors.Is(err, messages.ErrNotSent)
	refused := !unsent && errors.Is(err, messages.ErrRefused)
	if refused { // a new listener is refused until the API has committed
		r.refusals++
		r.barrier = !r.healthOnly()
	}
	for _, j := range r.jobs {
		j.answered = j.answered || !unsent && !refused && !errors.Is(err, errExpired)
	}
	switch {
	case err == nil:
		b.acknowledged(r)
	case unsent || r.refusals < maxRefusals && (refused || r.healthOnly()):
		return // safe to send again
	default:
		b.distrust(r.jobs...)
	}
	b.outbox.reports = slices.Delete(b.outbox.reports, 0, 1)
	if r.settled != nil {
		close(r.settled)
	}
	if b.outbox.empty() {
		b.worker.poke()
	}
}

func (b *balancer) acknowledged(r *report) {
	b.finish(r.result, r.jobs...)
	self := messages.Object{Kind: messages.KindLoadBalancer, ID: b.id}
	switch {
	case r.healthOnly() || len(b.suspects) > 0:
	case r.statuses[self].Provisioning == messages.Deleted:
		b.verifyAt = time.Time{}
	default:
		// Octavia may still roll back what it has just been told is done. Each request of a
		// burst puts the comparison off.
		b.verifyAt = time.Now().Add(b.config.SettleTime)
	}
}
