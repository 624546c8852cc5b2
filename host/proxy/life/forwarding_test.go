package life

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/forward"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/keepalived"
	"ovnlb/messages"
)

const secondAddress = "10.0.1.6"

// withForwarded adds a listener "data" with a monitored pool of two members.
func withForwarded(protocol messages.Protocol) func(*messages.Proxy) {
	return func(p *messages.Proxy) {
		p.Listeners = append(p.Listeners, messages.Listener{
			ID: "data", Protocol: protocol, Port: 53, PoolID: "datagrams", Settings: messages.ListenerSettings{Application: messages.ProxiedUDP},
		})
		p.Pools = append(p.Pools, messages.Pool{
			ID: "datagrams", Protocol: protocol, Algorithm: messages.LeastConnections, Settings: messages.PoolSettings{Application: messages.ProxiedUDP},
			Monitor: &messages.Monitor{ID: "monitor", Interval: 3, Timeout: 1, Rise: 2, Fall: 2, Check: messages.Check{Type: messages.MonitorUDP}},
			Members: []messages.Member{
				{ID: "first", Address: netip.MustParseAddr(memberAddress), Port: 53, Weight: 1},
				{ID: "second", Address: netip.MustParseAddr(secondAddress), Port: 53, Weight: 1},
			},
		})
	}
}

func withoutHTTP(p *messages.Proxy) { p.Listeners, p.Pools = p.Listeners[1:], p.Pools[1:] }

func withPeer(p *messages.Proxy) {
	p.Peers = []messages.Peer{{ID: "peer", Address: netip.MustParseAddr("10.0.0.3")}}
}

func (s *story) count(counts forward.Counts) {
	s.reading.Listeners = map[string]forward.Counts{"data": counts}
}

func (s *story) await(revision string) {
	s.t.Helper()
	s.wait(15 * time.Second)
	s.requireServes(revision)
}

func TestForwardingNeedsNoHAProxy(t *testing.T) {
	s := transcribe(t)
	s.say("A proxy with only a UDP listener starts no process, and pings its peer.")
	s.change(withForwarded(messages.UDP), withoutHTTP, withPeer)
	s.await("r1")
	assert.Nil(t, s.running)

	s.say("A member falls silent. Its flows are ended, so that they choose again.")
	s.silent[secondAddress] = true
	s.wait(10 * time.Second)
	assert.Equal(t, []netip.AddrPort{netip.MustParseAddrPort(memberAddress + ":53")}, s.rules.Listeners[0].Kept)

	s.say("A restarted agent never lets that member back in, and counts nothing twice.")
	s.count(forward.Counts{Counters: messages.Counters{Connections: 5}, Active: 5})
	s.wait(5 * time.Second)
	s.restartAgent()
	s.await("r1")
	for _, effect := range emitted[Forward](s) {
		assert.Len(t, effect.Rules.Listeners[0].Kept, 1)
	}
	assert.Equal(t, uint64(5), s.ledger.Accounts["data"].Total.Connections)

	s.say("Counters that someone has deleted begin again.")
	s.count(forward.Counts{Counters: messages.Counters{Connections: 2}})
	s.wait(5 * time.Second)
	assert.Equal(t, uint64(7), s.ledger.Accounts["data"].Total.Connections)

	s.say("Clients meet the limits of flows and packets.")
	for refused := range uint64(5) {
		s.count(forward.Counts{Counters: messages.Counters{Connections: 2}, Refused: refused})
		s.reading.Excess = refused
		s.wait(time.Second)
	}
	assert.Equal(t, []string{"data"}, s.state.Full)
	assert.Equal(t, []messages.Limit{messages.LimitPackets}, s.state.AtLimit)
}

func TestAListenerWithManyFlowsIsFullThoughHAProxyIsReadMoreOften(t *testing.T) {
	s := untranscribed(t)
	s.change(withForwarded(messages.UDP))
	s.await("r1")
	for refused := range uint64(40) {
		s.count(forward.Counts{Active: 20_000, Refused: refused})
		s.wait(time.Second)
	}
	assert.Equal(t, []string{"data"}, s.state.Full)
	s.wait(30 * time.Second)
	assert.Empty(t, s.state.Full)
}

func TestANewcomerLeavesTheVIPToAPeerThatItCannotHearYet(t *testing.T) {
	s := untranscribed(t)
	s.silent["10.0.0.3"], s.unbound = true, []string{"front"}
	s.change(func(p *messages.Proxy) { p.Ports[0].Held = []netip.Prefix{netip.MustParsePrefix("10.0.0.9/24")} }, withPeer)
	s.wait(time.Second)
	s.unbound = nil
	s.repeatOrder()
	rank := func() keepalived.Rank { return emitted[Hold](s)[len(emitted[Hold](s))-1].Rank }

	s.wait(3 * time.Second)
	assert.Equal(t, keepalived.Unfit, rank())
	s.await("r1")
	assert.Equal(t, keepalived.Fit, rank())
}

func TestAMemberThatRefusesClientsFailsThoughItsProbesPass(t *testing.T) {
	s := transcribe(t)
	s.change(withForwarded(messages.UDP), withoutHTTP)
	s.await("r1")
	s.reading.Refusing = []netip.AddrPort{netip.MustParseAddrPort(secondAddress + ":53"), netip.MustParseAddrPort(memberAddress + ":54")}
	s.wait(15 * time.Second)
	assert.Equal(t, []netip.AddrPort{netip.MustParseAddrPort(memberAddress + ":53")}, s.rules.Listeners[0].Kept)
}

func TestHAProxyAndTheKernelComeAndGoWithTheirListeners(t *testing.T) {
	s := transcribe(t).serving(monitoredBy(messages.MonitorTCP))
	s.say("A UDP listener is reported as served only once the kernel has its rules.")
	s.slow["Forward"] = 3 * time.Second
	s.change(withForwarded(messages.UDP))
	s.wait(2 * time.Second)
	s.requireServes("r1")
	s.await("r2")
	clear(s.slow)

	s.say("If the kernel refuses them, HAProxy's listener goes on.")
	s.failing["Forward"] = errors.New("no such module")
	s.await("r2")
	assert.Equal(t, []string{"web"}, s.state.Listeners)
	clear(s.failing)

	s.say("HAProxy ends after its last listener, and its last connection.")
	s.carry(1, 1)
	s.change(withoutHTTP)
	s.await("r3")
	assert.NotNil(t, s.running)
	s.running.workers[s.running.Old[0]].listeners["web"] = master.Listener{}
	s.await("r3")
	assert.Nil(t, s.running)

	s.say("It returns with the next, and the rules go with theirs.")
	s.change(func(p *messages.Proxy) { p.Listeners, p.Pools = basicProxy().Listeners, basicProxy().Pools })
	s.await(s.ordered.Revision.Digest)
	assert.Equal(t, []string{"web"}, s.state.Listeners)
	assert.Zero(t, s.rules)
}

func TestARetiringProxyFinishesItsAssociations(t *testing.T) {
	for protocol, finishesAtOnce := range map[messages.Protocol]bool{messages.UDP: true, messages.SCTP: false} {
		t.Run(string(protocol), func(t *testing.T) {
			s := untranscribed(t)
			s.change(withForwarded(protocol), withoutHTTP)
			s.count(forward.Counts{Active: 1})
			s.await("r1")
			s.ordered.Retiring = true
			s.repeatOrder()
			s.wait(10 * time.Second)
			assert.Equal(t, finishesAtOnce, s.state.Finished)
			s.wait(messages.RetireGrace)
			assert.True(t, s.state.Finished)
			assert.Zero(t, s.rules)
		})
	}
}

func TestHoldingAVIP(t *testing.T) {
	s := transcribe(t)
	held := func(vips ...netip.Prefix) func(*messages.Proxy) {
		return func(p *messages.Proxy) { p.Ports[0].Held = vips }
	}
	ranks := func() (all []keepalived.Rank) {
		for _, effect := range emitted[Hold](s) {
			if len(all) == 0 || all[len(all)-1] != effect.Rank {
				all = append(all, effect.Rank)
			}
		}
		return all
	}
	s.say("The proxy stands for election once it serves, although its subnet has no gateway.")
	s.silent[gateway], s.unbound = true, []string{"front"}
	s.change(held(netip.MustParsePrefix("10.0.0.9/24")), withPeer)
	s.unbound = nil
	s.repeatOrder()
	s.await("r1")
	assert.Equal(t, []keepalived.Rank{keepalived.Unfit, keepalived.Fit}, ranks())
	assert.True(t, s.state.Holds)

	s.say("An agent's restart moves nothing.")
	s.restartAgent()
	s.await("r1")
	assert.Equal(t, []keepalived.Rank{keepalived.Fit}, ranks())

	s.say("A dead HAProxy does. The daemon can also prefer this proxy to the holder.")
	s.crashHAProxy()
	s.wait(5 * time.Second)
	s.change(func(p *messages.Proxy) { p.Preferred = true })
	s.await("r2")
	assert.Equal(t, []keepalived.Rank{keepalived.Unfit, keepalived.Fit, keepalived.Preferred}, ranks())

	s.say("Without keepalived it is not up.")
	s.failing["Hold"] = errors.New("keepalived has exited")
	s.wait(2 * time.Second)
	assert.False(t, s.state.Up)
	clear(s.failing)

	s.say("keepalived ends when the VIP is no longer held.")
	s.silent[gateway] = false
	s.change(held())
	s.await("r3")
	assert.False(t, s.state.Holds)
	assert.Nil(t, emitted[Hold](s)[len(emitted[Hold](s))-1].Proxy)
}
