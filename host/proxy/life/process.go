package life

import (
	"errors"
	"fmt"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
)

// process is what is known about a running HAProxy.
type process struct {
	workers master.Processes
	// digest is that of the current worker's configuration, or empty if that is not known.
	digest string
	// loaded is the digest that it had before any update.
	loaded string
	// unrecorded means that the record was lost, and with it the knowledge of any update.
	unrecorded bool
	// tuning has the commands that the last poll has found to be due.
	tuning []haproxy.Command
	// removedInUse means that a removed member may still have a connection.
	removedInUse      bool
	removedQuietSince map[haproxy.ServerKey]time.Time
	// unverified means that the current worker is new, and that its files have not been checked since it read them.
	unverified bool
	// draining means that the current worker has been told to stop.
	draining bool
	// detained has the workers that are kept from exiting until their last counts are in.
	detained map[int]bool
	// answering is false from the first poll that fails, and before the first that succeeds.
	answering bool
	silence   silence
	// oldSilence is that of each earlier worker.
	oldSilence          map[int]silence
	oldTurn             int
	poll                poll
	loadedAt, updatedAt time.Time
	// exit is set once the master has ended.
	exit *Exited
	// doomed means that it is to be killed, and killAt is when that is tried again after a failure.
	doomed bool
	killAt time.Time
}

func newProcess() *process { return &process{detained: map[int]bool{}, oldSilence: map[int]silence{}} }

func (p *process) polled() bool { return p.answering || p.silence.polls > 0 }

func (p *process) ending() bool { return p.doomed || p.exit != nil }

// settled reports whether no connection is still served by an earlier configuration.
func (m *Machine) settled() bool {
	return m.process == nil || m.process.answering && len(m.process.workers.Old) == 0 && !m.process.removedInUse
}

func (m *Machine) exited(e Exited) {
	if m.process != nil {
		m.process.exit = &e
	}
}

// advanceKill also follows an exit, since Kill is what lets go of the process and its workers.
func (m *Machine) advanceKill() {
	p := m.process
	if p == nil || !p.ending() {
		return
	}
	if l := m.loading.current; l != nil {
		err := errors.New("it is being replaced")
		if p.exit != nil {
			err = errors.New(haproxy.Alert(l.output + p.exit.Output))
		}
		m.loadFailed(err)
	}
	if !p.doomed && !p.draining {
		m.emit(Count{Died})
		m.logError(fmt.Errorf("HAProxy has exited: %s", haproxy.Alert(p.exit.Output)))
	}
	if p.doomed, p.answering = true, false; m.due(p.killAt) {
		m.await(Kill{})
	}
}

func (m *Machine) killed(err error) {
	if m.logError(err); err != nil {
		m.process.killAt = m.now.Add(retryDelay)
		return
	}
	m.process, m.files.syncAt, m.loading.postponedUntil = nil, time.Time{}, time.Time{}
}

// needsHAProxy goes by what is served, since a change that needs HAProxy takes nothing away until it is made.
func (m *Machine) needsHAProxy() bool {
	return m.record.Serving == nil || m.record.Serving.Proxy.NeedsHAProxy()
}

// advanceRetirement lets HAProxy finish its connections.
func (m *Machine) advanceRetirement() {
	switch p := m.process; {
	case p == nil || p.doomed || m.loading.current != nil:
	case !m.needsHAProxy() && !m.record.Wanted.NeedsHAProxy() && m.settled():
		m.log("ended HAProxy, which has nothing left to serve")
		p.doomed = true
		m.advanceKill()
	case !m.record.Wanted.Retiring:
	case m.due(m.record.RetiringSince.Add(m.record.Wanted.Grace())):
		m.log("cut off the connections that outlasted the grace period")
		p.doomed = true
		m.advanceKill()
	case p.answering && !p.draining:
		p.draining, p.loadedAt = true, m.now
		m.await(Drain{Worker: p.workers.Current})
	}
}

func (m *Machine) drainSignalled(result Signalled, err error) {
	if result.Detained {
		m.process.detained[m.process.workers.Current] = true
	}
	m.logError(err)
	m.process.poll = poll{}
	m.log("told HAProxy to finish its connections")
}
