package backoff

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDelaysDoubleFromTheFirstToTheLimit(t *testing.T) {
	var delay time.Duration
	for _, seconds := range []int{1, 2, 4, 5, 5} {
		delay = Next(delay, time.Second, 5*time.Second)
		assert.Equal(t, time.Duration(seconds)*time.Second, delay)
	}
}

func TestALimitBelowTheFirstDelayIsIgnored(t *testing.T) {
	assert.Equal(t, time.Second, Next(time.Minute, time.Second, 0))
}
