package protocol

import (
	"slices"
	"time"

	"ovnlb/messages"
)

// request is an accepted operation, until Octavia has taken its status.
type request struct {
	Request
	// maybeDelivered is set if Octavia may have taken its status, and so have begun other operations.
	maybeDelivered bool
	// stamps is how it left the rows, if this process applied it.
	stamps string
}

type requests struct {
	// arriving counts the requests on their way into the journal.
	arriving int
	// latest is the sequence number of the last one accepted.
	latest uint64
	// queue holds the requests to apply, in order.
	queue []request
	// unresolved requests are of unknown fate. Only a comparison with Octavia can end them.
	unresolved []request

	// The rest is about the head of the queue.
	task Task
	// confirmed means that Octavia has been asked about what it removes.
	confirmed bool
	slot      slot
	started   time.Time
	retry     retryDelay
	panics    int
	failure   Failure
}

// waiting reports whether a request is about to be applied.
func (r requests) waiting() bool { return r.arriving > 0 || len(r.queue) > 0 }

func (m *Machine) accept(r Request) {
	m.requests.arriving = max(0, m.requests.arriving-1)
	m.flagged, m.requests.latest = true, max(m.requests.latest, r.Sequence)
	if r.Verb == messages.Failover { // which is nothing but a comparison
		m.markUnresolved(request{Request: r})
	} else {
		m.requests.queue = append(m.requests.queue, request{Request: r})
	}
}

// resume does not apply old requests again, because another daemon may have overtaken them.
func (m *Machine) resume(old []Request) {
	m.flagged = true
	for _, r := range old {
		m.requests.latest = max(m.requests.latest, r.Sequence)
		m.requests.unresolved = append(m.requests.unresolved, request{Request: r, maybeDelivered: true})
	}
	m.scheduleCompare(m.now)
}

func (m *Machine) markUnresolved(list ...request) {
	m.requests.unresolved = append(m.requests.unresolved, list...)
	m.scheduleCompare(m.now)
}

func (m *Machine) deadline(r request) time.Time { return r.Accepted.Add(m.config.FreshFor()) }

func (m *Machine) advanceRequests() {
	r := &m.requests
	if r.task != 0 || m.following.writing || m.comparison.run.phase == repairing {
		return
	}
	for len(r.queue) > 0 && m.now.After(m.deadline(r.queue[0])) {
		m.markUnresolved(m.dequeue())
	}
	if len(r.queue) == 0 || !m.due(r.retry.until) {
		return
	}
	// Octavia may yet roll the request back, and what is removed, above all a VIP port, does not come back.
	head, giveUp := r.queue[0], r.panics >= MaxPanics
	if head.Removes && !r.confirmed && !giveUp {
		if m.acquire(&r.slot, ConfirmSlot) {
			r.task = m.newTask()
			m.emit(Confirm{r.task, head.Sequence})
		}
		return
	}
	r.task, r.started = m.newTask(), m.now
	m.following.overlapped = false
	m.emit(Apply{Task: r.task, Sequence: head.Sequence, Deadline: m.deadline(head), GiveUp: giveUp})
}

func (m *Machine) dequeue() request {
	r := &m.requests
	head := r.queue[0]
	r.queue, r.retry, r.panics, r.failure = slices.Delete(r.queue, 0, 1), retryDelay{}, 0, ""
	r.confirmed = false
	m.release(&r.slot)
	return head
}

func (m *Machine) applied(result Result) {
	r := &m.requests
	r.task, r.started = 0, time.Time{}
	m.release(&r.slot)
	switch result := result.(type) {
	case Applied:
		m.postApplied(result)
	case Failure:
		if result == Obsolete {
			m.markUnresolved(m.dequeue())
			return
		}
		r.failure, r.panics = result, countPanic(r.panics, result)
		if result == Disconnected {
			m.backOff(&r.retry, maxDisconnectedRetry)
		} else {
			m.backOff(&r.retry, maxUrgentRetry)
		}
	default:
		r.confirmed, r.failure = true, ""
	}
}

// countPanic counts only those in a row.
func countPanic(count int, failure Failure) int {
	if failure == Panicked {
		return count + 1
	}
	return 0
}

func (m *Machine) postApplied(applied Applied) {
	pastBarrier := m.requests.confirmed
	r := m.dequeue()
	r.stamps = applied.Stamps
	ending := EndedDone
	if applied.Rejected {
		ending = EndedFailed
	}
	m.post(report{
		statuses: applied.Statuses, refresh: m.following.overlapped, requests: []request{r}, ending: ending,
		barrier: needsBarrier(r.Request) && !pastBarrier, expires: m.deadline(r), upTo: r.Sequence, rows: applied.Rows,
	})
}

// needsBarrier reports whether a status that beat Octavia's commit could do harm without an error.
// In an update, Octavia marks a pool, member or monitor pending only after the driver has returned,
// and skips the write to a listener that still looks ACTIVE. In a deletion, Octavia 19 has not locked
// the listener's row, no release locks the children's, and each frees the quota before it waits for
// a lock. In any other request, the status's first record waits for a row lock or is refused.
func needsBarrier(r Request) bool {
	return r.Verb == messages.ReplaceMembers || r.Verb == messages.Delete ||
		r.Verb == messages.Update && r.Kind != messages.KindLoadBalancer
}

func (m *Machine) forget(list []request, ending Ending) {
	for _, r := range list {
		m.emit(Forget{r.Sequence, ending})
	}
}
