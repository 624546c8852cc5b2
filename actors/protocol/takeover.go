package protocol

import (
	"slices"
	"time"

	"ovnlb/messages"
)

// pendingSince dates the operation that Octavia is waiting for.
type pendingSince struct {
	// These three identify the operation.
	pending   string
	stamps    string
	takeovers int
	// began is the earliest that is known of it, and seen is when this daemon first saw it.
	began, seen time.Time
}

// notePending takes Octavia's timestamp only to start the clock, since every status renews it.
func (m *Machine) notePending(r Reading) {
	p := &m.comparison.pendingSince
	if !p.seen.IsZero() && p.pending == r.Octavia.Pending && p.stamps == r.Rows.Stamps && p.takeovers == r.Rows.Takeovers {
		return
	}
	*p = pendingSince{}
	if !r.Octavia.Locked {
		return
	}
	*p = pendingSince{r.Octavia.Pending, r.Rows.Stamps, r.Rows.Takeovers, m.now, m.now}
	if changed := r.Octavia.ChangedAt; !changed.IsZero() && changed.Add(time.Second).Before(m.now) {
		p.began = changed.Add(time.Second)
	}
}

// decision says what to do about an operation that Octavia has pending.
type decision int

const (
	proceed decision = iota
	wait
	waitAfterReconnect
	// discard is wait, and means too that Octavia has moved on from the unresolved requests.
	discard
)

// takeover decides whether what is pending is this daemon's to finish. If two daemons finished it,
// the second status would release whatever operation had begun after the first.
//
// An outage of OVN also stalls the daemon that accepted the operation. After reconnecting, that one
// is given time to finish: none if the operation is certainly ours, settle_time if it probably is,
// and three times that otherwise.
func (m *Machine) takeover(r Reading) decision {
	since, settleTime := m.comparison.pendingSince, m.config.SettleTime
	connected, match := m.now.Sub(r.Rows.ConnectedSince), m.match(r)
	abandoned := m.now.Sub(since.began) >= m.config.PendingGrace
	switch {
	case !r.Octavia.Locked: // the load balancer is locked first, and released last
		return proceed
	case (match != messages.NoMatch || abandoned) && m.mayBeTakenOver(r):
		return wait
	case match == messages.ExactMatch:
		return proceed
	case match == messages.LikelyMatch && min(connected, m.now.Sub(since.seen)) >= settleTime:
		return proceed
	case abandoned && connected >= min(3*settleTime, m.config.FreshFor()):
		return proceed
	case match == messages.NoMatch && m.comparison.run.requests > 0:
		return discard
	case abandoned:
		return waitAfterReconnect
	}
	return wait
}

// mayBeTakenOver reports whether the last takeover that the rows count could be of this operation,
// with a status that has not expired yet. It cannot be while a request of ours is fresh.
func (m *Machine) mayBeTakenOver(r Reading) bool {
	life := m.config.repairFreshFor()
	fresh := slices.ContainsFunc(m.compareRequests(), func(own request) bool { return !m.now.After(m.deadline(own)) })
	return r.Rows.Takeovers > 0 && !fresh && m.now.Sub(m.comparison.pendingSince.seen) <= life+min(life, m.config.SettleTime)
}

// match says how surely one of the unresolved requests is what is pending.
func (m *Machine) match(r Reading) (best messages.Match) {
	for i, own := range m.compareRequests() {
		match := r.Octavia.Matches[i]
		switch {
		case match == messages.ExactMatch && (own.Verb == messages.Create || own.Verb == messages.Delete):
			// An object is created and deleted only once.
		case own.Sequence < m.comparison.run.upTo, own.maybeDelivered && own.stamps != "" && own.stamps != r.Rows.Stamps:
			match = messages.NoMatch // Octavia has admitted a later operation, here or elsewhere
		case r.Octavia.Assumed && time.UnixMilli(r.Rows.Generation).After(m.deadline(own)):
			match = messages.NoMatch // the rows were written after this request could have been applied
		case own.maybeDelivered:
			match = min(match, messages.LikelyMatch) // one update looks just like the next
		}
		best = max(best, match)
	}
	return best
}

// claim is this daemon's last takeover, which the rows count.
type claim struct {
	pending   string
	takeovers int
	at        time.Time
	// refused means that Octavia has certainly not taken the status that followed.
	refused bool
}

// claimed spares a write at every attempt while Octavia keeps refusing the status. The claim is renewed
// well before another daemon would find the operation abandoned.
func (m *Machine) claimed(r Reading) bool {
	c := m.comparison.claim
	return c.refused && c.pending == r.Octavia.Pending && c.takeovers == r.Rows.Takeovers && m.now.Sub(c.at) < m.config.FreshFor()/2
}

func (m *Machine) noteClaim(r Reading) {
	c := &m.comparison.claim
	switch {
	case m.claimed(r):
		c.refused = false
	case r.Octavia.Locked:
		*c = claim{pending: r.Octavia.Pending, takeovers: r.Rows.Takeovers + 1, at: m.now}
	default:
		*c = claim{}
	}
}
