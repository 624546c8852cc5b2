package life

import (
	"time"

	"ovnlb/backoff"
	"ovnlb/host/haproxy"
)

const maxRetryDelay = 30 * time.Second

// failure is the last start or reload that failed, until all is well again. Each attempt costs processor
// time, and may disturb the worker that is serving, so the delay before the next one doubles.
type failure struct {
	plan    *haproxy.Plan
	err     error
	delay   time.Duration
	retryAt time.Time
}

// add notes one more. A new plan starts with a short delay, unless even the plan that has served is failing.
func (f failure) add(plan, serving *haproxy.Plan, err error, now time.Time) failure {
	var last time.Duration
	if f.err != nil && (f.plan == plan || f.plan == serving || plan == serving) {
		last = f.delay
	}
	delay := backoff.Next(last, retryDelay, maxRetryDelay)
	return failure{plan, err, delay, now.Add(delay)}
}

// holdsBack reports whether a plan must wait for retryAt. The plan that has served starts at once when only the
// next one has failed. When both fail they must not take turns with no pause.
func (f failure) holdsBack(plan, serving *haproxy.Plan) bool {
	return f.plan == plan || f.plan == serving
}
