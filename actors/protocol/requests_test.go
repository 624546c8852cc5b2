package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestRequest(t *testing.T) {
	s := transcribe(t)
	s.say("A creation is applied and reported at once.")
	s.accept(messages.Create, messages.KindMember)
	finish[Apply](s, Applied{Statuses: released})
	s.send(Delivered{Acknowledged})

	s.say("The status of an update waits behind the barrier.")
	s.accept(messages.Update, messages.KindMember)
	finish[Apply](s, Applied{Statuses: released})
	s.send(Delivered{Acknowledged})
	s.send(Delivered{Acknowledged})

	s.say("After a quiet spell, one comparison makes sure that Octavia rolled nothing back.")
	s.tick()
	finish[Read](s, quiet)
	finish[Plan](s, Planned{})
	s.send(Unflagged{})
	s.showStatus()
}

func TestDeletion(t *testing.T) {
	s := transcribe(t)
	s.say("A deletion that Octavia has rolled back removes nothing.")
	s.accept(messages.Delete, messages.KindLoadBalancer)
	finish[Confirm](s, Obsolete)
	s.readTwice(Reading{quiet.Rows, OctaviaView{Matches: []messages.Match{messages.NoMatch}}})
	finish[Plan](s, Planned{})

	s.say("One that Octavia has committed needs no second barrier, and no comparison afterwards.")
	s.accept(messages.Delete, messages.KindLoadBalancer)
	finish[Confirm](s, Done{})
	finish[Apply](s, Applied{Statuses: messages.Statuses{self: {Provisioning: messages.Deleted}}})
	s.send(Delivered{Acknowledged})
	s.showStatus()
}

func TestOutage(t *testing.T) {
	s := transcribe(t)
	s.say("A request is tried again, less and less often.")
	s.accept(messages.Create, messages.KindMember)
	finish[Apply](s, Outage)
	s.tick()
	finish[Apply](s, Disconnected)
	s.showStatus()
	s.tick()

	s.say("After half of pending_grace, only a comparison may end it.")
	s.wait(defaults.FreshFor())
	finish[Apply](s, Disconnected)
	finish[Read](s, Disconnected)
	s.showStatus()

	s.say("The connection's return ends the wait.")
	s.send(FactsChanged{})
	finish[PlanFollow](s, Followed{})
	s.readTwice(pending(epoch, messages.ExactMatch))
	finish[Plan](s, Planned{Changes: true})
	finish[Repair](s, Repaired{Statuses: released})
	s.send(Delivered{Acknowledged})
}

func TestRequestThatKeepsCrashingIsGivenUp(t *testing.T) {
	s := newStory(t)
	s.accept(messages.Create, messages.KindMember)
	for range MaxPanics {
		assert.False(t, emitted[Apply](s)[0].GiveUp)
		finish[Apply](s, Panicked)
		s.tick()
	}
	assert.True(t, emitted[Apply](s)[0].GiveUp)

	finish[Apply](s, Applied{Statuses: released, Rejected: true})
	s.send(Delivered{Acknowledged})

	assert.Equal(t, []Forget{{1, EndedFailed}}, emitted[Forget](s))
}

func TestRequestThatIsNotAcceptedHoldsNothingUp(t *testing.T) {
	s := newStory(t)
	s.send(Accepting{})
	s.send(Compare{})
	assert.Empty(t, emitted[Read](s))

	s.send(NotAccepted{})

	assert.Len(t, emitted[Read](s), 1)
}

func TestWhichStatusesNeedTheBarrier(t *testing.T) {
	for _, c := range []struct {
		verb  messages.Verb
		kind  messages.Kind
		needs bool
	}{
		{messages.Create, messages.KindLoadBalancer, false},
		{messages.Create, messages.KindMember, false},
		{messages.Update, messages.KindLoadBalancer, false},
		{messages.Update, messages.KindListener, true},
		{messages.Update, messages.KindMember, true},
		{messages.ReplaceMembers, messages.KindPool, true},
		{messages.Delete, messages.KindListener, true},
		{messages.Delete, messages.KindLoadBalancer, true},
	} {
		assert.Equal(t, c.needs, needsBarrier(Request{Verb: c.verb, Kind: c.kind}), "%s %s", c.verb, c.kind)
	}
}

func TestWhatFollowsEachOutcomeOfAStatus(t *testing.T) {
	for outcome, want := range map[Outcome]struct {
		forgotten, compared bool
		resent              messages.Statuses
	}{
		Acknowledged: {forgotten: true},
		NotSent:      {resent: released},
		Refused:      {resent: messages.Statuses{self: {Operating: messages.Offline}}}, // the barrier first
		Unknown:      {compared: true},                                                 // a second could release a later operation
	} {
		t.Run(string(outcome), func(t *testing.T) {
			s := newStory(t)
			s.accept(messages.Create, messages.KindMember)
			finish[Apply](s, Applied{Statuses: released})

			s.send(Delivered{outcome})

			assert.Equal(t, want.forgotten, len(emitted[Forget](s)) > 0)
			assert.Equal(t, want.compared, len(emitted[Read](s)) > 0)
			var resent messages.Statuses
			if s.wait(time.Second); len(emitted[Deliver](s)) > 0 {
				resent = emitted[Deliver](s)[0].Statuses
			}
			assert.Equal(t, want.resent, resent)
		})
	}
}

func TestExpiry(t *testing.T) {
	s := transcribe(t)
	s.say("A status that could not be sent is dropped when Octavia admits a later request.")
	s.accept(messages.Create, messages.KindMember)
	finish[Apply](s, Applied{Statuses: released})
	s.send(Delivered{NotSent})
	s.showStatus()
	s.accept(messages.Create, messages.KindMember)
	finish[Apply](s, Applied{Statuses: released})

	s.say("It is also dropped once another daemon could soon take over.")
	s.wait(defaults.FreshFor() + time.Second)
	s.send(Delivered{NotSent})
}

func TestAWaitingStatusIsDroppedOnceTheRowsShowThatAnotherDaemonWentOn(t *testing.T) {
	left := Rows{Exist: true, Generation: 5, Takeovers: 1}
	senders := map[string]func(*story){
		"a request": func(s *story) {
			s.accept(messages.Update, messages.KindLoadBalancer)
			finish[Apply](s, Applied{Statuses: released, Rows: left})
		},
		"a takeover": func(s *story) {
			s.send(Resumed{[]Request{s.request(messages.Create, messages.KindPool)}})
			s.readTwice(pending(epoch, messages.ExactMatch))
			finish[Plan](s, Planned{Changes: true})
			finish[Repair](s, Repaired{released, left})
		},
	}
	for name, c := range map[string]struct {
		found  Rows
		resent bool
	}{
		"nothing new":     {left, true},
		"an earlier look": {Rows{Exist: true, Generation: 4}, true},
		"a takeover":      {Rows{Exist: true, Generation: 5, Takeovers: 2}, false},
		"a later request": {Rows{Exist: true, Generation: 6, Takeovers: 1}, false},
		"a deletion":      {Rows{}, false},
	} {
		for sender, send := range senders {
			t.Run(sender+", then "+name, func(t *testing.T) {
				s := newStory(t)
				send(s)
				s.send(Delivered{NotSent})

				s.send(FactsChanged{})
				finish[PlanFollow](s, Followed{Rows: c.found})

				assert.Equal(t, !c.resent, len(emitted[Read](s)) > 0, "a comparison must end the request instead")
				s.wait(time.Second)
				assert.Equal(t, c.resent, len(emitted[Deliver](s)) > 0)
			})
		}
	}
}

func TestAnUpdateThatWasTakenOverIsNotMistakenForTheNext(t *testing.T) {
	s := newStory(t)
	s.accept(messages.Update, messages.KindLoadBalancer)
	finish[Apply](s, Applied{Statuses: released, Stamps: "ours", Rows: Rows{Exist: true}})
	s.send(Delivered{NotSent})
	s.send(FactsChanged{})
	finish[PlanFollow](s, Followed{Rows: Rows{Exist: true, Takeovers: 1}})

	next := pending(epoch, messages.ExactMatch)
	next.Rows.Stamps, next.Rows.Takeovers = "theirs", 1
	s.readTwice(next)

	assert.Empty(t, emitted[Plan](s))
	assert.Len(t, emitted[Forget](s), 1)
}

func TestRefusals(t *testing.T) {
	s := transcribe(t)
	refuse := func() {
		for i := range maxRefusals {
			if i > 0 {
				s.tick()
				s.send(Delivered{Acknowledged})
			}
			s.send(Delivered{Refused})
		}
	}
	s.say("After three refusals, a comparison takes the operation over.")
	s.accept(messages.Create, messages.KindListener)
	finish[Apply](s, Applied{Statuses: released})
	refuse()
	s.tick()
	reading := pending(epoch, messages.ExactMatch)
	s.readTwice(reading)
	finish[Plan](s, Planned{Changes: true})
	finish[Repair](s, Repaired{Statuses: released})
	refuse()
	s.showStatus()

	s.say("The next one finds its own claim in the rows, and writes no other.")
	s.tick()
	reading.Rows.Takeovers++
	s.readTwice(reading)
	finish[Plan](s, Planned{Changes: true})
	finish[Repair](s, Repaired{Statuses: released})
	s.send(Delivered{Acknowledged})
}
