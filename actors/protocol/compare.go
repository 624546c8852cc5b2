package protocol

import "time"

// A comparison reads the rows and then Octavia. Before it acts it passes the barrier and reads
// Octavia again, because the rows may be ahead through a request that Octavia has yet to commit.
//
//	reading ─▶ planning ─▶ atBarrier ─▶ reading ─▶ planning ─▶ repairing
//	   └───────────────────────▲   (with unresolved requests)
type phase string

const (
	notRunning phase = ""
	reading    phase = "reading"
	planning   phase = "planning"
	atBarrier  phase = "at the barrier"
	repairing  phase = "repairing"
)

// run is the comparison that is under way.
type run struct {
	phase phase
	task  Task
	// sync has no ID unless an operator asked.
	sync    sync
	goal    Goal
	orphans orphanPolicy
	// requests is how many of the first unresolved requests it is to end.
	requests int
	// upTo is the last request that was accepted before it began.
	upTo uint64

	pastBarrier bool
	// overtaken means that health has been written and reported since it began.
	overtaken bool
	// kept means that the rows keep something that Octavia lacks.
	kept bool
	// confirming means that its only write takes the marks off unconfirmed objects.
	confirming  bool
	fingerprint uint64
	reading     Reading
}

func (m *Machine) enter(p phase) Task {
	r := &m.comparison.run
	r.phase, r.task = p, m.newTask()
	return r.task
}

func (m *Machine) read() {
	r := &m.comparison.run
	effect := Read{Task: m.enter(reading), Again: r.pastBarrier, Sync: r.sync.ID, Assume: m.assumption()}
	for _, own := range m.compareRequests() {
		effect.Requests = append(effect.Requests, own.Sequence)
	}
	m.emit(effect)
}

// assumption lets a daemon finish its own requests without Octavia's API, once it has tried for
// long enough. The age of a request does not count, since others may have used the API all along.
func (m *Machine) assumption() Assumption {
	switch since := m.comparison.failingSince; {
	case m.comparison.run.requests == 0:
		return AssumeNever
	case !since.IsZero() && m.now.Sub(since) > 2*m.config.PendingGrace:
		return AssumeIfFailed
	}
	return AssumeIfDenied
}

func (m *Machine) passBarrier() {
	if m.comparison.run.overtaken { // the barrier would write the operating status from before
		m.postpone(Reason(RowsChanged))
		return
	}
	m.emit(Barrier{m.enter(atBarrier), BarrierStatus(m.self(), m.comparison.run.reading.Octavia.Operating)})
}

func (m *Machine) plan() {
	r := &m.comparison.run
	effect := Plan{Task: m.enter(planning), Goal: r.goal, DryRun: r.sync.DryRun, Keep: m.keeps(), Claimed: m.claimed(r.reading)}
	if r.reading.Octavia.Gone {
		effect.Goal = RemoveOrphan
	}
	m.emit(effect)
}

func (m *Machine) compared(result Result) {
	switch result := result.(type) {
	case Failure:
		m.compareFailed(result)
	case Reading:
		m.consider(result)
	case Planned:
		m.planned(result)
	case Repaired:
		if m.comparison.run.confirming {
			m.finishCompare(false, Repaired{})
			return
		}
		m.wrote(m.comparison.run.fingerprint)
		m.noteClaim(m.comparison.run.reading)
		m.finishCompare(true, result)
	default:
		m.comparison.run.pastBarrier = true
		m.read()
	}
}

func (m *Machine) compareFailed(failure Failure) {
	r := &m.comparison.run
	acting := r.phase == planning || r.phase == repairing
	switch {
	case failure == RowsChanged || failure == Inconsistent:
		m.postpone(Reason(failure))
	case failure == Impossible && acting && r.goal != Abandon && !r.reading.Octavia.Gone:
		r.goal = Abandon
		m.plan()
	case failure == OtherProvider:
		m.forget(m.takeUnresolved(), EndedRecovered)
		m.failCompare(Impossible)
	default:
		m.failCompare(failure)
	}
}

func (m *Machine) consider(now Reading) {
	r := &m.comparison.run
	first := r.reading.Octavia
	r.reading = now
	// Before the barrier, an unresolved request's own transaction may be open, and nothing pending yet.
	comparable := r.pastBarrier && (r.requests == 0 || first.Pending != "")
	// No such transaction makes a load balancer vanish, and a removal must not rest on one reading.
	vanished := r.pastBarrier && now.Octavia.Gone && !first.Gone
	if vanished || comparable && (first.Gone != now.Octavia.Gone || first.Pending != now.Octavia.Pending) {
		m.postpone(OctaviaChanged)
		return
	}
	m.notePending(now)
	switch {
	case !r.pastBarrier && r.requests > 0:
		m.passBarrier()
	case now.Octavia.Gone && m.mayBeUncommitted(now.Rows):
		m.postpone(CreateUncommitted)
	case now.Octavia.Gone:
		m.plan()
	default:
		m.considerTakeover(now)
	}
}

func (m *Machine) considerTakeover(now Reading) {
	switch m.takeover(now) {
	case proceed:
		m.plan()
	case discard:
		m.forget(m.takeUnresolved(), EndedRecovered)
		m.postpone(OperationUnderWay)
	case wait:
		m.postpone(OperationUnderWay)
	case waitAfterReconnect:
		m.postpone(JustReconnected)
	}
}

func (m *Machine) planned(plan Planned) {
	r := &m.comparison.run
	spared := r.reading.Octavia.Gone && !r.orphans.removes(r.reading.Rows, plan)
	r.fingerprint, r.kept = 0, plan.Loses && (spared || !r.reading.Octavia.Gone && m.keeps())
	if r.goal == Restore && r.reading.Octavia.Pending == "" {
		r.fingerprint = plan.Fingerprint
	}
	switch {
	case !plan.Changes && plan.Confirms && !r.sync.DryRun: // Octavia has all that the rows do, so no barrier is needed.
		r.confirming = true
		m.emit(Repair{m.enter(repairing)})
	case !plan.Changes || r.sync.DryRun || spared || !m.mayWrite(r.fingerprint):
		m.finishCompare(false, Repaired{})
	case !r.pastBarrier:
		m.passBarrier()
	default:
		m.following.overlapped = m.following.writing
		m.emit(Repair{m.enter(repairing)})
	}
}

func (m *Machine) age(rows Rows) time.Duration { return m.now.Sub(rows.Created) }
