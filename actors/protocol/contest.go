package protocol

import (
	"time"

	"ovnlb/backoff"
)

const (
	// A write that has to be repeated within this time, or three times settle_time, counts as undone.
	undoneWithin = 10 * time.Second
	// A write that keeps being undone is withheld for a time that doubles between these two.
	firstPause   = time.Minute
	longestPause = time.Hour
)

// contest brings daemons to rest that derive different rows from the same facts, because their
// versions differ. Each sees its own write undone, and soon stops repeating it. Any other
// write, such as that of a member's failure, is a new one and goes ahead.
type contest struct {
	// fingerprint is that of the last write that nobody asked for.
	fingerprint uint64
	last        time.Time
	writes      int
	// until is not zero while the write is withheld.
	until time.Time
	pause time.Duration
}

func (m *Machine) undone(fingerprint uint64) bool {
	c := m.contest
	return fingerprint != 0 && fingerprint == c.fingerprint && m.now.Sub(c.last) < max(undoneWithin, 3*m.config.SettleTime)
}

func (m *Machine) wrote(fingerprint uint64) {
	c := &m.contest
	switch {
	case m.undone(fingerprint):
		c.writes++
	case fingerprint == c.fingerprint && c.pause > 0: // the one attempt after a pause
	default:
		*c = contest{fingerprint: fingerprint, writes: 1}
	}
	c.last = m.now
}

// mayWrite gives the holder of the Northbound lock one more try than the others, so that its rows stay.
func (m *Machine) mayWrite(fingerprint uint64) bool {
	c, tries := &m.contest, 2
	if m.following.locks.North {
		tries++
	}
	if c.until.IsZero() && m.undone(fingerprint) && c.writes >= tries {
		c.pause = backoff.Next(c.pause, firstPause, longestPause)
		c.until = m.now.Add(c.pause)
		m.emit(Withhold{c.until})
	}
	return c.until.IsZero() || fingerprint != c.fingerprint
}

// advanceContest tries again after a pause, since the other daemon may have been upgraded meanwhile.
func (m *Machine) advanceContest() {
	if c := &m.contest; !c.until.IsZero() && m.due(c.until) {
		c.until, c.last, m.following.changed = time.Time{}, time.Time{}, true
	}
}
