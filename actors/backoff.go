package actors

import (
	"math/rand/v2"
	"time"
)

const firstRetry = 40 * time.Millisecond

// backoff doubles a delay up to a limit, with jitter so that actors do not retry in step.
type backoff struct{ delay time.Duration }

func (b *backoff) next(limit time.Duration) time.Duration {
	b.delay = max(firstRetry, min(2*b.delay, limit))
	return b.delay/2 + rand.N(b.delay/2)
}
