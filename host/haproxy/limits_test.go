package haproxy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

func TestASmallProxyTakesOnlyTheConnectionsThatItsMemoryHasBuffersFor(t *testing.T) {
	usual := haproxy.Limits{Connections: 20_000, MostConnections: 500_000, MemoryMiB: 1024}
	for _, c := range []struct {
		size           messages.Size
		unasked, asked int
	}{
		{messages.Size{}, 20_000, 65_536},
		{messages.Size{MemoryMiB: 256}, 5_000, 16_384},
		{messages.Size{MemoryMiB: 2048}, 20_000, 131_072},
		{messages.Size{MemoryMiB: 256, Connections: 30_000}, 30_000, 30_000},
	} {
		limits := usual.For(c.size)
		assert.Equal(t, []int{c.unasked, c.asked}, []int{limits.Connections, limits.MostConnections}, "%+v", c.size)
	}
	usual.Connections = 100_000
	assert.Equal(t, 32_768, usual.For(messages.Size{MemoryMiB: 512}).Connections)
}
