package life

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

func TestPorts(t *testing.T) {
	s := transcribe(t).serving()
	s.say("A change waits 10 seconds for a new port to be bound, and then says what to check.")
	s.unbound = []string{"extra"}
	s.change(func(p *messages.Proxy) { p.Ports[1].ID = "extra" })
	s.wait(bindPatience - time.Second)
	s.requireServes("r1")
	s.wait(2 * time.Second)
	s.requireServes("r2")
	assert.Contains(t, s.state.Problem, "has not bound port extra")

	s.say("A port that is no longer wanted stays until the earlier worker has finished.")
	s.carry(1, 1)
	old := s.current()
	s.change(func(p *messages.Proxy) { p.Ports = p.Ports[:1] })
	s.wait(5 * time.Second)
	for _, wire := range emitted[Wire](s) {
		assert.True(t, wire.KeepOldPorts)
	}
	old.listeners["web"] = master.Listener{}
	s.wait(3 * time.Second)
	assert.False(t, emitted[Wire](s)[len(emitted[Wire](s))-1].KeepOldPorts)

	s.say("The proxy is down while its front port is not bound, whatever a probe from before says.")
	s.latency = 700 * time.Millisecond
	s.wait(1500 * time.Millisecond)
	s.unbound = []string{"front"}
	s.repeatOrder()
	s.wait(2 * time.Second)
	assert.False(t, s.state.Up)
}

func TestReachability(t *testing.T) {
	const peer = "10.0.0.3"
	s := transcribe(t).serving(func(p *messages.Proxy) {
		p.Peers = []messages.Peer{{ID: "peer", Address: netip.MustParseAddr(peer)}}
	})
	s.say("A peer is gone at its third silence.")
	s.silent[peer] = true
	s.wait(2 * time.Second)
	assert.Equal(t, map[string]bool{"peer": true}, s.state.Peers)
	s.wait(2 * time.Second)
	assert.Equal(t, map[string]bool{"peer": false}, s.state.Peers)

	s.say("While the gateway is silent the proxy is down, and says nothing about its peers.")
	s.silent[gateway] = true
	s.wait(4 * time.Second)
	assert.False(t, s.state.Up)
	assert.Empty(t, s.state.Peers)

	s.say("A gateway and a peer that have become slow are measured with more patience, and are then waited for.")
	clear(s.silent)
	s.latency = 2 * time.Second
	s.wait(30 * time.Second)
	s.requireServes("r1")
	assert.Equal(t, map[string]bool{"peer": true}, s.state.Peers)
}
