package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/jail"
	"ovnlb/messages"
)

func TestAProxyAtItsLimitIsShownAsSuchAndIsNotReplaced(t *testing.T) {
	s := transcribe(t).serving()

	s.say("It uses all its processor time, and answers no poll. It still counts as up, since it serves as fast as it may.")
	s.busy, s.running.hung[s.running.Current] = 1, jail.Activity{Runnable: true}
	s.wait(5 * time.Minute)
	assert.Equal(t, []messages.Limit{messages.LimitCPU}, s.state.AtLimit)
	assert.Empty(t, emitted[Kill](s))
	s.requireServes("r1")

	s.say("Its clients turn to filling its memory.")
	clear(s.running.hung)
	s.busy, s.usage.Memory = 0, 600<<20
	s.wait(time.Minute)
	assert.Equal(t, []messages.Limit{messages.LimitMemory}, s.state.AtLimit)

	s.say("They go away.")
	s.usage.Memory = 0
	s.wait(limitMemory + 3*time.Second)
	assert.Empty(t, s.state.AtLimit)
}

func TestARetiringProxyKeepsItsConnectionsForAsLongAsTheOperatorAllows(t *testing.T) {
	s := transcribe(t).serving()
	s.carry(1, 1)

	s.say("A drain gives its one connection an hour.")
	s.ordered.Retiring, s.ordered.GraceSeconds = true, 3600
	s.repeatOrder()
	s.wait(30 * time.Minute)
	assert.Equal(t, uint64(1), s.state.Open)

	s.say("The operator stops waiting.")
	s.ordered.GraceSeconds = 1
	s.repeatOrder()
	s.wait(time.Second)
	assert.True(t, s.state.Finished)
}
