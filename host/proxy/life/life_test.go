package life

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/messages"
)

var errFull = errors.New("no space left on device")

func TestFirstStart(t *testing.T) {
	s := transcribe(t)
	s.everything = true
	s.say("A new proxy gets its directory, its ports and a plan. HAProxy waits for ovn-controller to bind the ports.")
	s.unbound = []string{"front", "back"}
	s.change()
	assert.Empty(t, emitted[Start](s))

	s.say("A change in Open vSwitch repeats the order.")
	s.unbound = nil
	s.repeatOrder()
	s.wait(100 * time.Millisecond)
	s.requireServes("r1")

	s.muted = true
	s.wait(12850 * time.Millisecond)
	s.muted = false
	s.say("At rest it wakes once a second, for one question to HAProxy and one round of probes.")
	s.wait(2 * time.Second)
	assert.Len(t, emitted[PollWorker](s), 2)
	assert.Len(t, emitted[ProbeReachability](s), 2)
	assert.Len(t, s.effects, 4+len(emitted[SetTimer](s)))

	s.everything = false
	s.wait(idleAfter)
	polls := func() int {
		s.effects = nil
		s.wait(20 * time.Second)
		return len(emitted[PollWorker](s)) + len(emitted[ReadWorker](s))
	}
	s.say("With no client for 30 seconds it does so half as often.")
	assert.Equal(t, 10, polls())
	assert.Len(t, emitted[ProbeReachability](s), 10)

	s.say("One open connection is enough to end that.")
	s.carry(1, 1)
	s.wait(2 * idleAfter)
	assert.Equal(t, 20, polls())
}

func TestChanges(t *testing.T) {
	s := transcribe(t).serving()
	s.say("The old worker is detained until its last counts are in.")
	s.carry(3, 1)
	old := s.current()
	s.change()
	s.wait(4 * time.Second)
	s.requireServes("r2")
	assert.False(t, s.state.Settled)
	old.listeners["web"] = master.Listener{Counters: messages.Counters{Connections: 4}}
	s.wait(3 * time.Second)
	assert.True(t, s.state.Settled)
	assert.EqualValues(t, 4, s.ledger.Accounts["web"].Total.Connections)

	s.say("A reload waits while it would lose the clients' persistence.")
	s.forgets = true
	s.change()
	s.wait(time.Second)
	s.requireServes("r2")
	s.forgets = false
	s.wait(time.Second)
	s.requireServes("r3")

	s.say("A revision with the same configuration needs no reload.")
	s.ordered.Revision.Digest = "r3b"
	s.repeatOrder()
	s.requireServes("r3b")
	assert.Empty(t, emitted[Reload](s))

	s.say("An object that cannot be served is rejected, and is counted once.")
	s.change(func(p *messages.Proxy) {
		p.Pools[0].Members = append(p.Pools[0].Members, messages.Member{ID: "bad", Weight: 999})
	})
	s.wait(time.Second)
	s.change()
	s.wait(time.Second)
	assert.Len(t, s.state.Rejected, 1)
	assert.Len(t, slices.DeleteFunc(emitted[Count](s), func(c Count) bool { return c.Metric != Rejected }), 1)
}

func TestSlowCheck(t *testing.T) {
	s := transcribe(t).serving()
	s.slow["MakePlan"] = 20 * time.Second
	s.say("HAProxy is polled while a check runs, and is started again if it dies.")
	s.change()
	s.wait(5 * time.Second)
	assert.Equal(t, 5, len(emitted[PollWorker](s))+len(emitted[ReadWorker](s)))
	s.crashHAProxy()
	s.wait(time.Second)
	s.requireServes("r1")

	s.say("Orders that come meanwhile do not keep the plan from being served. Only the last of them is planned.")
	s.change()
	s.change()
	s.wait(15 * time.Second)
	s.requireServes("r2")
	s.wait(20 * time.Second)
	s.requireServes("r4")
	assert.Len(t, emitted[MakePlan](s), 1)

	s.say("A check that is killed rejects nothing, and is repeated.")
	s.slow["MakePlan"], s.failing["MakePlan"] = 0, errors.New("HAProxy was ended by a signal")
	s.change()
	assert.Contains(t, s.state.Problem, "signal")
	clear(s.failing)
	s.wait(planRetryDelay + time.Second)
	s.requireServes("r5")
}

func TestFailedLoads(t *testing.T) {
	s := transcribe(t).serving()
	s.say("A reload that fails leaves the old worker serving, and is tried again after 2, 4 and 8 seconds.")
	s.loads = isRefused
	s.change(func(p *messages.Proxy) { p.Listeners = append(p.Listeners, messages.Listener{ID: "new", Port: 81}) })
	s.wait(13 * time.Second)
	s.requireServes("r1")
	require.Len(t, emitted[Reload](s), 3)
	assert.Equal(t, "10.0.0.2:81", emitted[Reload](s)[0].NewAddresses[0].String())

	s.say("The next plan knows what HAProxy has refused of one that was never served.")
	s.m.record.Next.Refusals = haproxy.Refusals{"key": "reason"}
	s.ordered.Revision.Digest = "r2b"
	s.repeatOrder()
	assert.Equal(t, haproxy.Refusals{"key": "reason"}, emitted[MakePlan](s)[0].Previous.Refusals)
	s.wait(time.Second)

	s.say("If HAProxy then dies, it starts with what it served before.")
	s.loads, s.failing["Reload"] = succeeds, errors.New("HAProxy cannot bind 10.0.0.2:81 yet")
	s.crashHAProxy()
	s.wait(2 * time.Second)
	s.requireServes("r1")
	clear(s.failing)
	s.wait(maxRetryDelay)
	s.requireServes("r2b")
	assert.Empty(t, s.state.Problem)

	s.say("A start can fail at once, by an exit, or by doing no work for 30 seconds.")
	s.failing["Start"] = errors.New("cannot fork")
	s.crashHAProxy()
	clear(s.failing)
	s.loads = hangs
	s.wait(3 * time.Second)
	s.crashHAProxy()
	s.wait(36 * time.Second)
	assert.Contains(t, s.state.Problem, "no new worker has answered")

	s.say("One that waits for a processor is given longer.")
	s.wait(8 * time.Second)
	s.running.hung[master.Number] = jail.Activity{Runnable: true}
	s.wait(2 * time.Minute)
	assert.Empty(t, emitted[Kill](s))
	clear(s.running.hung)
	s.loads = succeeds
	config, err := haproxy.Render(s.record.Serving.Proxy, s.config.Limits)
	require.NoError(t, err)
	s.load(config)
	s.wait(time.Second)
	s.requireServes("r2b")
}

func TestHangs(t *testing.T) {
	s := transcribe(t).serving()
	s.say("A worker that waits for a processor is reported down, and keeps its connections.")
	s.running.hung[s.running.Current] = jail.Activity{Runnable: true}
	s.wait(2 * time.Minute)
	assert.False(t, s.state.Up)
	clear(s.running.hung)
	s.wait(time.Minute)
	s.requireServes("r1")
	assert.Empty(t, emitted[Kill](s))

	s.say("While it is like that, it does not keep the host's other proxies from reloading.")
	s.slow["AcquireSlot"] = 2 * time.Second
	s.change()
	s.running.hung[s.running.Current] = jail.Activity{Runnable: true}
	s.wait(40 * time.Second)
	assert.Zero(t, s.slots)
	clear(s.slow)
	clear(s.running.hung)
	s.wait(time.Minute)

	s.say("A worker that is stopped is down within 3 seconds, and is replaced.")
	s.carry(1, 0)
	s.wait(idlePoll)
	s.running.hung[s.running.Current] = jail.Activity{Stopped: true}
	s.wait(3 * time.Second)
	assert.False(t, s.state.Up)
	s.wait(5 * time.Second)
	s.requireServes("r2")
	assert.Contains(t, emitted[Count](s), Count{Froze})

	s.say("So is a master, which is asked only every 10 seconds.")
	s.running.hung[master.Number] = jail.Activity{Stopped: true}
	s.wait(listInterval + 8*time.Second)
	s.requireServes("r2")
	assert.Contains(t, emitted[Count](s), Count{Froze})

	s.say("So is one that has no worker. A kill that fails is repeated.")
	s.running.Current, s.running.workers, s.failing["Kill"] = 0, nil, errors.New("HAProxy does not end")
	s.wait(7 * time.Second)
	clear(s.failing)
	s.wait(3 * time.Second)
	s.requireServes("r2")
	assert.Greater(t, len(emitted[Kill](s)), 1)

	s.say("An earlier worker that is frozen is killed alone.")
	s.carry(1, 1)
	s.change()
	s.running.hung[s.running.Old[0]] = jail.Activity{Stopped: true}
	s.wait(10 * time.Second)
	assert.Len(t, emitted[KillWorker](s), 1)
	assert.Empty(t, emitted[Kill](s))
	assert.True(t, s.state.Settled)

	s.say("A question that fails because HAProxy has exited is no sign of a hang.")
	s.running.hung[s.running.Current] = jail.Activity{}
	s.wait(1500 * time.Millisecond)
	s.crashHAProxy()
	s.wait(3 * time.Second)
	assert.Equal(t, []Count{{Died}}, emitted[Count](s))
}

func TestAgentRestarts(t *testing.T) {
	s := transcribe(t).serving()
	s.say("A running HAProxy is picked up, and is never reported down.")
	s.restartAgent()
	s.wait(time.Second)
	require.Len(t, emitted[ReportProxy](s), 1)
	s.requireServes("r1")
	assert.NotEmpty(t, emitted[MakePlan](s)[0].Running)

	s.say("One that has died meanwhile is started with no daemon.")
	s.running = nil
	s.restartAgent()
	s.wait(time.Second)
	s.requireServes("r1")

	s.say("One whose namespace has been deleted is replaced.")
	s.namespace = 0
	s.restartAgent()
	s.wait(time.Second)
	assert.Len(t, emitted[Start](s), 1)

	s.say("If the namespace cannot be opened, that is reported, and is tried again.")
	s.failing["Wire"] = errors.New("too many open files")
	s.restartAgent()
	assert.Contains(t, s.state.Problem, "too many")
	clear(s.failing)
	s.wait(2 * time.Second)
	s.requireServes("r1")

	s.say("With a damaged record, HAProxy stays as it is until a daemon has sent the proxy. It is then reloaded, in case it was updated.")
	s.record = Record{}
	s.restartAgent()
	s.wait(time.Minute)
	assert.Len(t, s.effects, 2)
	s.repeatOrder()
	s.wait(time.Second)
	s.requireServes("r1")
	assert.Len(t, emitted[Reload](s), 1)

	s.say("A plan that this agent cannot render is not started.")
	s.running, s.record.Serving, s.record.Next = nil, &haproxy.Plan{}, nil
	s.failing["MakePlan"] = errors.New("cannot fork")
	s.restartAgent()
	assert.Empty(t, emitted[Start](s))
	assert.ErrorContains(t, s.m.loading.failure.err, "rendering")
}

func TestDamagedFiles(t *testing.T) {
	s := transcribe(t).serving()
	s.say("Someone reloads HAProxy by hand. The new worker stays, because its files are whole.")
	s.carry(1, 1)
	s.load(haproxy.Config{Digest: s.current().Digest})
	s.wait(time.Second)
	assert.Len(t, emitted[VerifyFiles](s), 1)
	assert.Empty(t, emitted[Kill](s))

	s.say("It is replaced if they are not.")
	s.failing["VerifyFiles"] = errors.New("haproxy.cfg is lost or damaged")
	s.load(haproxy.Config{Digest: s.current().Digest})
	s.wait(time.Second)
	assert.Len(t, emitted[Kill](s), 1)
	clear(s.failing)
	s.wait(3 * time.Second)
	s.requireServes("r1")

	s.say("It is also replaced if its configuration is not the agent's.")
	s.load(haproxy.Config{Digest: "edited"})
	s.wait(2 * time.Second)
	assert.Len(t, emitted[Kill](s), 1)
	s.requireServes("r1")
}

func TestFullTmpfs(t *testing.T) {
	s := transcribe(t)
	s.say("A new proxy says why it has no directory, or no record.")
	s.failing["Open"], s.failing["SyncFiles"] = errors.New("cannot make the directory"), errFull
	s.change()
	delete(s.failing, "Open")
	s.wait(retryDelay)
	assert.Equal(t, errFull.Error(), s.state.Problem)
	clear(s.failing)
	s.wait(3 * time.Second)

	s.say("One that serves goes on with the order before, and is started again if it dies.")
	s.failing["SyncFiles"], s.failing["SaveTraffic"] = errFull, errFull
	s.change()
	s.crashHAProxy()
	s.wait(time.Second)
	s.requireServes("r1")
	assert.Equal(t, errFull.Error(), s.state.Problem)
	clear(s.failing)
	s.wait(3 * time.Second)
	s.requireServes("r2")

	s.say("A plan is not served before it is saved.")
	s.slow["MakePlan"] = time.Second
	s.change()
	s.failing["SyncFiles"] = errFull
	s.wait(2 * time.Second)
	assert.Empty(t, emitted[Reload](s))
	clear(s.failing)
	s.wait(10 * time.Second)
	s.requireServes("r3")
}

func TestHostWithoutHAProxy(t *testing.T) {
	s := transcribe(t)
	s.config.Problem = errors.New("haproxy is not installed")
	s.say("The host says why it cannot run a proxy that is ordered.")
	s.restartAgent()
	assert.Empty(t, s.effects)
	s.change()
	assert.Contains(t, s.state.Problem, "not installed")
}

func TestRetirement(t *testing.T) {
	s := transcribe(t).serving()
	retiring := func(is bool) { s.ordered.Retiring = is; s.repeatOrder() }
	s.say("A retiring proxy finishes its connections, also those of an earlier worker, and reports their traffic.")
	s.carry(1, 1)
	old := s.current()
	s.change()
	s.wait(time.Second)
	retiring(true)
	s.wait(5 * time.Second)
	assert.False(t, s.state.Up || s.state.Finished)
	old.listeners["web"] = master.Listener{Counters: messages.Counters{Connections: 2}}
	s.wait(time.Second)
	assert.True(t, s.state.Finished)
	assert.EqualValues(t, 2, s.ledger.Accounts["web"].Total.Connections)
	assert.NotContains(t, emitted[Count](s), Count{Died})

	s.say("It can be called back.")
	retiring(false)
	s.wait(time.Second)
	s.requireServes("r2")

	s.say("Connections are cut off after a minute, which a restart of the agent does not prolong.")
	s.carry(1, 1)
	retiring(true)
	s.wait(messages.RetireGrace / 2)
	s.restartAgent()
	s.wait(messages.RetireGrace/2 - time.Second)
	assert.False(t, s.state.Finished)
	s.wait(time.Second)
	assert.True(t, s.state.Finished)
}

func TestRemoval(t *testing.T) {
	s := transcribe(t).serving()
	s.say("A removal waits for the check that it cancels. HAProxy and the keys go even if Open vSwitch is out of reach.")
	s.slow["MakePlan"] = time.Second
	s.failing["Shutdown"], s.failing["Remove"] = errors.New("HAProxy does not end"), errors.New("cannot reach Open vSwitch")
	s.change()
	s.send(Ordered{Remove: true})
	assert.Len(t, emitted[CancelPlan](s), 1)
	assert.Empty(t, emitted[Shutdown](s))
	s.wait(time.Second)
	delete(s.failing, "Shutdown")
	s.wait(retryDelay)
	assert.True(t, s.state.Removed)
	assert.Empty(t, emitted[Forget](s))
	clear(s.failing)
	s.wait(time.Minute)
	assert.Len(t, emitted[Forget](s), 1)

	s.say("Nothing is made for a proxy that no daemon has ordered.")
	s.send(Ordered{})
	assert.False(t, s.exists)

	s.say("A proxy that is ordered again during its removal is made anew.")
	s.slow["Remove"] = time.Second
	s.send(Ordered{Remove: true})
	s.change()
	s.wait(3 * time.Second)
	s.requireServes("r3")
	assert.Empty(t, emitted[Forget](s))

	s.say("One that waits for its turn to reload gives up its place.")
	s.slow["MakePlan"], s.slow["AcquireSlot"] = 0, 5*time.Second
	s.change()
	s.send(Ordered{Remove: true})
	assert.Zero(t, s.slots)
	s.wait(10 * time.Second)
	assert.Zero(t, s.slots)
}
