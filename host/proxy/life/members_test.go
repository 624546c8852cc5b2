package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

func monitoredBy(kind messages.MonitorType) func(*messages.Proxy) {
	return func(p *messages.Proxy) {
		p.Pools[0].Monitor = &messages.Monitor{
			ID: "monitor", Interval: 2, Timeout: 1, Rise: 1, Fall: 2, Check: messages.Check{Type: kind},
		}
	}
}

// checked sets the member's server in every backend that holds its state.
func (s *story) checked(server master.Server) {
	for _, backend := range s.m.members.monitored["member"].Backends {
		s.servers[haproxy.ServerKey{Backend: backend, MemberID: "member"}] = server
	}
}

func (s *story) requireMember(state messages.ProbeState) {
	s.t.Helper()
	reports := emitted[ReportMember](s)
	require.NotEmpty(s.t, reports)
	require.Equal(s.t, state, reports[len(reports)-1].Result.State)
}

func TestMembers(t *testing.T) {
	s := transcribe(t)
	s.say("A new proxy is up once its members are checked. Silence is not held against them while its ports are new.")
	s.unbound = []string{"back"}
	s.change(monitoredBy(messages.MonitorTCP))
	s.unbound = nil
	s.repeatOrder()
	s.wait(50 * time.Millisecond)
	s.checked(master.Server{Down: true, Outcome: messages.ProbeUnanswered})
	s.wait(200 * time.Millisecond)
	assert.False(t, s.state.Up)
	s.requireMember(messages.ProbePending)
	assert.Len(t, emitted[SetHealth](s), 1)
	s.checked(master.Server{Outcome: messages.ProbePassing})
	s.wait(200 * time.Millisecond)
	s.requireServes("r1")

	s.say("A member's health is what HAProxy acts on, even while its last check says otherwise.")
	s.checked(master.Server{Outcome: messages.ProbeFailing})
	s.wait(3 * time.Second)
	assert.Empty(t, emitted[ReportMember](s))
	s.checked(master.Server{Down: true, Outcome: messages.ProbePassing})
	s.wait(time.Second)
	s.requireMember(messages.ProbeFailing)

	s.say("A new HAProxy of a new agent is told that the member is down.")
	s.running = nil
	s.restartAgent()
	s.wait(time.Second)
	assert.Equal(t, map[string]bool{"member": false}, emitted[Start](s)[0].Files.MembersUp)
	s.checked(master.Server{})
	s.wait(time.Second)
	s.requireMember(messages.ProbePassing)

	s.say("The result is withdrawn with the monitor.")
	s.change(func(p *messages.Proxy) { p.Pools[0].Monitor = nil })
	s.wait(time.Second)
	s.requireMember(messages.ProbeStopped)
	assert.Empty(t, s.members)
}

func TestPings(t *testing.T) {
	s := transcribe(t)
	s.say("The agent pings a member itself. Silence does not count in the first seconds of a new port.")
	s.unbound, s.silent[memberAddress] = []string{"back"}, true
	s.change(monitoredBy(messages.MonitorPing), func(p *messages.Proxy) {
		other := messages.Member{ID: "other", Address: p.Pools[0].Members[0].Address.Next(), Port: 80}
		p.Pools[0].Members = append(p.Pools[0].Members, other)
	})
	s.unbound = nil
	s.repeatOrder()
	s.wait(time.Second)
	s.checked(master.Server{})
	s.wait(7 * time.Second)
	assert.Empty(t, emitted[SetHealth](s))

	s.say("It tells HAProxy of each change, and a reload does not begin the count again.")
	s.change()
	s.wait(1500 * time.Millisecond)
	s.requireMember(messages.ProbeUnanswered)
	assert.False(t, emitted[SetHealth](s)[0].Servers[0].Up)

	s.say("A ping that was sent under another monitor is ignored.")
	s.wait(time.Second)
	clear(s.silent)
	s.change(func(p *messages.Proxy) {
		monitoredBy(messages.MonitorPing)(p)
		p.Pools[0].Monitor.Fall = 1
	})
	s.wait(time.Second)
	s.requireMember(messages.ProbePassing)
	assert.Len(t, emitted[SetHealth](s), 1)

	s.say("A reload sends no ping before its time.")
	s.change()
	s.wait(500 * time.Millisecond)
	assert.Empty(t, emitted[ProbeMember](s))
}

func TestNewMember(t *testing.T) {
	s := transcribe(t)
	s.change(monitoredBy(messages.MonitorTCP))
	s.wait(50 * time.Millisecond)
	s.checked(master.Server{Outcome: messages.ProbePassing})
	s.wait(12 * time.Second)

	s.say("Beside a healthy member, a new one starts down, and nothing is held against it before its first check.")
	s.change(func(p *messages.Proxy) {
		added := messages.Member{ID: "new", Address: p.Pools[0].Members[0].Address.Next(), Port: 80, Weight: 1}
		p.Pools[0].Members = append(p.Pools[0].Members, added)
	})
	server := haproxy.ServerKey{Backend: s.m.members.monitored["member"].Backends[0], MemberID: "new"}
	s.servers[server] = master.Server{Down: true}
	s.wait(time.Second)
	assert.Equal(t, map[string]bool{"member": true, "new": false}, emitted[Reload](s)[0].Files.MembersUp)
	s.requireMember(messages.ProbePending)
	assert.Empty(t, emitted[SetHealth](s))

	s.say("One pass is enough, however many the monitor asks of a member that has failed.")
	s.servers[server] = master.Server{Down: true, Outcome: messages.ProbePassing}
	s.wait(time.Second)
	assert.Equal(t, []ServerHealth{{server.Backend, "new", true}}, emitted[SetHealth](s)[0].Servers)
}

func TestWitnessesAreAFewEnabledMembersAtDifferentAddresses(t *testing.T) {
	proxy := basicProxy()
	first := proxy.Pools[0].Members[0]
	members := []messages.Member{first, first, {Address: first.Address.Prev(), Disabled: true}}
	for member := first; len(members) < 20; {
		member.Address = member.Address.Next()
		members = append(members, member)
	}
	proxy.Pools[0].Members = members

	assert.Equal(t, append([]messages.Member{first}, members[3:2+maxWitnesses]...), chooseWitnesses(&proxy))
}

func TestASecondBackendAlsoTakesOnePassForEnough(t *testing.T) {
	s := transcribe(t).serving(func(p *messages.Proxy) {
		p.Pools[0].Monitor = &messages.Monitor{ID: "monitor", Rise: 3}
		p.Listeners = append(p.Listeners, messages.Listener{ID: "patient", Port: 81, PoolID: "pool"})
		p.Listeners[1].Settings.Timeouts.MemberData = 1
	})
	s.say("A pool has a backend for each kind of listener, and each checks the members for itself.")
	s.servers[haproxy.ServerKey{Backend: "pool", MemberID: "member"}] = master.Server{Outcome: messages.ProbePassing}
	s.servers[haproxy.ServerKey{Backend: "pool_2", MemberID: "member"}] = master.Server{Down: true, Outcome: messages.ProbePassing}
	s.wait(2 * time.Second)
	assert.Equal(t, []ServerHealth{{"pool_2", "member", true}}, emitted[SetHealth](s)[0].Servers)
}

func TestAMemberKeepsItsReasonWhileItsNextCheckIsUnderWay(t *testing.T) {
	known := messages.ProbeResult{State: messages.ProbeFailing, Detail: "HTTP 503"}
	for given, kept := range map[string]string{"": "HTTP 503", "HTTP 500": "HTTP 500"} {
		_, detail := healthOf(master.Server{Down: true, Outcome: messages.ProbeFailing, Detail: given}, known)
		assert.Equal(t, kept, detail)
	}
}
