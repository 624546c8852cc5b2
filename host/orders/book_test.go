package orders

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/reports"
	"ovnlb/messages"
)

func TestOnlyOrdersAfterTheLastAreTaken(t *testing.T) {
	book := NewBook(5, reports.New())
	for _, c := range []struct {
		why      string
		position messages.Position
		taken    bool
	}{
		{"a daemon without the lock", messages.Position{Sequence: 9}, false},
		{"a term below the one from before the restart", messages.Position{Term: 4, Sequence: 9}, false},
		{"the term from before the restart", messages.Position{Term: 5, Sequence: 7}, true},
		{"a repeat", messages.Position{Term: 5, Sequence: 7}, false},
		{"an order that was overtaken", messages.Position{Term: 5, Sequence: 6}, false},
		{"a new holder", messages.Position{Term: 6, Sequence: 1}, true},
		{"the deposed holder", messages.Position{Term: 5, Sequence: 8}, false},
	} {
		proxy := &messages.Proxy{ID: "p", LoadBalancerID: c.why}
		_, taken := book.Take(messages.AgentOrder{Position: c.position, Work: &messages.Work{Proxy: proxy}})
		assert.Equal(t, []bool{c.taken, c.taken}, []bool{taken, book.Proxies["p"] == proxy}, c.why)
	}
}

func TestAPortGoesWithItsLastLoadBalancer(t *testing.T) {
	book, position := NewBook(0, reports.New()), messages.Position{Term: 1}
	take := func(order messages.AgentOrder) {
		position.Sequence++
		order.Position = position
		book.Take(order)
	}
	var ids []messages.WorkID
	for _, id := range []string{"x", "y", "../z"} {
		work := messages.Work{Probes: &messages.Probes{LoadBalancerID: id, Port: messages.AgentPort{ID: "port"}}}
		ids = append(ids, work.ID())
		take(messages.AgentOrder{Work: &work})
	}

	take(messages.AgentOrder{Remove: &ids[0]})
	take(messages.AgentOrder{Remove: &messages.WorkID{Kind: messages.WorkIdlePort, ID: "port"}})
	assert.Len(t, book.Probes["port"], 1)
	take(messages.AgentOrder{Remove: &ids[1]})
	assert.Empty(t, book.Probes)
}
