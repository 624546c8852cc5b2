package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy/master"
)

func TestConnectionLimit(t *testing.T) {
	s := transcribe(t).serving()
	stay := func(full bool, duration time.Duration) {
		s.current().listeners["web"] = master.Listener{Active: map[bool]uint64{true: 100}[full]}
		s.wait(duration)
	}
	s.say("A moment at the limit is not reported.")
	stay(true, time.Second)
	stay(false, 7*time.Second)
	assert.Empty(t, emitted[ReportProxy](s))

	s.say("A listener that stays there is, until it has had room for a while.")
	stay(true, 4*time.Second)
	stay(false, 2*time.Second)
	assert.Equal(t, []string{"web"}, s.state.Full)
	stay(false, 5*time.Second)
	assert.Empty(t, s.state.Full)
}
