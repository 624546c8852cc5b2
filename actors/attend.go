package actors

import (
	"context"
	"fmt"
	"reflect"
	"runtime/debug"
)

// attending runs a slow reading of Octavia aside, so that neither a user nor a failed probe waits
// for it. It gives errBusy as soon as a request or a change of the rows has made it pointless.
func attending[T any](ctx context.Context, b *balancer, read func(context.Context, string) (T, error)) (T, error) {
	var (
		result, none T
		err          error
		crash        string
	)
	reading, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if reason := recover(); reason != nil {
				crash = fmt.Sprintf("%v\n%s", reason, debug.Stack())
			}
		}()
		result, err = read(reading, b.id)
	}()
	defer func() {
		cancel()
		if <-done; crash != "" {
			panic(crash) // as the actor's own
		}
	}()
	if !b.attendUntil(ctx, done) {
		return none, errBusy
	}
	return result, err
}

// attendUntil follows wake-ups, and reports whether done came before a request or another row did.
func (b *balancer) attendUntil(ctx context.Context, done <-chan struct{}) bool {
	bell := make(chan struct{}, 1)
	b.locked(func() { b.bell = bell })
	defer b.locked(func() { b.bell = nil })
	before, _ := b.read(b.id)
	for !b.hasRequest() {
		if err := b.followIfWoken(ctx); err != nil {
			b.worker.failed(err)
		}
		if now, _ := b.read(b.id); !reflect.DeepEqual(before, now) {
			break
		}
		b.worker.enter("asking Octavia")
		select {
		case <-done:
			return true
		case <-bell:
		}
	}
	return false
}
