package life

import "time"

// A check verifies a member's certificate, but no name in it. A request also verifies the name that its client has
// asked for. So a member with a certificate for another name passes its checks, and fails every request.

const (
	handshakesFail = "passes its checks, but requests fail in the TLS handshake: its certificate may lack the name that clients ask for"
	// A member is shown as failing after failedInARow such requests, until it answers one or failureMemory has passed.
	failedInARow  = 3
	failureMemory = time.Minute
)

// handshakes has a member's counters as they were last read, and how many requests have failed since one was answered.
type handshakes struct {
	unconnected, answers, failed uint64
	failedAt                     time.Time
	read                         bool
}

func (h handshakes) add(now time.Time, unconnected, answers uint64, passing bool) handshakes {
	switch {
	case !h.read || !passing || answers != h.answers:
		h.failed = 0
	case unconnected > h.unconnected:
		h.failed, h.failedAt = h.failed+unconnected-h.unconnected, now
	case now.Sub(h.failedAt) >= failureMemory:
		h.failed = 0
	}
	h.unconnected, h.answers, h.read = unconnected, answers, true
	return h
}

func (h handshakes) failing() bool { return h.failed >= failedInARow }
