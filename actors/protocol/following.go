package protocol

import "time"

// requestHeadStart is how long changed facts wait for a request that is being applied. A request
// usually ends sooner, and writes them too. One that waits for Neutron must not hold up health, so
// after this time the two run side by side, and the guard keeps them from undoing each other.
const requestHeadStart = 100 * time.Millisecond

// following keeps the rows in line with health, topology and floating IPs.
type following struct {
	changed bool
	// differs means that a plan has found something to write.
	differs bool
	task    Task
	writing bool
	// overlapped means that it wrote while a request or a repair was under way, whose operating
	// statuses may therefore be out of date.
	overlapped bool
	slot       slot
	retry      retryDelay
	panics     int
	failure    Failure

	// The rest is as last seen.
	seen    bool
	locks   Locks
	failing uint64
	// othersHealth is when another daemon last changed which members have failed.
	othersHealth time.Time
}

func (m *Machine) factsChanged() {
	m.following.changed = true
	if m.comparison.postponed == Reason(Disconnected) { // a connection that returns changes every fact
		m.scheduleCompare(m.now)
	}
}

func (m *Machine) advanceFollowing() {
	f := &m.following
	if f.task != 0 || !f.changed && !f.differs {
		return
	}
	if !m.due(f.retry.until) || m.requests.task != 0 && !m.due(m.requests.started.Add(requestHeadStart)) {
		m.release(&f.slot)
		return
	}
	if !f.differs {
		f.task, f.changed = m.newTask(), false
		m.emit(PlanFollow{f.task})
	} else if m.acquire(&f.slot, FollowSlot) {
		f.task, f.changed, f.differs, f.writing, f.overlapped = m.newTask(), false, false, true, true
		m.emit(Follow{f.task})
	}
}

func (m *Machine) followed(result Result) {
	f := &m.following
	wrote := f.writing
	f.task, f.writing = 0, false
	m.release(&f.slot)
	if failure, failed := result.(Failure); failed {
		m.followFailed(failure)
		return
	}
	found := result.(Followed)
	m.noteLocks(found)
	m.noteGeneration(found)
	m.noteSuperseded(found.Rows)
	if wrote {
		m.wrote(found.Fingerprint)
	}
	f.differs = found.Write && m.mayWrite(found.Fingerprint)
	if !f.differs {
		f.retry, f.panics, f.failure = retryDelay{}, 0, ""
	}
	if found.Suspect {
		m.scheduleCompare(m.now.Add(m.config.SettleTime))
	}
	m.probing.missing = found.ProbePortsMissing
	if !found.ProbePortsMissing {
		m.probing.retry = retryDelay{}
	}
}

// handoverSweeps is for how many sweep intervals another daemon's health report may be missing.
const handoverSweeps = 10

// noteLocks has recent health compared when the Southbound lock comes. The last holder may have lost
// it just because it could not report what it had written, and the rows would never show that.
func (m *Machine) noteLocks(found Followed) {
	f := &m.following
	if f.seen && !f.locks.South && found.Failing != f.failing {
		f.othersHealth = m.now
	}
	if found.Locks.South && m.now.Sub(f.othersHealth) < handoverSweeps*m.config.SweepInterval {
		f.othersHealth = time.Time{}
		m.scheduleCompare(m.now)
	}
	if found.Locks != f.locks {
		m.contest = contest{}
	}
	f.seen, f.locks, f.failing = true, found.Locks, found.Failing
}

func (m *Machine) followFailed(failure Failure) {
	f := &m.following
	f.panics = countPanic(f.panics, failure)
	if f.panics >= MaxPanics || failure == Disconnected { // the next change, or the connection's return, tries again
		f.retry, f.panics, f.failure = retryDelay{}, 0, ""
		return
	}
	f.changed, f.failure = true, failure
	m.backOff(&f.retry, maxUrgentRetry)
}

// probing replaces probe ports that have gone. It runs beside everything else, so that an outage of
// Neutron cannot hold up health. The new port is a changed fact.
type probing struct {
	missing bool
	task    Task
	retry   retryDelay
}

func (m *Machine) advanceProbing() {
	p := &m.probing
	if p.missing && p.task == 0 && m.due(p.retry.until) {
		p.task = m.newTask()
		m.emit(EnsureProbePorts{p.task})
	}
}

func (m *Machine) probePortsAsked() {
	m.probing.task = 0
	m.backOff(&m.probing.retry, maxRoutineRetry)
}
