package protocol

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
)

const (
	// maxRefusals is how often Octavia may refuse a report before a comparison looks into why.
	maxRefusals = 3
	// maxRefusedRetry bounds the pause between comparisons whose reports are all refused.
	maxRefusedRetry = 10 * time.Minute
)

// report is one message for Octavia's status socket.
type report struct {
	statuses messages.Statuses
	// refresh is set if the rows may have newer operating statuses.
	refresh bool
	// requests end, with this ending, when Octavia has taken the report.
	requests []request
	ending   Ending
	// barrier makes the report wait until the API's transaction has ended.
	barrier bool
	// expires is set if there are provisioning statuses. Octavia writes them blindly, so a late
	// or repeated one could unlock a later operation, or revive a deleted load balancer.
	expires time.Time
	// upTo is the last request that it takes into account. Once Octavia has admitted a later one, it
	// is no longer waiting for this report, which has then expired too.
	upTo uint64
	// rows describes what the reported work committed. The report is superseded, and so expires, once
	// later rows show that another daemon has taken the operation over or carried out a later one.
	rows       Rows
	superseded bool
	// sync, if not zero, is answered when the report has left the outbox.
	sync     uint64
	refusals int
}

func (r report) healthOnly() bool { return r.expires.IsZero() }

// outbox holds reports in the order in which Octavia must get them.
type outbox struct {
	reports []report
	refused retryDelay
	// The rest is about the first.
	sending bool
	renewal Task
	slot    slot
	retry   retryDelay
	failure Outcome
}

func (m *Machine) postHealth(objects []messages.Object) {
	if len(objects) == 0 {
		return
	}
	m.comparison.run.overtaken = m.comparison.run.phase != notRunning
	statuses := make(messages.Statuses, len(objects))
	for _, object := range objects {
		statuses[object] = messages.Status{}
	}
	m.post(report{statuses: statuses, refresh: true})
}

// post queues a report, which absorbs a waiting one of health alone.
func (m *Machine) post(r report) {
	o := &m.outbox
	if last := len(o.reports) - 1; last >= 0 && o.reports[last].healthOnly() && (last > 0 || !o.sending) {
		merged := maps.Clone(o.reports[last].statuses)
		maps.Copy(merged, r.statuses)
		r.statuses, r.refresh, o.reports = merged, true, o.reports[:last]
	}
	o.reports = append(o.reports, r)
}

func (m *Machine) expired(r report) bool {
	return !r.healthOnly() && (m.now.After(r.expires) || m.requests.latest > r.upTo || r.superseded)
}

// noteSuperseded learns from the rows what a report that is waiting has missed on other hosts.
func (m *Machine) noteSuperseded(now Rows) {
	for i := range m.outbox.reports {
		r := &m.outbox.reports[i]
		if !r.rows.Exist {
			continue
		}
		// A renewal raises the count too. If another daemon has raised it instead, the renewal fails.
		takenOver := now.Takeovers > r.rows.Takeovers && (i > 0 || m.outbox.renewal == 0)
		r.superseded = r.superseded || takenOver || !now.Exist || now.Generation > r.rows.Generation
		for j := range r.requests { // The daemon that took over sends the same status.
			r.requests[j].maybeDelivered = r.requests[j].maybeDelivered || takenOver
		}
	}
}

func (m *Machine) advanceOutbox() {
	o := &m.outbox
	if o.sending || o.renewal != 0 {
		return
	}
	for len(o.reports) > 0 && m.expired(o.reports[0]) {
		m.markUnresolved(m.takeReport().requests...)
	}
	if len(o.reports) == 0 || !m.due(o.retry.until) || o.reports[0].deletes() && !m.awaitTurn() || !m.acquire(&o.slot, m.reportSlot()) {
		return
	}
	o.sending = true
	if r := o.reports[0]; r.barrier {
		m.emit(Deliver{Statuses: BarrierStatus(m.self(), r.statuses[m.self()].Operating), Barrier: true})
	} else {
		m.emit(Deliver{Statuses: r.statuses, Refresh: r.refresh})
	}
}

// reportSlot is the urgent one if a user waits for a report, or for the comparison that follows them.
func (m *Machine) reportSlot() Slot {
	if len(m.requests.unresolved)+len(m.comparison.syncs) > 0 ||
		slices.ContainsFunc(m.outbox.reports, func(r report) bool { return !r.healthOnly() }) {
		return UrgentReportSlot
	}
	return ReportSlot
}

// BarrierStatus is a status for the load balancer alone. It waits for the row lock that a request to
// Octavia's API holds until it has committed or rolled back.
func BarrierStatus(loadBalancer messages.Object, operating messages.Operating) messages.Statuses {
	return messages.Statuses{loadBalancer: {Operating: cmp.Or(operating, messages.Offline)}}
}

// takeReport removes the first report.
func (m *Machine) takeReport() report {
	o := &m.outbox
	r := o.reports[0]
	o.reports, o.retry, o.failure = slices.Delete(o.reports, 0, 1), retryDelay{}, ""
	m.release(&o.slot)
	if r.sync != 0 {
		m.emit(AnswerSync{ID: r.sync})
	}
	return r
}

func (m *Machine) delivered(outcome Outcome) {
	o := &m.outbox
	o.sending = false
	switch r := &o.reports[0]; {
	case r.barrier && outcome == Acknowledged:
		r.barrier = false
	case outcome == Acknowledged:
		m.acknowledged(m.takeReport())
	case r.barrier || outcome == NotSent || outcome == Unknown && r.healthOnly():
		m.sendAgain(outcome)
	case outcome == Refused && r.refusals+1 < maxRefusals:
		// A new listener is refused until the API has committed.
		r.refusals, r.barrier = r.refusals+1, !r.healthOnly()
		m.sendAgain(outcome)
	case outcome == Refused:
		m.markUnresolved(m.takeReport().requests...)
		m.backOff(&o.refused, maxRefusedRetry)
		m.moveCompare(o.refused.until)
		m.comparison.postponed, m.comparison.claim.refused = StatusRefused, true
	default:
		list := m.takeReport().requests
		for i := range list {
			list[i].maybeDelivered = true
		}
		m.markUnresolved(list...)
	}
}

func (m *Machine) sendAgain(outcome Outcome) {
	o := &m.outbox
	o.reports[0].refresh, o.failure = true, outcome
	m.release(&o.slot)
	m.backOff(&o.retry, maxUrgentRetry)
}

func (m *Machine) acknowledged(r report) {
	m.forget(r.requests, r.ending)
	if !r.healthOnly() {
		m.outbox.refused, m.comparison.claim = retryDelay{}, claim{}
	}
	switch {
	case r.healthOnly() || len(m.requests.unresolved) > 0:
	case r.statuses[m.self()].Provisioning == messages.Deleted:
		m.moveCompare(time.Time{})
	default:
		// Octavia may still roll back what it has just been told is done. Each request of a
		// burst puts the comparison off.
		m.moveCompare(m.now.Add(m.config.SettleTime))
	}
}
