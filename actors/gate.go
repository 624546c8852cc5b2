package actors

import "context"

// gate bounds how many actors do one kind of work at once.
type gate chan struct{}

// Each kind of work has its own gate, so that background work cannot hold up what users wait for.
type gates struct {
	following gate // wake-ups, of which there can be one for every load balancer at once
	verifying gate // routine comparisons with Octavia
	rescuing  gate // recoveries of requests
	// The driver-agent forks at most 50 processes for statuses.
	completing gate
	informing  gate // statuses of health alone
}

func newGates() gates {
	return gates{
		following: make(gate, 32), verifying: make(gate, 2), rescuing: make(gate, 8),
		completing: make(gate, 32), informing: make(gate, 8),
	}
}

// enter waits for a place. It gives up when the worker is poked and has something more pressing.
func (g gate) enter(ctx context.Context, w *worker, pressed func() bool) bool {
	for {
		select {
		case g <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		case <-w.nudge:
			if pressed() {
				w.poke()
				return false
			}
		}
	}
}

func (g gate) leave() { <-g }
