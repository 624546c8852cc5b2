// Package term is the actor that begins a term whenever this daemon gains the Northbound lock. Orders to host
// agents carry the term, so that an agent can tell the present lock holder's from those of a deposed one.
package term

import (
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/backoff"
	"ovnlb/ovn"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
	// furthestAhead keeps an agent from using up the terms by claiming to have seen the highest.
	furthestAhead = 100 * 365 * 24 * time.Hour
)

type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	RaiseTerm(above int64) (int64, error)
}

type (
	// Check says that the lock or the stored term may have changed.
	Check struct{}
	// Outranked says that an agent has taken orders in a higher term than this daemon's. Either this daemon is
	// deposed, and then it cannot raise its term, or Northbound has been restored and the clocks differ.
	Outranked struct{ Term int64 }
)

type keeper struct {
	ovn  OVN
	self *supervisor.Ref
	// seen is the highest term that an agent has reported.
	seen int64
	// Each new term wakes every load balancer, so the pause between attempts grows while they keep coming.
	pause time.Duration
	next  time.Time
}

func Producer(databases OVN) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor { return &keeper{ovn: databases, self: self} }
}

func (k *keeper) Receive(message any) {
	switch message := message.(type) {
	case Outranked:
		if message.Term < time.Now().Add(furthestAhead).UnixMilli() {
			k.seen = max(k.seen, message.Term)
		}
		k.check()
	case Check, supervisor.Started, supervisor.Tick:
		k.check()
	}
}

func (k *keeper) check() {
	var own int64
	k.ovn.Read(func(view ovn.View) { own = view.Term() })
	switch {
	case !k.ovn.Status().HoldsNorthLock():
		k.pause, k.next = 0, time.Time{}
		k.self.Rest(nil)
	case own != 0 && own >= k.seen:
	case time.Now().Before(k.next):
		k.self.SetTimer(k.next)
	default:
		k.raise()
	}
}

func (k *keeper) raise() {
	if time.Since(k.next) > longestPause {
		k.pause = 0
	}
	k.self.Enter("committing")
	term, err := k.ovn.RaiseTerm(k.seen)
	k.pause = backoff.Next(k.pause, firstPause, longestPause)
	k.next = time.Now().Add(k.pause)
	if k.self.Rest(err); err != nil {
		k.self.SetTimer(k.next)
		return
	}
	k.self.Did("began term %d", term)
}
