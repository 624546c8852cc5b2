package balancer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestACallThatLacksAPoolsPersistenceOmitsSomething(t *testing.T) {
	with := func(pool messages.Pool) messages.LoadBalancer {
		pool.ID = "pool"
		return messages.LoadBalancer{ID: "lb", Pools: []messages.Pool{pool}}
	}
	for _, sticky := range []messages.Pool{{Persistence: 360}, {Settings: messages.PoolSettings{Persistence: "HTTP_COOKIE"}}} {
		assert.True(t, omits(with(messages.Pool{}), with(sticky)))
		assert.False(t, omits(with(sticky), with(sticky)))
	}
}
