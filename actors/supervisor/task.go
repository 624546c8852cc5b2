package supervisor

import (
	"context"
	"runtime/debug"
)

// Panic is a crash with the place where it happened. An actor may panic with the one from its task.
type Panic struct {
	Reason any
	Stack  []byte
}

// Try returns nil unless the work panics.
func Try(work func()) (crash *Panic) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case *Panic:
			crash = reason
		default:
			crash = &Panic{reason, debug.Stack()}
		}
	}()
	work()
	return nil
}

// TaskEnded is the message with which a task answers.
type TaskEnded[T any] struct {
	Task  T
	Panic *Panic
}

// Go runs slow work beside an actor, which meanwhile must not touch the task. The task comes back
// in a TaskEnded, even if the work panics or is cancelled.
func Go[T any](owner *Ref, task T, work func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(owner.Context())
	s := owner.supervisor
	s.tasks.Add(1)
	s.workers.Schedule(func() {
		defer s.tasks.Done()
		defer cancel()
		owner.Send(TaskEnded[T]{task, Try(func() { work(ctx) })})
	})
	return cancel
}
