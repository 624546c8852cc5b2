package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestTakeover(t *testing.T) {
	s := transcribe(t)
	s.say("Another daemon's operation is left alone for pending_grace.")
	s.send(Compare{})
	finish[Read](s, pending(epoch))
	s.showStatus()
	s.wait(defaults.PendingGrace)

	s.say("Of two daemons that then take it over, the guard stops one.")
	s.compareUpToRepair(pending(epoch), Planned{})
	finish[Repair](s, RowsChanged)

	s.say("That one sees the other's claim, and the grace begins again.")
	s.tick()
	claimed := pending(s.now)
	claimed.Rows.Takeovers = 1
	finish[Read](s, claimed)
}

func TestRestart(t *testing.T) {
	s := transcribe(t)
	s.say("A request from the journal is never applied again. Octavia says what is left to do.")
	s.send(Resumed{[]Request{s.request(messages.Create, messages.KindMember)}})
	s.readTwice(pending(epoch, messages.ExactMatch))
	finish[Plan](s, Planned{Changes: true})
	finish[Repair](s, Repaired{Statuses: released})
	s.send(Delivered{Acknowledged})
}

func TestRequestInterruptsAComparison(t *testing.T) {
	s := transcribe(t)
	s.send(Compare{})
	s.accept(messages.Create, messages.KindMember)
	s.say("The cancelled reading is ignored.")
	finish[Read](s, quiet)
}

func TestRulesOfTakeover(t *testing.T) {
	const no, likely, exact = messages.NoMatch, messages.LikelyMatch, messages.ExactMatch
	settleTime, grace := defaults.SettleTime, defaults.PendingGrace
	own := func(verb messages.Verb, change func(*request)) []request {
		r := request{Request: Request{Sequence: 2, Accepted: epoch, Verb: verb}}
		change(&r)
		return []request{r}
	}
	as := func(*request) {}
	delivered := func(r *request) { r.maybeDelivered = true }
	overtaken := func(r *request) { r.Sequence = 1 }
	for name, c := range map[string]struct {
		own               []request
		match             messages.Match
		waited, connected time.Duration
		rows              Rows
		assumed           bool
		want              decision
	}{
		"another's, within the grace":      {waited: grace - 1, connected: grace, want: wait},
		"another's, after the grace":       {waited: grace, connected: grace, want: proceed},
		"another's, just reconnected":      {waited: grace, connected: 3*settleTime - 1, want: waitAfterReconnect},
		"certainly ours":                   {own: own(messages.Update, as), match: exact, want: proceed},
		"probably ours, at once":           {own: own(messages.Update, as), match: likely, connected: grace, want: wait},
		"probably ours, after settle_time": {own: own(messages.Update, as), match: likely, waited: settleTime, connected: settleTime, want: proceed},
		"not ours after all":               {own: own(messages.Update, as), match: no, want: discard},
		"an update that may be done":       {own: own(messages.Update, delivered), match: exact, want: wait},
		"a creation that may be done":      {own: own(messages.Create, delivered), match: exact, want: proceed},
		"ours came before a later":         {own: own(messages.Update, overtaken), match: exact, want: discard},
		"ours, but perhaps taken over": {
			own: own(messages.Create, func(r *request) { r.Accepted = epoch.Add(-grace) }), match: exact,
			rows: Rows{Takeovers: 1}, want: wait,
		},
		"ours, and too fresh for that": {
			own: own(messages.Create, as), match: exact, rows: Rows{Takeovers: 1}, want: proceed,
		},
		"the rows have moved on": {
			own:   own(messages.Update, func(r *request) { r.maybeDelivered, r.stamps = true, "old" }),
			match: exact, rows: Rows{Stamps: "new"}, want: discard,
		},
		"assumed, but the rows are newer": {
			own: own(messages.Update, as), match: exact, assumed: true,
			rows: Rows{Generation: epoch.Add(grace).UnixMilli()}, want: discard,
		},
	} {
		m := New(defaults)
		m.now, m.requests.unresolved = epoch.Add(c.waited), c.own
		m.comparison.run = run{requests: len(c.own), upTo: 2}
		m.comparison.pendingSince = pendingSince{began: epoch, seen: epoch}
		c.rows.ConnectedSince = m.now.Add(-c.connected)

		got := m.takeover(Reading{c.rows, OctaviaView{Locked: true, Assumed: c.assumed, Matches: []messages.Match{c.match}}})

		assert.Equal(t, c.want, got, name)
	}
}

func TestOldOperationIsWatchedFirstIfTheRowsCountATakeover(t *testing.T) {
	s, reading := newStory(t), pending(epoch.Add(-time.Hour))
	reading.Rows.Takeovers = 1
	for s.send(Compare{}); len(emitted[Plan](s)) == 0; {
		if finish[Read](s, reading); len(emitted[Plan](s)) == 0 {
			s.tick()
		}
	}
	assert.Greater(t, s.now.Sub(epoch), defaults.repairFreshFor())
	assert.Less(t, s.now.Sub(epoch), defaults.FreshFor())
}

func TestOneReadingDoesNotMakeALoadBalancerGone(t *testing.T) {
	s, gone := newStory(t), Reading{Rows: quiet.Rows, Octavia: OctaviaView{Gone: true}}
	s.send(Resumed{[]Request{s.request(messages.Update, messages.KindPool)}})
	finish[Read](s, quiet)
	finish[Barrier](s, Done{})

	finish[Read](s, gone)

	assert.Empty(t, emitted[Plan](s))
	assert.Equal(t, OctaviaChanged, s.m.comparison.postponed)
}

func TestReasonsToPostponeAComparison(t *testing.T) {
	ours := func(s *story) { s.send(Resumed{[]Request{s.request(messages.Create, messages.KindLoadBalancer)}}) }
	for want, tell := range map[Reason]func(s *story){
		OctaviaChanged: func(s *story) {
			s.send(Compare{})
			finish[Read](s, quiet)
			finish[Plan](s, Planned{Changes: true})
			finish[Barrier](s, Done{})
			finish[Read](s, pending(epoch))
		},
		CreateUncommitted: func(s *story) {
			ours(s)
			s.readTwice(Reading{Octavia: OctaviaView{Gone: true}})
		},
		OperationUnderWay: func(s *story) {
			ours(s)
			s.readTwice(pending(epoch, messages.NoMatch))
			assert.Equal(t, []Forget{{1, EndedRecovered}}, emitted[Forget](s))
		},
		JustReconnected: func(s *story) {
			s.send(Compare{})
			reading := pending(epoch.Add(-time.Hour))
			reading.Rows.ConnectedSince = epoch
			finish[Read](s, reading)
		},
		Reason(RowsChanged): func(s *story) {
			s.send(Compare{})
			s.storeHealth()
			s.send(Delivered{Acknowledged})
			finish[Read](s, quiet)
			finish[Plan](s, Planned{Changes: true})
		},
		Reason(Inconsistent): func(s *story) {
			s.send(Compare{})
			finish[Read](s, Inconsistent)
		},
	} {
		s := newStory(t)

		tell(s)

		assert.Equal(t, Status{Postponed: "the comparison with Octavia, because " + string(want), Flagged: s.m.flagged}, s.m.Status())
	}
}

func TestFailureThatWillLastIsRetriedOnlyForAUser(t *testing.T) {
	s := newStory(t)
	s.send(Compare{})
	finish[Read](s, Denied)
	assert.True(t, s.m.Status().Idle)

	s.send(Resumed{[]Request{s.request(messages.Create, messages.KindMember)}})
	finish[Read](s, Denied)
	assert.True(t, s.m.Status().Retrying)

	s.tick()
	finish[Read](s, OtherProvider)
	assert.Len(t, emitted[Forget](s), 1)
	assert.True(t, s.m.Status().Idle)
}

func TestOwnRequestDoesWithoutTheAPIOnlyAfterLongFailure(t *testing.T) {
	s := newStory(t)
	s.send(Resumed{[]Request{s.request(messages.Create, messages.KindMember)}})
	for emitted[Read](s)[0].Assume == AssumeIfDenied {
		finish[Read](s, Outage)
		s.tick()
	}
	assert.Equal(t, AssumeIfFailed, emitted[Read](s)[0].Assume)
	assert.InDelta(t, 2*defaults.PendingGrace, s.now.Sub(epoch), float64(maxUrgentRetry))
}

func TestWhatCannotBeFinishedIsAbandoned(t *testing.T) {
	s := newStory(t)
	s.send(Compare{})
	finish[Read](s, quiet)
	finish[Plan](s, Impossible)
	assert.Equal(t, Abandon, emitted[Plan](s)[0].Goal)

	s = newStory(t)
	s.send(Compare{})
	for range MaxPanics {
		finish[Read](s, Panicked)
		s.tick()
	}
	finish[Read](s, quiet)
	assert.Equal(t, Abandon, emitted[Plan](s)[0].Goal)
}

func TestSync(t *testing.T) {
	s := transcribe(t)
	s.say("A dry run stops at the plan.")
	s.send(Sync{ID: 1, DryRun: true})
	finish[Read](s, quiet)
	finish[Plan](s, Planned{Changes: true})

	s.say("A real one is answered when Octavia has its statuses. One whose operator has gone is dropped.")
	s.send(Sync{ID: 2})
	s.send(Sync{ID: 3})
	s.send(SyncAbandoned{3})
	s.compareUpToRepair(quiet, Planned{})
	finish[Repair](s, Repaired{Statuses: released})
	s.send(Delivered{Acknowledged})

	s.say("It tries three times before it says that the load balancer is busy.")
	s.send(Sync{ID: 4})
	for range maxSyncTries {
		finish[Read](s, pending(s.now))
	}

	s.say("It fails at once if a service does, or if the load balancer cannot be built.")
	s.send(Sync{ID: 5})
	finish[Read](s, Outage)
	s.send(Sync{ID: 6})
	finish[Read](s, quiet)
	finish[Plan](s, Impossible)
	finish[Plan](s, Planned{})
}

func TestStatusNamesTheMostUrgentWorkThatWaits(t *testing.T) {
	const busy = ", because the daemon is busy with other load balancers"
	s := newStory(t)
	s.full = []Slot{ConfirmSlot, ReportSlot, FollowSlot, CompareSlot}
	s.send(Compare{})
	assert.Equal(t, "the comparison with Octavia"+busy, s.m.Status().Postponed)
	s.notice(Followed{Write: true})
	assert.Equal(t, "following a change"+busy, s.m.Status().Postponed)
	s.send(Granted{FollowSlot})
	finish[Follow](s, Outage)
	assert.Equal(t, "following a change, because a service does not answer", s.m.Status().Postponed)
	s.storeHealth()
	assert.Equal(t, "a status"+busy, s.m.Status().Postponed)
	s.accept(messages.Delete, messages.KindMember)
	assert.Equal(t, "a request"+busy, s.m.Status().Postponed)
}
