// Package life decides everything in the life of one proxy on its host: when to wire it, when to plan, start, reload
// or replace its HAProxy, and what to report. It is a pure state machine: events come in with the time, effects go
// out, and the proxy's actor carries them out.
package life

import (
	"fmt"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

const (
	// pollInterval is how often a proxy at rest is polled, and quickPoll how often one that is about to change.
	pollInterval = time.Second
	quickPoll    = 100 * time.Millisecond
	// idlePoll takes the place of pollInterval once a proxy has had no client for idleAfter. Most of a host's proxies
	// are like that, and polls are nearly all that they cost. It delays only the first sign of a failure.
	idlePoll  = 2 * time.Second
	idleAfter = 30 * time.Second
	// retryDelay follows work that has failed.
	retryDelay = 2 * time.Second
	// auditInterval is how often files, devices and routes are checked when nothing has changed.
	auditInterval = 30 * time.Second
)

// Config is what a machine knows about its proxy and its host from the start.
type Config struct {
	ProxyID, Host string
	Limits        haproxy.Limits
	// Problem says why the host cannot run proxies, or is nil.
	Problem error
}

// Record is what the next run of the agent needs in order to go on without a daemon.
type Record struct {
	// Wanted is the last specification, without its secrets.
	Wanted *messages.Proxy `json:"wanted,omitzero"`
	// Serving is the last plan that HAProxy has run, and Next one that it has yet to take.
	Serving *haproxy.Plan `json:"serving,omitzero"`
	Next    *haproxy.Plan `json:"next,omitzero"`
	// Patch is nil until the runtime API has changed a worker.
	Patch *Patch `json:"patch,omitzero"`
	// Namespace is the inode of the one that HAProxy was started in, or zero if that is not known.
	Namespace uint64 `json:"namespace,omitzero"`
	// RetiringSince is when the order to retire came.
	RetiringSince time.Time `json:"retiring_since,omitzero"`
}

// Machine is the state of one proxy. Only Step changes it.
type Machine struct {
	config Config
	order  Ordered
	// awaited is the exclusive effect whose result has not come yet, or nil.
	awaited Effect
	// lastProbe numbers the probes, so that the result of one that no longer matters can be told from a newer one.
	lastProbe int
	timer     time.Time
	slot      slot

	proxy

	// These have a value only during a Step.
	now, alarm time.Time
	effects    []Effect
}

// proxy is the part of the state that a removal wipes out.
type proxy struct {
	record       Record
	files        files
	network      network
	planning     planning
	process      *process // It is nil while no HAProxy runs.
	loading      loading
	members      members
	reachability reachability
	traffic      traffic
	reporting    reporting
	strain       strain
	forwarding   forwarding
	holding      holding
	// crowded is by listener.
	crowded map[string]crowding
	removal removal
}

func New(config Config) *Machine { return &Machine{config: config} }

// Step takes one event, and returns what must be done, in order.
func (m *Machine) Step(now time.Time, event Event) []Effect {
	m.now = now
	m.take(event)
	m.advance()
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
	case Tick:
		m.timer = time.Time{}
	case Ordered:
		m.order, m.files.orderTaken, m.files.retryAt, m.network.dueAt = e, false, time.Time{}, time.Time{}
	case Receipted:
		m.receipted(e.Receipt)
	case Exited:
		m.exited(e)
	case Granted:
		m.slot.granted = m.slot.requested
	case Wired:
		m.wired(e)
	case Planned:
		m.planned(e)
	case TrafficSaved:
		m.trafficSaved(e)
	case Measured:
		m.measured(e.Usage)
	case MemberProbed:
		m.memberProbed(e)
	case Forwarded:
		m.forwarded(e)
	case Held:
		m.held(e)
	case ReachabilityProbed:
		m.reachabilityProbed(e)
	case LatencyMeasured:
		m.latencyMeasured(e)
	case Finished:
		m.finished(e)
	}
}

// finished passes the result of the exclusive effect to the part that has asked for it.
func (m *Machine) finished(e Finished) {
	awaited := m.awaited
	m.awaited = nil
	switch effect := awaited.(type) {
	case Open:
		m.opened(e.Result.(Opened), e.Err)
	case SyncFiles:
		m.filesSynced(effect, e.Result.(FilesSynced), e.Err)
	case VerifyFiles:
		m.filesVerified(e.Err)
	case ListWorkers:
		m.workersListed(e.Result.(Answer), e.Err)
	case ReadWorker:
		m.workerRead(effect, e.Result.(Answer), e.Err)
	case PollWorker:
		m.workerPolled(e.Result.(Answer), e.Err)
	case Update:
		m.updated(e.Err)
	case Start:
		m.started(e.Err)
	case Reload:
		m.reloadSignalled(e.Result.(Signalled), e.Err)
	case PollLoad:
		m.loadPolled(e.Result.(LoadPolled), e.Err)
	case Drain:
		m.drainSignalled(e.Result.(Signalled), e.Err)
	case Kill:
		m.killed(e.Err)
	case Shutdown:
		m.shutDown(e.Err)
	case Remove:
		m.removed(e.Err)
	default:
		m.logError(e.Err)
	}
}

// advance lets each part start whatever it now can.
func (m *Machine) advance() {
	if m.slot.used && m.loading.current == nil || m.slot.requested && m.order.Remove {
		m.releaseSlot()
	}
	switch {
	case m.order.Remove:
		m.advanceRemoval()
	case !m.files.open:
		m.inTurn(m.advanceOpening)
	case m.record.Wanted == nil: // A damaged record leaves HAProxy as it is, until a daemon sends the proxy.
		m.inTurn(m.advanceFiles)
	default:
		m.inTurn(m.advanceKill, m.advanceVerification, m.advanceFiles, m.advanceLoad, m.advanceMembers,
			m.advanceTuning, m.continuePoll, m.advanceWiring, m.advanceRetirement, m.advanceChange, m.releaseUnusedSlot, m.beginPoll)
		m.advanceMeasuring()
		m.advanceForwarding()
		m.advanceHolding()
		m.advanceProbes()
		m.advanceReachability()
		m.advanceTraffic()
		m.report()
	}
}

// inTurn stops at the first part that begins an exclusive effect, so the most urgent must come first.
func (m *Machine) inTurn(parts ...func()) {
	for _, part := range parts {
		if m.awaited == nil {
			part()
		}
	}
}

func (m *Machine) emit(effect Effect) { m.effects = append(m.effects, effect) }

// await emits an exclusive effect. No other begins before its Finished event.
func (m *Machine) await(effect Effect) {
	m.awaited = effect
	m.emit(effect)
}

func (m *Machine) log(format string, arguments ...any) {
	m.emit(Log{fmt.Sprintf(format, arguments...)})
}

func (m *Machine) logError(err error) {
	if err != nil {
		m.emit(LogError{err})
	}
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

func (m *Machine) since(then time.Time) time.Duration { return m.now.Sub(then) }

// aligned rounds a time to a tenth of a second. All of a host's proxies then share ten wake-ups a second, and
// waking the agent costs more than a poll does. Time.Round would lose the monotonic clock.
func aligned(t time.Time) time.Time {
	return t.Add(quickPoll/2 - (time.Duration(t.Nanosecond())+quickPoll/2)%quickPoll)
}
