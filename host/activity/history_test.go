package activity

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

// worker counts as HAProxy does.
type worker struct {
	number  int
	started time.Time
	totals  Totals
	sum     uint64
}

func (w *worker) serve(requests, errors, milliseconds uint64) {
	w.totals.Errors += errors
	for range requests {
		if w.totals.Requests++; w.totals.Requests > memory {
			w.sum -= (w.sum + memory - 1) / memory
		}
		w.sum += milliseconds
	}
	span := min(w.totals.Requests, memory)
	w.totals.Timed, w.totals.Milliseconds = w.totals.Requests, (w.sum+span-1)/span
}

func (w *worker) sample(at time.Time) Sample {
	return Sample{At: at, Worker: w.number, Uptime: at.Sub(w.started), Servers: map[Server]Totals{{"pool", "m"}: w.totals}}
}

var start = time.Unix(1e9, 0)

func TestThePastNeitherExcusesNorBlames(t *testing.T) {
	for _, c := range []struct{ earlier, before, now uint64 }{{5000, 5, 800}, {5000, 800, 5}, {100, 800, 5}, {400, 5, 800}} {
		var h History
		w := &worker{number: 2, started: start}
		w.serve(c.earlier, 90, c.before)
		h.Add(w.sample(start.Add(10 * time.Second)))
		w.serve(40, 3, c.now)
		h.Add(w.sample(start.Add(time.Hour)))

		recent := h.Recent()["m"]
		assert.InDelta(t, c.now, recent.Milliseconds, 60, c)
		recent.Milliseconds = 0
		assert.Equal(t, messages.Activity{Requests: 40, Errors: 3}, recent)

		h.Add(w.sample(start.Add(time.Hour + messages.ActivityWindow + time.Second)))
		assert.Empty(t, h.Recent())
	}
}

func TestANewWorkerAddsToTheOldOnesFigures(t *testing.T) {
	var h History
	old := &worker{number: 2, started: start.Add(-time.Hour)}
	old.serve(1000, 0, 10)
	h.Add(old.sample(start))
	assert.Empty(t, h.Recent(), "an agent that has just started cannot tell when those came")
	old.serve(10, 1, 10)
	h.Add(old.sample(start.Add(10 * time.Second)))

	restarted := &worker{number: 2, started: start.Add(15 * time.Second)}
	restarted.serve(2000, 2, 10)
	sample := restarted.sample(start.Add(20 * time.Second))
	sample.DroppedLogs = 7
	assert.EqualValues(t, 7, h.Add(sample))
	for range 100 {
		sample.At = sample.At.Add(time.Millisecond)
		assert.Zero(t, h.Add(sample))
	}

	assert.Equal(t, messages.Activity{Requests: 2010, Errors: 3, Milliseconds: 10}, h.Recent()["m"])
	assert.Len(t, h.runs[1], 3, "questions do not make the history grow")
}
