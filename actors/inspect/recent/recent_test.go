package recent

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var needs = Needs{Refresh: 5 * time.Second, Wait: 2 * time.Second, Expire: 30 * time.Second}

// counting answers with the number of the attempt, after the delay.
func counting(delay *atomic.Int64) *Answer[int64] {
	var attempts atomic.Int64
	return New(time.Minute, func(ctx context.Context) (int64, error) {
		select {
		case <-time.After(time.Duration(delay.Load())):
			return attempts.Add(1), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

func expect(t *testing.T, a *Answer[int64], want int64) {
	t.Helper()
	got, err := a.Get(t.Context(), needs)
	assert.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestCallersShareAnAnswerUntilItIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay atomic.Int64
		delay.Store(int64(time.Second))
		a := counting(&delay)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { expect(t, a, 1) })
		}
		callers.Wait()
		time.Sleep(9 * time.Second)
		expect(t, a, 1) // It is older than Refresh, but took a second to get.
		time.Sleep(time.Second)
		expect(t, a, 2)
	})
}

func TestASilentServiceDelaysOneCallerAndIsThenReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay atomic.Int64
		a := counting(&delay)
		expect(t, a, 1)
		delay.Store(int64(time.Hour))
		time.Sleep(needs.Refresh)

		start := time.Now()
		expect(t, a, 1)
		expect(t, a, 1)
		assert.Equal(t, needs.Wait, time.Since(start))

		time.Sleep(needs.Expire)
		_, err := a.Get(t.Context(), needs)
		require.ErrorIs(t, err, ErrNoAnswer)
		time.Sleep(40 * time.Second)
		_, err = a.Get(t.Context(), needs)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		delay.Store(0)
		time.Sleep(time.Minute)
		expect(t, a, 2)
	})
}

func TestOneSlowAnswerDoesNotMakeTheNextOnesOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		current := Needs{Refresh: time.Second, Wait: 3 * time.Second, Expire: 4 * time.Second, Current: true}
		var delay atomic.Int64
		delay.Store(int64(20 * time.Second))
		a := counting(&delay)
		_, err := a.Get(t.Context(), current)
		require.ErrorIs(t, err, ErrNoAnswer)
		delay.Store(0)
		time.Sleep(20 * time.Second)

		attempt, err := a.Get(t.Context(), current)
		require.NoError(t, err)
		assert.EqualValues(t, 2, attempt)
	})
}
