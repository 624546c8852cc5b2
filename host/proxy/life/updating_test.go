package life

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

func TestUpdates(t *testing.T) {
	s := transcribe(t).serving(func(p *messages.Proxy) {
		p.Pools[0].Members = append(p.Pools[0].Members, messages.Member{ID: "leaving", Address: netip.MustParseAddr("10.0.1.6"), Port: 80})
	})
	s.say("A change of members needs no new worker.")
	s.reweigh()
	s.requireServes("r2")
	assert.True(t, emitted[Update](s)[0].Record.Patch.Unfinished, "the record is saved before the first command")

	s.say("A restarted agent knows what the worker has become, although that still gives its first digest.")
	s.restartAgent()
	s.wait(time.Second)
	s.requireServes("r2")
	assert.Empty(t, emitted[Update](s))

	s.say("A removed member keeps its connections, and so its subnet's port.")
	key := haproxy.ServerKey{Backend: "pool", MemberID: "leaving"}
	s.servers[key] = master.Server{Active: 1}
	s.reweigh(func(p *messages.Proxy) { p.Pools[0].Members = p.Pools[0].Members[:1] })
	s.wait(5 * time.Minute)
	assert.False(t, s.state.Settled)
	assert.Empty(t, emitted[Tune](s))

	s.say("It is deleted a minute after the last has ended.")
	s.servers[key] = master.Server{}
	s.wait(deleteAfter - time.Second)
	assert.True(t, s.state.Settled)
	assert.Contains(t, s.servers, key)
	s.wait(10 * time.Second)
	assert.NotContains(t, s.servers, key)
	assert.Empty(t, s.record.Patch.Residue.Removed)
	assert.Zero(t, s.running.Reloads)

	s.say("A command that fails leads to a reload.")
	s.failing["Update"] = errors.New("'cookie' option is not accepted for dynamic server")
	s.reweigh()
	s.wait(time.Second)
	s.requireServes("r4")
	assert.Equal(t, 1, s.running.Reloads)

	s.say("So does an update that the agent did not live to finish, even if the change is taken back.")
	clear(s.failing)
	served := s.ordered
	s.slow["Update"] = time.Hour
	s.reweigh()
	s.record.Wanted, s.record.Next = &served, nil
	s.restartAgent()
	s.wait(time.Second)
	s.requireServes("r4")
	assert.Equal(t, 2, s.running.Reloads)
}

func TestOldWorkers(t *testing.T) {
	s := transcribe(t).serving()
	s.muted = true
	for range haproxy.MaxOldWorkers {
		s.carry(1, 1)
		s.change(func(p *messages.Proxy) { p.Pools[0].Members[0].Weight = 1 })
		s.wait(time.Second)
	}
	s.wait(24 * time.Minute)
	s.muted = false
	s.say("Each of 160 earlier workers keeps its connection, for as long as that lasts.")
	require.Len(t, s.running.Old, haproxy.MaxOldWorkers)

	s.say("With one more, the oldest is ended.")
	oldest := s.running.Old[0]
	s.carry(1, 1)
	s.change()
	s.wait(5 * time.Second)
	assert.Equal(t, []KillWorker{{oldest}}, emitted[KillWorker](s))

	s.say("So it is when memory runs out.")
	s.memory = limits.MemoryMiB<<20 - 1
	s.wait(time.Second)
	s.memory = 0
	s.wait(5 * time.Second)
	assert.Equal(t, []KillWorker{{oldest + 1}}, emitted[KillWorker](s))

	s.say("So it is when a reload fails among so many.")
	s.loads = isRefused
	s.change()
	s.wait(time.Second)
	assert.Equal(t, []KillWorker{{oldest + 2}}, emitted[KillWorker](s))
}

func TestLimitCountsEarlierWorkers(t *testing.T) {
	s := transcribe(t).serving(func(p *messages.Proxy) { p.Listeners[0].Settings.ConnectionLimit = 5 })
	s.say("The new worker gets only the room that the earlier one leaves.")
	s.carry(3, 3)
	old := s.current()
	s.change()
	s.wait(time.Second)
	assert.EqualValues(t, 2, s.current().limits["web"])
	old.listeners["web"] = master.Listener{}
	s.wait(5 * time.Second)
	assert.EqualValues(t, 5, s.current().limits["web"])
}

func TestRequestsThatFailVerification(t *testing.T) {
	s := transcribe(t)
	s.secrets["authority"] = true
	key := haproxy.ServerKey{Backend: "pool", MemberID: "member"}
	count := func(unconnected, answers uint64) {
		s.servers[key] = master.Server{Outcome: messages.ProbePassing, Unconnected: unconnected, Answers: answers}
		s.wait(3 * time.Second)
	}
	shown := func() messages.ProbeState { return s.m.members.reported["member"].State }
	s.serving(func(p *messages.Proxy) {
		p.Pools[0].Settings.Encrypted, p.Pools[0].Settings.CA = true, "authority"
		p.Pools[0].Monitor = &messages.Monitor{ID: "monitor", Check: messages.Check{Type: messages.MonitorHTTPS}}
	})
	s.say("A member that answers some requests is passing, however many clients ask for a wrong name.")
	count(0, 0)
	count(50, 1)
	assert.Equal(t, messages.ProbePassing, shown())

	s.say("One that fails them all is shown as failing, but stays in service.")
	count(53, 1)
	assert.Equal(t, messages.ProbeFailing, shown())
	assert.Equal(t, messages.ProbePassing, s.members["member"].State)

	s.say("That ends with its first answer, or after a minute without a failure.")
	count(53, 2)
	assert.Equal(t, messages.ProbePassing, shown())
	count(60, 2)
	s.wait(failureMemory)
	assert.Equal(t, messages.ProbePassing, shown())
}
