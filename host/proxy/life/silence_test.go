package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
)

const never = time.Duration(0)

// givenUpAfter polls a silent process for an hour. Between two polls it runs for as long as its activity says.
func givenUpAfter(each jail.Activity, giveUp func(s silence, began time.Time) bool) time.Duration {
	began, s, activity := time.Unix(1000, 0), silence{}, each
	for now := began; now.Sub(began) < time.Hour; activity.Ran += each.Ran {
		asked := now
		now = now.Add(master.Patience)
		if s = s.add(asked, now, activity); giveUp(s, began) {
			return now.Sub(began)
		}
	}
	return never
}

func TestOnlyAProcessThatWillNotGoOnIsGivenUp(t *testing.T) {
	const second, minute = time.Second, time.Minute
	for name, c := range map[string]struct {
		activity         jail.Activity
		serving, loading time.Duration
	}{
		"stopped":                   {jail.Activity{Stopped: true}, 6 * second, 30 * second},
		"deadlocked":                {jail.Activity{}, 6 * second, 30 * second},
		"only serving its timers":   {jail.Activity{Ran: time.Millisecond}, 6 * second, 30 * second},
		"stuck in the kernel":       {jail.Activity{Blocked: true}, minute, minute},
		"never given a processor":   {jail.Activity{Runnable: true}, never, 10 * minute},
		"working between the polls": {jail.Activity{Ran: 50 * time.Millisecond}, never, 10 * minute},
		"busy":                      {jail.Activity{Runnable: true, Ran: 2 * second}, never, 10 * minute},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.serving, givenUpAfter(c.activity, func(s silence, _ time.Time) bool { return s.frozen() }))
			assert.Equal(t, c.loading, givenUpAfter(c.activity, func(s silence, began time.Time) bool {
				return LoadWatch{began, s}.Stalled()
			}))
		})
	}
}

func TestAnAnswerNeedsBothTheMasterAndTheWorker(t *testing.T) {
	const worker, other = 3, 4
	runnable, stopped := jail.Activity{Runnable: true}, jail.Activity{Stopped: true}
	coming := func(activities map[int]jail.Activity) bool { return AnswerIsComing(activities, worker) }
	assert.True(t, coming(map[int]jail.Activity{worker: runnable}))
	assert.True(t, coming(map[int]jail.Activity{master.Number: runnable}))
	assert.False(t, coming(map[int]jail.Activity{other: runnable}))
	assert.False(t, coming(map[int]jail.Activity{master.Number: runnable, worker: stopped}))
	assert.False(t, coming(map[int]jail.Activity{master.Number: stopped, worker: runnable}))
}
