package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func (s *story) receipt(connections uint64) {
	s.send(Receipted{Receipt: messages.Receipt{
		ListenerID: "web", Epoch: "epoch", Total: messages.Counters{Connections: connections},
	}})
}

func TestDeletedListeners(t *testing.T) {
	s := transcribe(t).serving()
	listeners := s.ordered.Listeners
	deleteAfter := func(connections uint64) {
		s.carry(connections, 0)
		s.change(func(p *messages.Proxy) { p.Listeners = nil })
		s.wait(5 * time.Second)
	}
	withdrawn := func() bool {
		saves := emitted[SaveTraffic](s)
		return len(saves) > 0 && assert.ObjectsAreEqual(saves[len(saves)-1].Reports,
			[]messages.Traffic{{ProxyID: "proxy", ListenerID: "web"}})
	}
	s.say("A deleted listener is withdrawn once Octavia has all its traffic.")
	deleteAfter(5)
	s.receipt(4)
	assert.False(t, withdrawn())
	s.receipt(5)
	assert.True(t, withdrawn())
	assert.Empty(t, s.ledger.Accounts)

	s.say("If it comes back, it counts from zero, and a late receipt does not apply to it.")
	s.change(func(p *messages.Proxy) { p.Listeners = listeners })
	s.wait(3 * time.Second)
	s.receipt(5)
	assert.Equal(t, map[string]account{"web": {}}, s.ledger.Accounts)

	s.say("With no receipt it is withdrawn after an hour, which a restart of the agent does not prolong.")
	deleteAfter(2)
	s.wait(receiptPatience / 2)
	s.restartAgent()
	s.wait(receiptPatience/2 - time.Minute)
	assert.False(t, withdrawn())
	s.wait(time.Minute)
	assert.True(t, withdrawn())
}
