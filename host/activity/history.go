// Package activity turns HAProxy's totals, which count from the start of a worker, into what each member has
// been sent recently. It does no I/O and reads no clock.
package activity

import (
	"math"
	"strings"
	"time"

	"ovnlb/messages"
)

// Server is a member in one of its pool's backends.
type Server struct{ Backend, MemberID string }

// Totals are a server's, since its worker began.
type Totals struct {
	Requests, Errors, Queued, Active uint64
	// Milliseconds is HAProxy's moving average, into which Timed requests have gone.
	Timed, Milliseconds uint64
}

// Sample is what the current worker said at one time. It leaves out the servers that have had no request.
type Sample struct {
	At          time.Time
	Worker      int
	Uptime      time.Duration
	DroppedLogs uint64
	Servers     map[Server]Totals
}

// follows reports whether both samples are of one worker. A new HAProxy numbers its workers from the start again.
func (s Sample) follows(earlier Sample) bool {
	return s.Worker == earlier.Worker && s.Uptime+2*time.Second >= earlier.Uptime+s.At.Sub(earlier.At)
}

// spacing is the least time between the samples that are kept, however often someone asks.
const spacing = 5 * time.Second

// History is ready for use at its zero value.
type History struct {
	// runs has the samples of each worker, oldest first. The first of a run is what the rest are counted from.
	runs [][]Sample
}

// Last returns the time of the latest sample, or zero.
func (h *History) Last() time.Time {
	if len(h.runs) == 0 {
		return time.Time{}
	}
	run := h.runs[len(h.runs)-1]
	return run[len(run)-1].At
}

// Add takes in a sample, and returns how many log lines HAProxy has dropped since the one before.
func (h *History) Add(sample Sample) (dropped uint64) {
	defer h.forget(sample.At)
	if len(h.runs) > 0 {
		run := &h.runs[len(h.runs)-1]
		if n, last := len(*run), (*run)[len(*run)-1]; sample.follows(last) {
			if n > 2 && sample.At.Sub((*run)[n-2].At) < spacing {
				*run = (*run)[:n-1]
			}
			*run = append(*run, sample)
			return since(last.DroppedLogs, sample.DroppedLogs)
		}
	}
	if len(h.runs) == 0 && sample.Uptime > messages.ActivityWindow { // Nobody knows when its requests came.
		h.runs = [][]Sample{{sample}}
		return 0
	}
	h.runs = append(h.runs, []Sample{{At: sample.At, Worker: sample.Worker}, sample})
	return sample.DroppedLogs
}

// forget keeps one sample from before the window, to count from.
func (h *History) forget(now time.Time) {
	for {
		switch run := h.runs[0]; {
		case len(run) > 1 && now.Sub(run[1].At) > messages.ActivityWindow:
			h.runs[0] = run[1:]
		case len(run) == 1 && len(h.runs) > 1:
			h.runs = h.runs[1:]
		default:
			return
		}
	}
}

// Recent returns, by member, what was sent in the window that ends with the latest sample.
func (h *History) Recent() map[string]messages.Activity {
	members := map[string]messages.Activity{}
	for i, run := range h.runs {
		for server, now := range run[len(run)-1].Servers {
			before := run[0].Servers[server]
			if now.Requests < before.Requests { // The server was removed, and added again.
				before = Totals{}
			}
			own := messages.Activity{Requests: now.Requests - before.Requests, Milliseconds: recentMean(before, now)}
			own.Errors = min(since(before.Errors, now.Errors), own.Requests)
			if i == len(h.runs)-1 {
				own.Queued, own.Active = now.Queued, now.Active
			}
			if own.Requests+own.Queued+own.Active > 0 && !strings.HasPrefix(server.Backend, "_") {
				members[server.MemberID] = members[server.MemberID].Plus(own)
			}
		}
	}
	return members
}

func since(before, now uint64) uint64 { return now - min(before, now) }

// memory is how many requests HAProxy's moving average spans. Up to that many it is a plain mean.
const memory = 512

// recentMean takes the earlier requests out of the moving average, so that a member is neither excused nor blamed
// for its past. The average is rounded to a millisecond, and a few requests hardly move it. So the result departs from
// the average only as far as the rounding cannot account for.
func recentMean(before, now Totals) float64 {
	average := float64(now.Milliseconds)
	if now.Timed <= before.Timed {
		return average
	}
	earlierShare := float64(min(before.Timed, memory)) / float64(min(now.Timed, memory)) *
		math.Pow(1-1.0/memory, float64(since(max(before.Timed, memory), now.Timed)))
	mean := (average - earlierShare*float64(before.Milliseconds)) / (1 - earlierShare)
	doubt := (1 + earlierShare) / (1 - earlierShare)
	return max(0, min(max(average, mean-doubt), mean+doubt))
}
