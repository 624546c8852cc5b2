package life

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"ovnlb/messages"
)

// reporting remembers what the daemons and the operator have been told.
type reporting struct {
	// last has no id before the first report.
	last    messages.ProxyState
	wasUp   bool
	entered string
}

// retired reports whether a retiring proxy has stopped, and has reported all its traffic.
func (m *Machine) retired() bool {
	t := &m.traffic
	return m.record.Wanted.Retiring && m.process == nil && !m.kernelHasWork() && !m.holding.holds && len(t.ledger.Seen) == 0 && !t.changed && t.saving == 0
}

func (m *Machine) report() {
	switch m.awaited.(type) {
	case SyncFiles, VerifyFiles: // These take a moment, and a revision must not be reported before they are done.
		return
	default:
	}
	if m.pickingUp() {
		return
	}
	obstacle, fault := m.obstacle(), m.fault()
	state := messages.ProxyState{
		ID: m.config.ProxyID, Up: obstacle == "", Settled: m.settled(), Finished: m.retired(),
		Wanted: m.planning.lacking, Peers: m.answeringPeers(), Problem: obstacle,
		Witnesses: m.reachability.answered, Full: m.fullListeners(), AtLimit: m.atLimit(), Holds: m.holding.holds,
	}
	if m.record.Wanted.Retiring {
		for worker := range m.traffic.ledger.Seen {
			state.Open += m.traffic.ledger.active(worker)
		}
	}
	if serving := m.record.Serving; serving != nil {
		state.Revision, state.Rejected = serving.Proxy.Revision, serving.Rejected
		for _, listener := range serving.Proxy.Listeners {
			if err := m.forwarding.err; err != nil && listener.Forwarded() {
				rejection := messages.Rejection{Object: messages.Object{Kind: messages.KindListener, ID: listener.ID}, Reason: err.Error()}
				state.Rejected = append(slices.Clone(state.Rejected), rejection)
			} else {
				state.Listeners = append(state.Listeners, listener.ID)
			}
		}
	}
	if state.Finished {
		state.Wanted, state.Problem = nil, ""
	} else if fault != nil {
		if state.Problem = fault.Error(); state.Problem != m.reporting.last.Problem {
			m.logError(fault)
		}
	}
	m.enter(m.activity(state, fault))
	m.reportState(state)
}

// pickingUp reports whether it is still unknown if an HAProxy from an earlier run serves. Reporting it down
// meanwhile would take a healthy proxy out of service whenever its agent restarts.
func (m *Machine) pickingUp() bool {
	p := m.process
	if m.reporting.last.ID != "" || m.needsHAProxy() && (p == nil || p.ending()) || m.unboundFront() != "" {
		return false
	}
	cannotProbe := !m.network.open && m.network.err != nil
	undecided := m.reachability.gateways.State() == messages.ProbePending || m.holding.busy
	return p != nil && !p.polled() || (p == nil || p.answering) && !cannotProbe && undecided
}

// activity names the actor's state.
func (m *Machine) activity(state messages.ProxyState, fault error) string {
	switch load := m.loading.current; {
	case state.Finished:
		return "finished"
	case load != nil && load.reload:
		return "reloading"
	case load != nil:
		return "starting"
	case fault != nil:
		return "waiting"
	case m.record.Wanted.Retiring:
		return "retiring"
	case state.Up:
		return "serving"
	}
	return "down"
}

func (m *Machine) enter(state string) {
	if m.reporting.entered != state {
		m.reporting.entered = state
		m.emit(Enter{state})
	}
}

func (m *Machine) reportState(state messages.ProxyState) {
	if r := &m.reporting; !reflect.DeepEqual(state, r.last) {
		r.last, r.wasUp = state, r.wasUp || state.Up
		m.emit(ReportProxy{state})
	}
}

// reportNoProxy says why there is nothing to run yet.
func (m *Machine) reportNoProxy(err error) {
	m.logError(err)
	m.enter("waiting")
	m.reportState(messages.ProxyState{ID: m.config.ProxyID, Problem: err.Error()})
}

// obstacle says why the proxy is not up, and is empty if it is.
func (m *Machine) obstacle() string {
	switch process, port, gateways := m.processObstacle(), m.unboundFront(), m.reachability.gateways.State(); {
	case port != "":
		return "ovn-controller has not bound port " + port
	case process != "":
		return process
	case m.holding.err != nil:
		return "keepalived is not running"
	case gateways == messages.ProbePending:
		return "the front subnet's gateway has not answered yet"
	case gateways != messages.ProbePassing:
		return "the front subnet's gateway does not answer"
	case !m.reporting.wasUp && m.awaitingFirstChecks():
		// Clients would otherwise reach members that the other proxies know to be down.
		return "HAProxy is checking the members"
	}
	return ""
}

func (m *Machine) processObstacle() string {
	switch p := m.process; {
	case !m.needsHAProxy() && m.record.Wanted.Retiring:
		return "it is finishing its associations"
	case !m.needsHAProxy():
	case m.lacksHAProxy():
		return "HAProxy is not running"
	case p.draining:
		return "HAProxy is finishing its connections"
	case !p.answering && (len(m.atLimit()) == 0 || p.silence.seen.Stopped):
		return "HAProxy does not answer"
	}
	return ""
}

func (m *Machine) lacksHAProxy() bool {
	return m.needsHAProxy() && (m.process == nil || m.process.ending() || m.loading.current != nil && !m.loading.current.reload)
}

// fault is what needs an operator, or keeps the proxy from taking its revision.
func (m *Machine) fault() error {
	var unbound error
	if port := m.overduePort(); port != "" {
		unbound = fmt.Errorf("ovn-controller has not bound port %s: check that it runs, and that Neutron calls this host %s",
			port, m.config.Host)
	}
	return cmp.Or(m.files.orderErr, m.planning.err, m.network.err, m.loading.failure.err, m.forwarding.err, m.holding.err, unbound)
}
