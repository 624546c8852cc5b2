// Package recent remembers the answer to a slow question, so that a page, a command or a scrape
// neither waits long for another service nor loads it.
package recent

import (
	"context"
	"errors"
	"sync"
	"time"
)

// An answer is kept for at least this many times what it took to get, which keeps the other
// service's share of our questions small however large the cloud is.
const restFactor = 10

// ErrNoAnswer means that the question is still being asked, and no earlier answer is new enough.
var ErrNoAnswer = errors.New("no answer yet")

// Needs says how new an answer must be.
type Needs struct {
	// Refresh is the age from which the question is asked again.
	Refresh time.Duration
	// Wait is how long after its start that attempt is waited for.
	Wait time.Duration
	// Expire is the age up to which the earlier answer is given if the attempt takes longer.
	Expire time.Duration
	// Current means that an answer is shown as the present state. However long it took to get, it is then
	// asked for again when half of Expire has passed, and is never given after Expire.
	Current bool
}

// Answer asks only on demand, and one attempt at a time. An error is remembered like any answer.
type Answer[T any] struct {
	ask     func(context.Context) (T, error)
	timeout time.Duration

	mu              sync.Mutex
	value           T
	err             error
	started, learnt time.Time
	took            time.Duration
	asking          chan struct{} // is closed when the attempt ends, and nil between attempts
}

// New prepares a question whose attempts each end after the timeout.
func New[T any](timeout time.Duration, ask func(context.Context) (T, error)) *Answer[T] {
	return &Answer[T]{ask: ask, timeout: timeout}
}

// Get returns the latest answer. An attempt that it gives up on goes on for later callers.
func (a *Answer[T]) Get(ctx context.Context, needs Needs) (value T, err error) {
	a.mu.Lock()
	rest := restFactor * a.took
	if a.err != nil {
		rest = min(rest, a.timeout) // A recovery should not go unseen for ten timeouts.
	}
	if needs.Current {
		rest = min(rest, needs.Expire/2)
	}
	if a.asking == nil && time.Since(a.learnt) >= max(needs.Refresh, rest) {
		a.started, a.asking = time.Now(), make(chan struct{})
		go a.attempt()
	}
	asking, deadline := a.asking, a.started.Add(needs.Wait)
	a.mu.Unlock()

	if asking != nil {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		select {
		case <-asking:
		case <-ctx.Done():
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asking != nil && time.Since(a.learnt) > max(needs.Expire, 2*rest) {
		return value, ErrNoAnswer
	}
	return a.value, a.err
}

// Renew asks now, whatever is remembered, and remembers the answer.
func (a *Answer[T]) Renew(ctx context.Context) (T, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timeout)
	defer cancel()
	started := time.Now()
	value, err := a.ask(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.value, a.err, a.learnt, a.took = value, err, time.Now(), time.Since(started)
	return value, err
}

func (a *Answer[T]) attempt() {
	_, _ = a.Renew(context.Background()) // Get reads what it has remembered.
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.asking)
	a.asking = nil
}
