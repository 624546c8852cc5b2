package host

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func TestDeletedListenerLeavesTheLedgerOnceItsTrafficIsReceipted(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	ledger := func() string {
		text, err := os.ReadFile(filepath.Join(n.directory(proxy), "traffic.json"))
		require.NoError(t, err)
		return string(text)
	}
	n.serve(proxy)
	s.answers(address(proxy), 2)
	proxy.Listeners[0].ID, proxy.Listeners[0].Port = "other", 81
	n.serve(proxy)
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, ledger(), "unused_since") })
	traffic := n.awaitConnections(proxy, 2, 0)

	n.mu.Lock()
	n.receipts = []messages.Receipt{{ProxyID: proxy.ID, ListenerID: "web", Epoch: traffic.Epoch, Total: traffic.Total}}
	n.mu.Unlock()

	s.eventually(func(t *assert.CollectT) {
		assert.Empty(t, look(n, func() messages.Traffic { return n.traffic[trafficKey{proxy.ID, "web"}] }).Epoch)
	})
	assert.NotContains(t, ledger(), `"web"`)
	assert.Contains(t, ledger(), `"other"`)
}
