package protocol

import "ovnlb/messages"

// Octavia may need many minutes for the statuses of L7 policies and rules, so the reporter sends a long
// report in parts. The load balancer's provisioning status is in the last, and until then Octavia admits no
// other operation. Each part is sent only while the report has not expired.

func (m *Machine) deliveredPart(rest messages.Statuses) {
	o := &m.outbox
	o.sending = false
	if !rest.EndsOperation() {
		m.acknowledged(m.takeReport())
		m.postRemainingHealth(rest)
		return
	}
	r := &o.reports[0]
	r.statuses, r.refresh, r.refusals = rest, true, 0
	o.retry, o.failure = retryDelay{}, ""
	m.release(&o.slot)
	m.renewIfDue(r)
}

// postRemainingHealth queues it behind any report that a user waits for. A comparison starts only
// with an empty outbox, so if a user waits for one, the rest is left for a comparison to find.
func (m *Machine) postRemainingHealth(rest messages.Statuses) {
	if len(m.requests.unresolved)+len(m.comparison.syncs) > 0 {
		m.scheduleCompare(m.now)
		return
	}
	m.post(report{statuses: rest, refresh: true})
}

// renewIfDue extends a report's life by taking its operation over again. It is called only after Octavia
// has taken a part, so a daemon that makes no progress soon leaves the operation to the others.
func (m *Machine) renewIfDue(r *report) {
	life := m.config.repairFreshFor()
	if r.expires.Sub(m.now) > life/2 || !r.rows.Exist || r.superseded || m.requests.latest > r.upTo {
		return
	}
	r.expires, m.outbox.renewal = m.now.Add(life), m.newTask()
	m.emit(Renew{m.outbox.renewal, r.rows})
}

func (m *Machine) renewed(result Result) {
	m.outbox.renewal = 0
	if _, failed := result.(Failure); !failed {
		m.outbox.reports[0].rows.Takeovers++
		return
	}
	list := m.takeReport().requests
	for i := range list { // Another daemon may have finished them.
		list[i].maybeDelivered = true
	}
	m.markUnresolved(list...)
}
