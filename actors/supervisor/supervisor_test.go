package supervisor

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inbox is an actor that hands each message to the test, and crashes on the word "crash".
type inbox chan any

func (i inbox) Receive(message any) {
	if message == "crash" {
		panic("as asked")
	}
	i <- message
}

func (i inbox) produce(*Ref) Actor { return i }

func (i inbox) expect(t *testing.T, messages ...any) {
	t.Helper()
	for _, want := range messages {
		require.Equal(t, want, i.next(t))
	}
}

func (i inbox) next(t *testing.T) any {
	select {
	case message := <-i:
		return message
	case <-time.After(time.Minute):
		t.Fatal("no message has come")
		return nil
	}
}

func start(t *testing.T) *Supervisor {
	s := New(zerolog.Nop(), func(string) {})
	t.Cleanup(s.Stop)
	return s
}

func TestCrashLosesOnlyItsOwnMessage(t *testing.T) {
	in := make(inbox)
	ref := start(t).Spawn("kind", "id", in.produce)

	for _, message := range []any{1, "crash", 2, "crash", 3} {
		ref.Send(message)
	}

	in.expect(t, Started{}, 1, Started{Restarted: true}, 2, Started{Restarted: true}, 3)
	assert.Equal(t, 2, ref.Snapshot().Restarts)
}

func TestBurstOfNudgesIsOneMessage(t *testing.T) {
	in := make(inbox)
	ref := start(t).Spawn("kind", "id", in.produce)

	for _, message := range []any{"a", "b", "a", "a"} {
		ref.Nudge(message)
	}
	ref.Send("end")

	in.expect(t, Started{}, "a", "b", "end")
	ref.Nudge("a")
	in.expect(t, "a")
}

func TestActorWithUnreadMessagesIsNotRetired(t *testing.T) {
	in := make(inbox)
	directory := start(t).NewDirectory("kind", "", func(string) Producer { return in.produce })
	directory.Send("key", 1)

	assert.False(t, directory.Retire("key"))

	in.expect(t, Started{}, 1)
	assert.True(t, directory.Retire("key"))
	directory.Send("key", 2)
	in.expect(t, Started{}, 2)
}

func TestLimiterHandsSlotsOnInOrder(t *testing.T) {
	s, limiter, in := start(t), NewLimiter(1), make(inbox)
	other := func(*Ref) Actor { return make(inbox, 9) }
	holder, impatient, next := s.Spawn("", "1", other), s.Spawn("", "2", other), s.Spawn("", "3", in.produce)
	require.True(t, limiter.Acquire(holder))
	require.False(t, limiter.Acquire(impatient))
	require.False(t, limiter.Acquire(next))

	limiter.Release(impatient)
	limiter.Release(holder)

	in.expect(t, Started{}, Granted{limiter})
	assert.False(t, limiter.Acquire(holder))
}

func TestTaskComesBackThoughItPanics(t *testing.T) {
	in := make(inbox)
	ref := start(t).Spawn("kind", "id", in.produce)
	in.expect(t, Started{})

	Go(ref, "task", func(context.Context) { panic("as asked") })

	ended := in.next(t).(TaskEnded[string])
	assert.Equal(t, "task", ended.Task)
	assert.Equal(t, "as asked", ended.Panic.Reason)
}
