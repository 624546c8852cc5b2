package life

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy"
)

func TestFailingStartsBackOff(t *testing.T) {
	serving, next, now := &haproxy.Plan{}, &haproxy.Plan{}, time.Unix(1000, 0)
	var f failure
	var pauses []time.Duration
	for range 4 {
		f = f.add(next, serving, errors.New("failed"), now)
		assert.True(t, f.holdsBack(next, serving))
		assert.False(t, f.holdsBack(serving, serving), "what has served must start at once")
		f = f.add(serving, serving, errors.New("failed"), now)
		assert.True(t, f.holdsBack(next, serving) && f.holdsBack(serving, serving))
		pauses, now = append(pauses, f.retryAt.Sub(now)), f.retryAt
	}
	assert.Equal(t, []time.Duration{4 * time.Second, 16 * time.Second, 30 * time.Second, 30 * time.Second}, pauses)
}
