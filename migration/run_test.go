package migration

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

var usual = Options{Timeout: time.Minute, Watch: 15 * time.Second}

// run returns the last event about each load balancer, and the phases that were entered.
func (w *world) run(goal Goal, ids ...string) (ends []Event, phases []messages.Phase) {
	Runner{Goal: goal, Options: usual, Database: w, Daemon: w, Poll: time.Second, Tell: func(event Event) {
		if event.Outcome != "" {
			ends = append(ends, event)
		} else if event.Phase != "" {
			phases = append(phases, event.Phase)
		}
	}}.Run(w.t.Context(), append(ids, "lb"), 1)
	return ends, phases
}

func (w *world) expect(goal Goal, outcome Outcome, reason string) []messages.Phase {
	w.t.Helper()
	ends, phases := w.run(goal)
	require.Equal(w.t, outcome, ends[0].Outcome, ends[0].Reason)
	require.Contains(w.t, ends[0].Reason, reason)
	return phases
}

func (w *world) requireAtRest(provider messages.Provider, phase messages.Phase) {
	w.t.Helper()
	require.Equal(w.t, []any{provider, messages.Active, phase}, []any{w.source.Provider, w.source.Provisioning, w.standing.Migration.Phase})
	for _, amphora := range w.source.Amphorae {
		require.Equal(w.t, provider == messages.ProviderOVNLB, amphora.Parked)
	}
}

func inWorld(t *testing.T, provider messages.Provider, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, provider)) })
}

func TestThePhasesComeInOrder(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		assert.Equal(t, "[preparing diverting announcing moving moved]", fmt.Sprint(w.expect(Start, Moved, "")))
		w.expect(Start, Unchanged, "has moved already")
		assert.Equal(t, "[rebuilding returning restoring withdrawing]", fmt.Sprint(w.expect(Undo, Undone, "")))
		assert.Zero(t, w.failovers)
		w.expect(Finish, Unchanged, "not being migrated")
	})
}

func TestACommandThatDiesAfterAnyCallIsCompletedByTheNext(t *testing.T) {
	for _, from := range []messages.Provider{"amphora", messages.ProviderOVN} {
		for _, goals := range [][2]Goal{{Start, Start}, {Start, Undo}, {Undo, Undo}, {Finish, Finish}} {
			for calls := 1; calls < 25; calls++ {
				inWorld(t, from, func(w *world) {
					if goals[0] != Start {
						w.expect(Start, Moved, "")
						w.source.Digest = "changed"
					}
					w.calls = calls
					w.run(goals[0])
					w.calls = 0
					if w.standing.Migration.Phase == messages.Withdrawing { // A start goes back after some errors.
						w.run(Undo)
					}
					ends, _ := w.run(goals[1])
					require.Contains(t, []Outcome{successes[goals[1]], Unchanged}, ends[0].Outcome, "%v after %d: %v", goals, calls, ends)
					switch goals[1] {
					case Start:
						w.requireAtRest(messages.ProviderOVNLB, messages.Moved)
					case Undo:
						w.requireAtRest(from, "")
						assert.LessOrEqual(t, w.failovers, 1)
					case Finish:
						w.requireAtRest(messages.ProviderOVNLB, "")
						assert.Empty(t, w.source.Amphorae)
					}
				})
			}
		}
	}
}

func TestAStartGoesBackByItself(t *testing.T) {
	for reason, spoil := range map[string]func(*world){
		"have not reached the proxies": func(w *world) { w.blackHole = true },
		"healthy for the amphora":      func(w *world) { w.standing.Unproven = map[string]string{"m": "10.0.0.1:80"} },
		"HAProxy refuses":              func(w *world) { w.standing.Awaited, w.standing.Hopeless = "HAProxy refuses", true },
		"0 of 2 proxies":               func(w *world) { w.standing.Awaited = "0 of 2 proxies" },
	} {
		inWorld(t, "amphora", func(w *world) {
			spoil(w)
			ends, _ := w.run(Start, "first")
			require.Len(t, ends, 1, "the first failure must stop the others")
			assert.Equal(t, Failed, ends[0].Outcome)
			assert.Contains(t, ends[0].Reason, reason)
			w.requireAtRest("amphora", "")
		})
	}
}

func TestWhatIsNotReadyIsLeftAsItIs(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		w.blockers = []string{"no room"}
		ends, _ := w.run(Start, "first")
		assert.Equal(t, []Outcome{Skipped, Skipped}, []Outcome{ends[0].Outcome, ends[1].Outcome})
		w.blockers, w.source.Provisioning = nil, messages.PendingUpdate
		w.expect(Start, Skipped, "a request is under way")
		w.source.Provisioning = messages.Active
		w.expect(Start, Moved, "")

		w.source.HashesPorts, w.source.Traffic = true, map[string]messages.SourceTraffic{"l": {AmphoraOpen: 2}}
		w.expect(Undo, Skipped, "SOURCE_IP_PORT")
		w.expect(Finish, Skipped, "still have connections")
		w.standing.Awaited = "no proxy serves port 80"
		w.expect(Finish, Skipped, "still needed")
		w.source.Provisioning = messages.PendingDelete
		w.expect(Finish, Skipped, "a request is under way")
		w.source.Provisioning = messages.Active
		w.requireAtRest(messages.ProviderOVNLB, messages.Moved)
	})
}

func TestTheProxiesGoOnServingIfTheAmphoraeCannotBeRebuilt(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		w.expect(Start, Moved, "")
		w.source.Amphorae[0].Heard, w.failingNova = false, true
		w.expect(Undo, Failed, "could not rebuild")
		assert.True(t, w.applied.ProxiesServe())
		w.expect(Start, Moved, "")
		w.requireAtRest(messages.ProviderOVNLB, messages.Moved)
	})
}

func TestAPairGetsItsClientsBackOnlyIfOneHasTheVIPOrBothAreNew(t *testing.T) {
	for silence, failovers := range map[time.Duration]int{0: 0, 10 * time.Second: 0, time.Hour: 1} {
		inWorld(t, "amphora", func(w *world) {
			w.holder, w.source.Amphorae = "b", append(w.source.Amphorae, messages.SourceAmphora{ID: "b", Ready: true, Heard: true})
			w.expect(Start, Moved, "")
			w.claimsAt = time.Now().Add(silence)
			w.expect(Undo, Undone, "")
			assert.Equal(t, failovers, w.failovers, "after %s with no holder", silence)
			w.requireAtRest("amphora", "")
		})
	}
}

func TestAFailoverThatATenantsRequestHasOvertakenIsAskedForAgain(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		w.expect(Start, Moved, "")
		w.source.Digest, w.interloper = "changed", true
		w.expect(Undo, Undone, "its amphorae have been rebuilt")
		assert.Equal(t, 1, w.failovers)
		w.requireAtRest("amphora", "")
	})
}

func TestAShortWatchDoesNotTakeLateStatisticsForLostClients(t *testing.T) {
	for blackHole, outcome := range map[bool]Outcome{false: Moved, true: Failed} {
		inWorld(t, "amphora", func(w *world) {
			w.lag, w.blackHole = statisticsLag-time.Second, blackHole
			var last Event
			options := Options{Timeout: time.Minute, Watch: time.Second}
			Runner{Goal: Start, Options: options, Database: w, Daemon: w, Poll: time.Second, Tell: func(event Event) { last = event }}.
				Run(w.t.Context(), []string{"lb"}, 1)
			assert.Equal(t, outcome, last.Outcome, last.Reason)
		})
	}
}

func TestARecordThatWasLostWithNorthboundIsMadeAgain(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		w.expect(Start, Moved, "")
		w.standing.Migration = messages.Migration{}
		w.expect(Undo, Undone, "")
		assert.Equal(t, 1, w.failovers, "nothing says whether the tenant has changed it")
		w.requireAtRest("amphora", "")
	})
}

func TestARefusalLeavesTheTenantInCharge(t *testing.T) {
	inWorld(t, "amphora", func(w *world) {
		w.expect(Start, Moved, "")
		w.source.Amphorae[0].Expired, w.refused = true, []string{"failover", "delete_machines"}
		w.expect(Undo, Failed, "stays with ovnlb, because its amphorae need a failover and have had none: 403")
		w.requireAtRest(messages.ProviderOVNLB, messages.Moved)

		w.expect(Finish, Failed, "403")
		w.requireAtRest(messages.ProviderOVNLB, messages.Finishing)
		w.refused = nil
		w.expect(Finish, Finished, "")
		w.requireAtRest(messages.ProviderOVNLB, "")
	})
}

func TestTheMachinesOfADeletedLoadBalancerGoIfEitherSideKnowsThem(t *testing.T) {
	for _, lose := range []func(*world){
		func(w *world) { w.source.Amphorae = nil },
		func(w *world) { w.standing.Migration = messages.Migration{} },
	} {
		inWorld(t, "amphora", func(w *world) {
			w.expect(Start, Moved, "")
			w.source.Provisioning = messages.Deleted
			lose(w)
			w.expect(Finish, Finished, "")
			assert.Equal(t, 1, w.discarded)
			assert.Zero(t, w.standing.Migration)
		})
	}
}

func TestATenantsOwnTagIsNoLock(t *testing.T) {
	s := Situation{Goal: Start, Options: usual, Source: messages.Source{Provider: "amphora", Provisioning: messages.PendingUpdate, Lock: "forged"}}
	assert.Equal(t, Wait, Next(s).Action)
	s.Waited = usual.Timeout
	assert.Equal(t, Begin, Next(s).Action, "no request takes so long, so the record has been lost")
}

func TestConnectionsThroughADistributedFloatingIPGetTimeToSpeak(t *testing.T) {
	s := Situation{Goal: Start, Options: Options{Idle: time.Minute}, Lock: "own", Applied: true, Waited: 50 * time.Second}
	s.Source = messages.Source{Provider: messages.ProviderOVNLB, Lock: "own", Traffic: map[string]messages.SourceTraffic{"l": {AmphoraOpen: 1}}}
	s.Standing = messages.Standing{Announced: true, Migration: messages.Migration{From: "amphora", Phase: messages.Announcing, Distributed: true}}
	assert.Equal(t, Wait, Next(s).Action)

	later, central, unused := s, s, s
	later.Waited, central.Standing.Migration.Distributed, unused.Source.Traffic = time.Minute, false, nil
	for _, each := range []Situation{later, central, unused} {
		assert.Equal(t, messages.Moving, Next(each).Phase)
	}
}
