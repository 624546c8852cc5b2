package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Ref is the address of an actor, across its restarts. No method waits for the actor.
type Ref struct {
	*Trace
	supervisor *Supervisor

	mu  sync.Mutex
	pid *actor.PID
	// early holds what was sent before the supervisor had spawned the actor.
	early []any
	// unread counts the messages that the actor has not begun to handle, and nudges lists those among them.
	unread  int
	nudges  []nudge
	timer   *time.Timer
	stopped bool
}

type nudge struct{ message any }

// Context ends when the supervisor stops.
func (r *Ref) Context() context.Context { return r.supervisor.alive }

// Send puts a message in the mailbox.
func (r *Ref) Send(message any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.send(message)
}

// Nudge sends a comparable message, unless an equal one is still unread. A burst so becomes one.
func (r *Ref) Nudge(message any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := (nudge{message}); !slices.Contains(r.nudges, n) {
		r.nudges = append(r.nudges, n)
		r.send(n)
	}
}

func (r *Ref) send(message any) {
	r.unread++
	switch {
	case r.stopped:
	case r.pid == nil:
		r.early = append(r.early, message)
	default:
		r.supervisor.root.Send(r.pid, message)
	}
}

func (r *Ref) attach(pid *actor.PID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, message := range r.early {
		r.supervisor.root.Send(pid, message)
	}
	r.pid, r.early = pid, nil
	if r.stopped {
		r.supervisor.root.Stop(pid)
	}
}

func (r *Ref) taken(n nudge) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unread--
	r.nudges = slices.DeleteFunc(r.nudges, func(other nudge) bool { return other == n })
}

// SetTimer asks for a Tick at a time, in place of any that was asked for before.
func (r *Ref) SetTimer(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil {
		r.timer = time.AfterFunc(time.Until(at), func() { r.Nudge(Tick{}) })
	} else {
		r.timer.Reset(time.Until(at))
	}
}

// IfNoMail runs a quick action only if the mailbox is empty, and keeps it empty meanwhile.
func (r *Ref) IfNoMail(action func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unread == 0 {
		action()
	}
	return r.unread == 0
}

// stop ends the actor for good. The caller holds the mutex.
func (r *Ref) stop() {
	r.stopped = true
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.pid != nil {
		r.supervisor.root.Stop(r.pid)
	}
}
