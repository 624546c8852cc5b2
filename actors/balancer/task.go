package balancer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

const askingNeutron = "asking Neutron"

var (
	errCrashed       = errors.New("its actor crashed")
	errObsolete      = errors.New("too late to apply the request")
	errInconsistent  = errors.New("Octavia changed while it was being read") //nolint:staticcheck // Octavia is a name
	errOtherProvider = errors.New("not this provider's")
	errNoEvidence    = errors.New(string(protocol.NoEvidence))
)

// task is one piece of I/O. It runs beside the actor, shares nothing with it that changes, and is
// handed back with what it has done, even if it fails or panics.
type task struct {
	env    *Environment
	trace  *supervisor.Trace
	id     string // of the load balancer
	number protocol.Task

	cancel   context.CancelFunc
	activity atomic.Pointer[string]
	// woken has a value if facts have changed since the task last took one.
	woken chan struct{}

	result protocol.Result
	err    error
	// flagged means that the journal has the load balancer's flag.
	flagged bool
	// unreported lists the objects whose operating status it may have changed in the rows.
	unreported []messages.Object
	// committed is its last draft that is in the rows.
	committed *draft
	// awaited is a network whose switch it found missing.
	awaited string
	// projectID is set by a task that has read it from Octavia.
	projectID string
	// followed is set by a task that follows changed facts.
	followed *follower
}

func (b *balancer) newTask(number protocol.Task) *task {
	return &task{env: b.env, trace: b.self.Trace, id: b.id, number: number}
}

func (b *balancer) start(number protocol.Task, activity string, work func(context.Context, *task) (protocol.Result, error)) {
	t := b.newTask(number)
	t.flagged, t.woken = b.machine.Status().Flagged, make(chan struct{}, 1)
	t.activity.Store(&activity)
	b.tasks = with(b.tasks, number, t)
	t.cancel = supervisor.Go(b.self, t, func(ctx context.Context) { t.result, t.err = work(ctx, t) })
}

func (t *task) wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

// enter says what the task is doing now.
func (t *task) enter(activity string) {
	t.activity.Store(&activity)
	t.trace.Enter(activity)
}

func (b *balancer) taskEnded(t *task, panicked bool) {
	if b.tasks[t.number] != t { // it was cancelled
		return
	}
	delete(b.tasks, t.number)
	b.follower.learnFrom(t)
	b.awaited, b.projectID = cmp.Or(t.awaited, b.awaited), cmp.Or(t.projectID, b.projectID)
	if len(t.unreported) > 0 || t.flagged && !b.machine.Status().Flagged {
		b.step(protocol.StatusesStored{Objects: t.unreported, Flagged: t.flagged})
	}
	b.step(t.finished(panicked))
}

func (t *task) finished(panicked bool) protocol.Finished {
	switch {
	case panicked:
		return protocol.Finished{Task: t.number, Result: protocol.Panicked}
	case t.err == nil:
		return protocol.Finished{Task: t.number, Result: t.result}
	}
	failure := classify(t.err)
	if !slices.Contains(expected, failure) {
		t.trace.Failed(t.err)
	}
	return protocol.Finished{Task: t.number, Result: failure}
}

// expected failures are not logged.
var expected = []protocol.Failure{protocol.Obsolete, protocol.Inconsistent, protocol.RowsChanged, protocol.ProxiesBehind, protocol.OnTrial}

var failures = []struct {
	err     error
	failure protocol.Failure
}{
	{errObsolete, protocol.Obsolete},
	{errInconsistent, protocol.Inconsistent},
	{errOtherProvider, protocol.OtherProvider},
	{errNoEvidence, protocol.NoEvidence},
	{errAwaitingProxies, protocol.ProxiesBehind},
	{errOnTrial, protocol.OnTrial},
	{errAwaitingSwitch, protocol.SwitchMissing},
	{ovsdb.ErrStale, protocol.RowsChanged},
	{ovsdb.ErrDisconnected, protocol.Disconnected},
	{messages.ErrRefused, protocol.Impossible},
	{messages.ErrDenied, protocol.Denied},
}

func classify(err error) protocol.Failure {
	for _, known := range failures {
		if errors.Is(err, known.err) {
			return known.failure
		}
	}
	return protocol.Outage
}
