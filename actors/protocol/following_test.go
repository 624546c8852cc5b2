package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func (s *story) notice(found Followed) {
	s.t.Helper()
	s.send(FactsChanged{})
	finish[PlanFollow](s, found)
}

func (s *story) storeHealth() {
	s.send(StatusesStored{Objects: []messages.Object{member}, Flagged: true})
}

func TestHealth(t *testing.T) {
	s := transcribe(t)
	s.say("A change is written, and then reported as the rows have it at that moment.")
	s.notice(Followed{Write: true})
	s.storeHealth()
	finish[Follow](s, Followed{})

	s.say("Changes that come while a report is under way share the next.")
	s.storeHealth()
	s.send(StatusesStored{Objects: []messages.Object{self}})
	s.send(StatusesStored{})
	s.send(Delivered{Acknowledged})

	s.say("Health may safely be sent twice.")
	s.send(Delivered{Unknown})
	s.tick()
	s.send(Delivered{Acknowledged})
	s.showStatus()
}

func TestHealthBesideASlowRequest(t *testing.T) {
	s := transcribe(t)
	s.say("Health waits for a request only briefly.")
	s.accept(messages.Create, messages.KindMember)
	s.send(FactsChanged{})
	s.tick()
	finish[PlanFollow](s, Followed{Write: true})
	finish[Follow](s, Followed{})

	s.say("The request's operating statuses may then be old, so they are read again.")
	finish[Apply](s, Applied{Statuses: released})
}

func TestUsersStatusLeavesTheQueueOfHealthReports(t *testing.T) {
	s := newStory(t)
	s.full = []Slot{ReportSlot}
	s.storeHealth()
	assert.True(t, s.m.Status().ReportQueueing)

	s.accept(messages.Failover, messages.KindLoadBalancer)

	assert.Equal(t, []Release{{ReportSlot}}, emitted[Release](s))
	assert.Len(t, emitted[Deliver](s), 1)
	s.send(Delivered{Acknowledged})
	s.readTwice(pending(epoch, messages.ExactMatch))
	assert.Equal(t, Overhaul, emitted[Plan](s)[0].Goal)
}

func TestFollowingThatFails(t *testing.T) {
	for failure, wantTries := range map[Failure]int{Disconnected: 1, Panicked: MaxPanics, Outage: 20} {
		s, tries := newStory(t), 0
		for s.send(FactsChanged{}); len(emitted[PlanFollow](s)) > 0 && tries < 20; tries++ {
			finish[PlanFollow](s, failure)
			s.wait(maxUrgentRetry)
		}
		assert.Equal(t, wantTries, tries, failure)
	}
}

func TestProbePorts(t *testing.T) {
	s := transcribe(t)
	s.say("Neutron is asked until the port shows up among the facts.")
	s.notice(Followed{ProbePortsMissing: true})
	finish[EnsureProbePorts](s, Outage)
	s.showStatus()
	s.tick()
	finish[EnsureProbePorts](s, Done{})
	s.notice(Followed{})
	s.wait(time.Minute)
}

func TestSouthboundLockBringsAComparisonOnlyAfterAnothersHealth(t *testing.T) {
	for name, c := range map[string]struct {
		failing  uint64
		ago      time.Duration
		compares bool
	}{
		"no change":     {0, 0, false},
		"recent change": {1, time.Minute, true},
		"old change":    {1, time.Hour, false},
	} {
		s := newStory(t)
		s.notice(Followed{})
		s.notice(Followed{Failing: c.failing})
		s.wait(c.ago)

		s.notice(Followed{Failing: c.failing, Locks: Locks{South: true}})

		assert.Equal(t, c.compares, len(emitted[Read](s)) > 0, name)
	}
}

// repeatedWrites counts how often a machine makes the same write, if it is undone each time.
func (s *story) repeatedWrites(locks Locks) (writes int) {
	found := Followed{Write: true, Fingerprint: 7, Locks: locks}
	for s.notice(found); len(emitted[Follow](s)) > 0; s.notice(found) {
		writes++
		finish[Follow](s, Followed{Fingerprint: 7, Locks: locks})
	}
	return writes
}

func TestHolderOfTheNorthboundLockHasTheLastWord(t *testing.T) {
	assert.Equal(t, 2, newStory(t).repeatedWrites(Locks{}))
	assert.Equal(t, 3, newStory(t).repeatedWrites(Locks{North: true}))
}

func TestWriteThatIsUndone(t *testing.T) {
	s := transcribe(t)
	s.say("The third time, it is withheld.")
	s.repeatedWrites(Locks{})
	s.showStatus()

	s.say("One attempt follows each pause, and the next pause is twice as long.")
	s.tick()
	finish[PlanFollow](s, Followed{Write: true, Fingerprint: 7})
	finish[Follow](s, Followed{Fingerprint: 7})
	s.notice(Followed{Write: true, Fingerprint: 7})

	s.say("Any other write goes ahead.")
	s.notice(Followed{Write: true, Fingerprint: 8})
}
