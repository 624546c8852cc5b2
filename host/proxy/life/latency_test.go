package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProbesAreAsPatientAsTheAnswersAreSlow(t *testing.T) {
	l := latency(0).after(time.Millisecond)
	assert.Equal(t, minProbeTimeout, l.timeout())
	assert.Equal(t, maxProbeTimeout, l.after(time.Minute).timeout())
	l = l.after(2 * time.Second)
	assert.Equal(t, 6*time.Second, l.timeout())
	assert.Greater(t, l.after(time.Millisecond).timeout(), 5*time.Second)
	for range 60 {
		l = l.after(time.Millisecond)
	}
	assert.Equal(t, minProbeTimeout, l.timeout())
}
