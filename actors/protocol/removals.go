package protocol

import "time"

// Once this many load balancers have lost something unasked within this time, something is amiss,
// such as a restore of Octavia's database. Nothing more is removed until an operator runs a sync.
const (
	MaxRemovals   = 20
	RemovalWindow = time.Hour
)

// Removals is the record of unasked removals that all daemons share.
type Removals struct {
	// Last says when each load balancer last lost something.
	Last map[string]time.Time
	// Held means that the limit has been reached, and no sync has followed.
	Held bool
}

// Admit returns the record after a load balancer has lost something, and whether it may.
func (r Removals) Admit(loadBalancerID string, now time.Time) (_ Removals, admitted bool) {
	if r.Held {
		return r, false
	}
	next := Removals{Last: map[string]time.Time{loadBalancerID: now}}
	for id, when := range r.Last {
		if id != loadBalancerID && now.Sub(when) < RemovalWindow {
			next.Last[id] = when
		}
	}
	next.Held = len(next.Last) >= MaxRemovals
	return next, true
}
