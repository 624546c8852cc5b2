package life

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/host/haproxy/master"
)

// listInterval is the longest that a proxy at rest goes without a question to the master. Clients do not depend
// on the master, and its exit is noticed at once.
const listInterval = 10 * time.Second

// poll is one round of questions to HAProxy. At rest it is a single one, for the current worker's counters.
// Anything unusual makes the round ask the master for its workers, and then each of those.
type poll struct {
	// began is when the last round did, and askedAt when its last question was put.
	began, askedAt time.Time
	// listed is the master's list from listedAt. It counts only once the current worker has answered too.
	listed   master.Processes
	memory   int
	listedAt time.Time
	// next has the questions that the round has yet to put.
	next []Effect
}

// interval is the time between two polls, or two rounds of probes, of which the last has gone well or not.
func (m *Machine) interval(well bool) time.Duration {
	if well && m.since(m.traffic.activeAt) >= idleAfter {
		return idlePoll
	}
	return pollInterval
}

func (m *Machine) beginPoll() {
	p := m.process
	if p == nil || p.doomed || m.loading.current != nil {
		return
	}
	interval, age, lingering := m.interval(p.answering && !p.draining), m.since(p.loadedAt), len(p.detained)+len(p.workers.Old) > 0
	if min(age, m.since(p.updatedAt)) < firstChecks && m.anyUnchecked() || age < 2*firstChecks && lingering {
		interval = quickPoll
	}
	if !m.due(aligned(p.poll.began.Add(interval))) {
		return
	}
	p.poll.began, p.poll.next = m.now, []Effect{ListWorkers{}}
	if p.answering && !p.draining && !lingering && m.since(p.poll.listedAt) < listInterval {
		p.poll.next = []Effect{PollWorker{Worker: p.workers.Current, Servers: m.followsServers()}}
	}
	m.continuePoll()
}

// followsServers is also true of a worker that has yet to say who it is, since it may have removed servers.
func (m *Machine) followsServers() bool {
	return len(m.members.checked) > 0 || m.record.Patch != nil && len(m.record.Patch.Residue.Removed) > 0
}

// readCurrent takes in the statistics of the current worker.
func (m *Machine) readCurrent(worker int, answer Answer) {
	m.count(worker, answer)
	m.readChecks(answer.Stats)
	m.readLimits(answer.Stats)
	m.readRemoved(answer.Stats)
}

func (m *Machine) continuePoll() {
	if p := m.process; p != nil && !p.doomed && len(p.poll.next) > 0 {
		m.await(p.poll.next[0])
		p.poll.next, p.poll.askedAt = p.poll.next[1:], m.now
	}
}

func (m *Machine) workerPolled(answer Answer, err error) {
	switch p := m.process; {
	case answer.Overdue:
		m.pollMissed(p.workers.Current, answer, err)
	case !answer.Stats.Listening: // Someone else may have reloaded HAProxy.
		p.poll.next = []Effect{ListWorkers{}}
	default:
		m.readCurrent(p.workers.Current, answer)
	}
}

func (m *Machine) workersListed(answer Answer, err error) {
	p := m.process
	p.poll.listed, p.poll.memory, p.poll.listedAt = answer.Workers, answer.Memory, m.now
	switch {
	case err != nil:
		m.pollMissed(master.Number, answer, err)
	case answer.Workers.Current != 0:
		worker := answer.Workers.Current
		p.poll.next = []Effect{ReadWorker{
			Worker: worker, Info: worker != p.workers.Current || p.detained[worker], Servers: m.followsServers(),
		}}
	case p.draining || m.record.Wanted.Retiring: // Only earlier workers are left.
		p.draining = true
		m.pollAnswered()
	default:
		m.pollMissed(master.Number, answer, errors.New("it has no worker"))
	}
}

func (m *Machine) workerRead(asked ReadWorker, answer Answer, err error) {
	p := m.process
	switch {
	case asked.Worker != p.poll.listed.Current:
		m.oldWorkerRead(asked.Worker, answer, err)
	case err != nil:
		m.pollMissed(asked.Worker, answer, err)
	default:
		if asked.Worker != p.workers.Current {
			p.unverified = p.workers.Current != 0 && !answer.Info.Stopping
			p.loaded, p.digest, p.draining = answer.Info.Digest, answer.Info.Digest, answer.Info.Stopping
			p.workers = p.poll.listed
			p.digest = m.patch().Digest
		}
		m.readCurrent(asked.Worker, answer)
		m.pollAnswered()
	}
}

// pollAnswered takes in the master's list, and goes on to the earlier workers.
func (m *Machine) pollAnswered() {
	p := m.process
	p.workers, p.answering, p.silence = p.poll.listed, true, silence{}
	present := append(slices.Clone(p.workers.Old), p.workers.Current)
	m.keepWorkers(present...)
	for _, worker := range slices.Sorted(maps.Keys(p.detained)) {
		// The current worker is still detained if a reload has failed.
		if !slices.Contains(present, worker) || worker == p.workers.Current && !p.draining {
			m.release(worker)
		}
	}
	m.boundOldWorkers(p.poll.memory)
	for _, worker := range m.oldWorkersToRead() {
		p.poll.next = append(p.poll.next, ReadWorker{Worker: worker, Info: p.detained[worker]})
	}
}

func (m *Machine) pollMissed(number int, answer Answer, err error) {
	p := m.process
	if p.exit != nil {
		return
	}
	if p.answering, p.silence = false, m.missed(p.silence, number, answer, err); p.silence.frozen() {
		m.emit(Count{Froze})
		m.logError(fmt.Errorf("HAProxy is frozen, and is replaced: %w", err))
		p.doomed = true
	}
}

// missed adds a question that a process has not answered to its silence.
func (m *Machine) missed(before silence, number int, answer Answer, err error) silence {
	activity, asked := answer.Activity, m.process.poll.askedAt
	// A worker is at rest while a starved master has yet to pass the question on.
	activity.Runnable = activity.Runnable || errors.Is(err, master.ErrBusy) && !activity.Blocked
	if overdue := m.now.Add(-master.Patience); asked.Before(overdue) { // Until then the answer was on its way.
		asked = overdue
	}
	if before.process != number { // The processor time of one says nothing about the other's.
		before.process, before.seen.Ran = number, activity.Ran
	}
	return before.add(asked, m.now, activity)
}

// oldWorkerRead ends the round at the first worker that is silent, so that they cannot hold up the next for long.
func (m *Machine) oldWorkerRead(worker int, answer Answer, err error) {
	p := m.process
	if err == nil {
		delete(p.oldSilence, worker)
		m.count(worker, answer)
	} else if answer.Overdue { // Any other error means that it has just exited.
		p.poll.next, p.oldSilence[worker] = nil, m.missed(p.oldSilence[worker], worker, answer, err)
		if p.oldSilence[worker].frozen() {
			delete(p.oldSilence, worker)
			m.log("an earlier worker is frozen, and is killed")
			m.emit(KillWorker{worker})
		}
	}
}

// count adds a worker's counters to the ledger, and lets a detained worker go if those are its last. They are if it had
// stopped listening before it was asked for them, and has no connection.
func (m *Machine) count(worker int, answer Answer) {
	t := &m.traffic
	changed := t.ledger.add(worker, answer.Stats.Listeners)
	if t.changed = t.changed || changed; changed || t.ledger.active(worker) > 0 {
		t.activeAt = m.now
	}
	if m.process.detained[worker] && answer.Info.Stopping && t.ledger.active(worker) == 0 {
		m.saveTraffic()
		m.release(worker)
	}
}

func (m *Machine) release(worker int) {
	delete(m.process.detained, worker)
	m.emit(ReleaseWorker{worker})
}
