// Package backoff spaces out the attempts at work that keeps failing.
package backoff

import "time"

// Next returns the delay that follows last, which is zero before the first failure. It doubles the
// delay up to limit. It never returns less than first, so that a small limit cannot cause a busy loop.
func Next(last, first, limit time.Duration) time.Duration {
	return max(first, min(2*last, limit))
}
