// Package housekeeping holds the actors that look after what no single load balancer owns: the lock
// keeper, and on the holder of the Northbound lock the sweeper, the auditor, the janitor, the
// centraliser and maintenance. No other actor waits for their answer, so they may block.
package housekeeping

import (
	"context"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/ovn"
)

// OVN is the cache of both databases.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Refresh() error
}

// schedule runs work at intervals, for as long as this daemon holds the Northbound lock.
type schedule struct {
	self *supervisor.Ref
	ovn  OVN
	next time.Time
}

// runIfDue sets the timer first, so that a crash does not end the schedule. Gaining the lock is a message.
func (s *schedule) runIfDue(interval time.Duration, activity string, work func(context.Context) error) {
	if !s.ovn.Status().HoldsNorthLock() {
		return
	}
	due := !time.Now().Before(s.next)
	if due {
		s.next = time.Now().Add(interval)
	}
	s.self.SetTimer(s.next)
	if due {
		run(s.self, activity, work)
	}
}

// runWithin brings the next run forward.
func (s *schedule) runWithin(delay time.Duration) {
	if soon := time.Now().Add(delay); soon.Before(s.next) {
		s.next = soon
		s.self.SetTimer(soon)
	}
}

func run(self *supervisor.Ref, activity string, work func(context.Context) error) {
	self.Enter(activity)
	if err := work(self.Context()); self.Context().Err() == nil {
		self.Rest(err)
	}
}
