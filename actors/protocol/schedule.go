package protocol

import (
	"cmp"
	"slices"
	"time"

	"ovnlb/messages"
)

// maxSyncTries is how often a sync starts before it answers that the load balancer is busy. Health
// and floating IPs may move the rows meanwhile, which is worth another try.
const maxSyncTries = 3

// comparison is when to compare the rows with Octavia, whose database is the final word.
type comparison struct {
	// due is zero while none is needed.
	due time.Time
	// unlisted is set from the sweeper's word until a comparison has acted on it.
	unlisted  bool
	syncs     []sync
	slot      slot
	retry     retryDelay
	panics    int
	postponed Reason

	// keptUntil is set if the last one left something in the rows that Octavia lacks. It is when to look again.
	keptUntil time.Time
	// failingSince is when comparisons began to fail.
	failingSince time.Time

	restoring    restoring
	pendingSince pendingSince
	claim        claim
	run          run
}

// sync is a Sync that waits or runs.
type sync struct {
	ID                    uint64
	DryRun, RemoveOrphans bool
	tries                 int
}

// scheduleCompare asks for a comparison no later than this.
func (m *Machine) scheduleCompare(when time.Time) {
	if c := &m.comparison; c.due.IsZero() || when.Before(c.due) {
		c.due = when
	}
}

// moveCompare replaces whatever was scheduled. The zero time cancels it.
func (m *Machine) moveCompare(when time.Time) {
	m.comparison.due, m.comparison.postponed = when, ""
}

func (m *Machine) askToCompare(e Compare) {
	c := &m.comparison
	c.unlisted, c.restoring.lost = c.unlisted || e.Unlisted, c.restoring.lost || e.Rowless
	if e.Unlisted || c.due.IsZero() && c.run.phase == notRunning {
		m.scheduleCompare(m.now)
	}
}

func (m *Machine) dropSync(id uint64) {
	m.comparison.syncs = slices.DeleteFunc(m.comparison.syncs, func(s sync) bool { return s.ID == id })
}

// advanceComparison starts one only while no request is being applied or reported, because until
// then the rows and Octavia differ for a known reason.
func (m *Machine) advanceComparison() {
	c := &m.comparison
	switch {
	case c.run.phase != notRunning:
	case m.requests.waiting() || len(m.outbox.reports) > 0:
		m.release(&c.slot)
	case len(c.syncs) > 0:
		m.release(&c.slot)
		m.startSync()
	case !c.due.IsZero() && m.due(c.due), c.restoring.behind && m.due(c.retry.until),
		c.due.IsZero() && m.removalsKept() && m.due(c.keptUntil):
		m.startCompare()
	default:
		m.release(&c.slot)
	}
}

func (m *Machine) startSync() {
	c := &m.comparison
	s := c.syncs[0]
	c.syncs = slices.Delete(c.syncs, 0, 1)
	s.tries++
	c.run = run{sync: s, goal: Overhaul, upTo: m.requests.latest}
	if s.RemoveOrphans {
		c.run.orphans = removeAny
	}
	m.read()
}

func (m *Machine) startCompare() {
	c := &m.comparison
	// Its report would expire while it waited for the project's turn, so the turn is taken first.
	if m.hasUnresolvedRemoval() && !m.awaitTurn() {
		m.release(&c.slot)
		return
	}
	if !m.acquire(&c.slot, m.compareSlot()) {
		return
	}
	c.due = time.Time{}
	m.noteKept(m.removalsKept())
	c.run = run{goal: Restore, upTo: m.requests.latest, requests: len(m.requests.unresolved)}
	if slices.ContainsFunc(m.requests.unresolved, func(r request) bool { return r.Verb == messages.Failover }) {
		c.run.goal = Overhaul
	}
	if c.panics >= MaxPanics {
		c.run.goal = Abandon
	}
	if m.flagged || c.unlisted {
		c.run.orphans = removeUnserved
	}
	m.read()
}

// interruptComparison gives way to a request. A repair that has begun is left to end, since its
// guard decides, and its report expires with the request's arrival.
func (m *Machine) interruptComparison() {
	if r := m.comparison.run; r.phase != notRunning && r.phase != repairing {
		m.emit(Cancel{r.task})
		m.postpone(RequestArriving)
	}
}

// endRun returns the comparison that was running.
func (m *Machine) endRun() run {
	c := &m.comparison
	r := c.run
	c.run = run{}
	m.release(&c.slot)
	return r
}

func (m *Machine) retryLimit() time.Duration {
	if m.compareSlot() != CompareSlot {
		return maxUrgentRetry
	}
	return maxRoutineRetry
}

// postpone ends a comparison that cannot conclude anything yet, because an operation is under way.
func (m *Machine) postpone(reason Reason) {
	c := &m.comparison
	switch s := m.endRun().sync; {
	case s.ID == 0:
		m.backOff(&c.retry, min(m.retryLimit(), m.config.PendingGrace/4))
		if reason == Reason(RowsChanged) { // whose health the barrier may have overwritten in Octavia
			m.scheduleCompare(c.retry.until)
		}
		m.scheduleCompare(c.retry.until.Add(m.config.SettleTime / 4))
		c.postponed, c.panics, c.failingSince = reason, 0, time.Time{}
	case s.tries < maxSyncTries:
		c.syncs = slices.Insert(c.syncs, 0, s)
	default:
		m.emit(AnswerSync{ID: s.ID, Busy: true})
	}
}

// failCompare ends a comparison that a service has let down.
func (m *Machine) failCompare(failure Failure) {
	c := &m.comparison
	if s := m.endRun().sync; s.ID != 0 {
		m.emit(AnswerSync{ID: s.ID, Failed: true})
		return
	}
	c.panics, c.failingSince = countPanic(c.panics, failure), cmp.Or(c.failingSince, m.now)
	if (failure == Denied || failure == Impossible) && len(m.requests.unresolved) == 0 {
		// This will last, and nobody is waiting. The sweeper's next visit is soon enough.
		c.retry, c.postponed, c.unlisted, c.failingSince = retryDelay{}, "", false, time.Time{}
		c.restoring.behind = false
		return
	}
	m.backOff(&c.retry, m.retryLimit())
	m.scheduleCompare(c.retry.until)
	c.postponed = Reason(failure)
}

// finishCompare ends a comparison that has reached its conclusion, with the statuses that it owes.
// If it changed or ended anything, one more follows: it may have raced with another daemon.
func (m *Machine) finishCompare(acted bool, repaired Repaired) {
	c := &m.comparison
	ended := m.takeUnresolved()
	r := m.endRun()
	if r.sync.ID == 0 {
		c.retry, c.panics, c.postponed, c.failingSince = retryDelay{}, 0, "", time.Time{}
		c.unlisted = c.unlisted && r.orphans == keepAll
	}
	if !r.sync.DryRun {
		c.restoring = restoring{highest: r.reading.Rows.Generation}
		m.noteKept(r.kept)
	}
	if (acted || len(ended) > 0) && len(m.requests.unresolved) == 0 {
		m.moveCompare(m.now.Add(m.config.SettleTime))
	}
	if r.sync.ID != 0 && r.goal == Abandon {
		m.emit(AnswerSync{ID: r.sync.ID, Failed: true})
		r.sync.ID = 0
	}
	if len(repaired.Statuses) > 0 {
		m.post(report{
			statuses: repaired.Statuses, refresh: m.following.overlapped, requests: ended, ending: EndedRecovered,
			expires: m.now.Add(m.config.repairFreshFor()), upTo: r.upTo, rows: repaired.Rows, sync: r.sync.ID,
		})
		return
	}
	m.forget(ended, EndedRecovered)
	if r.sync.ID != 0 {
		m.emit(AnswerSync{ID: r.sync.ID})
	}
}

// takeUnresolved removes the requests that the running comparison is about.
func (m *Machine) takeUnresolved() []request {
	taken := slices.Clone(m.compareRequests())
	m.requests.unresolved = slices.Delete(m.requests.unresolved, 0, len(taken))
	m.comparison.run.requests = 0
	return taken
}

func (m *Machine) compareRequests() []request {
	return m.requests.unresolved[:m.comparison.run.requests]
}
