// Package protocol decides, for one load balancer, when to apply a request, follow a change, send a
// status, compare with Octavia and take an operation over. It is a pure state machine: events come
// in with the time, effects go out, and the balancer actor carries them out.
package protocol

import (
	"time"

	"ovnlb/backoff"
	"ovnlb/messages"
)

const (
	// MaxPanics is how often one piece of work may crash before it is given up.
	MaxPanics = 5

	firstRetry = 40 * time.Millisecond
	// Retries slow down to these intervals: one where a user is waiting, one where nobody is.
	maxUrgentRetry  = 3 * time.Second
	maxRoutineRetry = time.Minute
	// An attempt without a connection to OVN troubles no service, so a request looks more often for its return.
	maxDisconnectedRetry = 320 * time.Millisecond
)

type Config struct {
	LoadBalancerID string
	// PendingGrace is how long an operation is left to the daemon that accepted it.
	PendingGrace time.Duration
	// SettleTime is the quiet that precedes a comparison with Octavia.
	SettleTime    time.Duration
	SweepInterval time.Duration
	// Jitter, from 0 to 0.5, shortens every retry by that share, so that balancers do not retry in step.
	Jitter float64
}

// FreshFor is how long a request or a status may be acted on without asking Octavia. It ends well
// before another daemon could take the operation over.
func (c Config) FreshFor() time.Duration { return c.PendingGrace / 2 }

// repairFreshFor is the same for the statuses of a repair, which others have to wait out.
func (c Config) repairFreshFor() time.Duration { return c.PendingGrace / 8 }

// Machine is the state of the protocol. Only Step changes it.
type Machine struct {
	config Config

	requests   requests
	following  following
	probing    probing
	outbox     outbox
	comparison comparison
	contest    contest
	turn       turn

	// flagged means that the journal makes a restarted daemon compare this load balancer with Octavia.
	flagged  bool
	lastTask Task
	timer    time.Time

	// These have a value only during a Step.
	now     time.Time
	alarm   time.Time
	effects []Effect
}

func New(config Config) *Machine { return &Machine{config: config} }

// Step takes one event, and returns what must be done, in order.
func (m *Machine) Step(now time.Time, event Event) []Effect {
	m.now = now
	m.take(event)

	// Each part starts whatever it now can. The most urgent comes first.
	m.advanceRequests()
	m.advanceContest()
	m.advanceFollowing()
	m.advanceProbing()
	m.advanceOutbox()
	m.advanceComparison()
	m.advanceTurn()
	if !m.alarm.IsZero() && (m.timer.IsZero() || m.alarm.Before(m.timer)) {
		m.timer = m.alarm
		m.emit(SetTimer{m.timer})
	}

	effects := m.effects
	m.now, m.alarm, m.effects = time.Time{}, time.Time{}, nil
	return effects
}

func (m *Machine) take(event Event) {
	switch e := event.(type) {
	case Accepting:
		m.requests.arriving++
		m.interruptComparison()
	case NotAccepted:
		m.requests.arriving = max(0, m.requests.arriving-1)
	case Accepted:
		m.accept(e.Request)
	case Resumed:
		m.resume(e.Requests)
	case FactsChanged:
		m.factsChanged()
	case Compare:
		m.askToCompare(e)
	case Sync:
		m.comparison.syncs = append(m.comparison.syncs, sync{ID: e.ID, DryRun: e.DryRun, RemoveOrphans: e.RemoveOrphans})
	case SyncAbandoned:
		m.dropSync(e.ID)
	case Granted:
		for _, s := range []*slot{&m.requests.slot, &m.following.slot, &m.outbox.slot, &m.comparison.slot, &m.turn.slot} {
			s.granted = s.granted || s.kind == e.Slot
		}
	case Tick:
		m.timer = time.Time{}
	case Unflagged:
		m.flagged = false
	case StatusesStored:
		m.flagged = m.flagged || e.Flagged
		m.postHealth(e.Objects)
	case Delivered:
		m.delivered(e.Outcome)
	case DeliveredPart:
		m.deliveredPart(e.Rest)
	case Finished:
		m.finished(e)
	}
}

// finished ignores the result of a task that has been cancelled.
func (m *Machine) finished(e Finished) {
	switch e.Task {
	case m.requests.task:
		m.applied(e.Result)
	case m.following.task:
		m.followed(e.Result)
	case m.probing.task:
		m.probePortsAsked()
	case m.outbox.renewal:
		m.renewed(e.Result)
	case m.comparison.run.task:
		m.compared(e.Result)
	}
}

func (m *Machine) emit(effect Effect) { m.effects = append(m.effects, effect) }

func (m *Machine) newTask() Task {
	m.lastTask++
	return m.lastTask
}

// due reports whether a time has come, and otherwise makes sure of a Tick by then.
func (m *Machine) due(when time.Time) bool {
	if !m.now.Before(when) {
		return true
	}
	if m.alarm.IsZero() || when.Before(m.alarm) {
		m.alarm = when
	}
	return false
}

// retryDelay is the growing delay between the attempts at one piece of work.
type retryDelay struct {
	delay time.Duration
	until time.Time
}

func (m *Machine) backOff(b *retryDelay, limit time.Duration) {
	b.delay = backoff.Next(b.delay, firstRetry, limit)
	b.until = m.now.Add(b.delay - time.Duration(m.config.Jitter*float64(b.delay)))
}

// slot is a place in one of the daemon's limiters, held or waited for.
type slot struct {
	kind    Slot
	granted bool
}

func (s slot) queueing() bool { return s.kind != NoSlot && !s.granted }

// acquire reports whether the slot is held. While it is only waited for, a change of urgency moves
// it to the other limiter, so that a user's work never queues behind background work.
func (m *Machine) acquire(s *slot, kind Slot) bool {
	if !s.granted && s.kind != kind {
		m.release(s)
		s.kind = kind
		m.emit(Acquire{kind})
	}
	return s.granted
}

func (m *Machine) release(s *slot) {
	if s.kind != NoSlot {
		m.emit(Release{s.kind})
	}
	*s = slot{}
}

func (m *Machine) self() messages.Object {
	return messages.Object{Kind: messages.KindLoadBalancer, ID: m.config.LoadBalancerID}
}
