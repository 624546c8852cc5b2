package actors

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"ovnlb/actors/inspect"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"
)

const historyLength = 12

// The states that every kind of worker has. At work, a state says what is being done.
const (
	stateIdle       = "idle"
	stateQueueing   = "queueing"
	stateWaiting    = "waiting"
	stateRestarting = "restarting"
)

// worker is one supervised actor. Each wake-up runs a pass, which finds its work in its owner's
// state, does what it can, and asks to be woken for the rest. Wake-ups are coalesced, so a
// mailbox never holds more than two, and a crash that drops them loses nothing.
type worker struct {
	supervisor *supervisor
	kind, id   string
	pass       func(context.Context) error

	pid   atomic.Pointer[actor.PID]
	poked atomic.Bool
	// calledBy is the gate that last poked it, and turnedAway whether this pass has found one full.
	calledBy   atomic.Pointer[gate]
	turnedAway bool

	mu        sync.Mutex // never held across I/O, so that a blocked actor can be inspected
	alarm     *time.Timer
	alarmAt   time.Time
	crashes   backoff
	state     string
	since     time.Time
	restarts  int
	lastError *inspect.Event
	history   []inspect.Event
}

type (
	wakeUp struct{}
	// crash is the reason that the supervisor sees.
	crash struct{ delay time.Duration }
)

func newWorker(s *supervisor, kind, id string, pass func(context.Context) error) *worker {
	return &worker{supervisor: s, kind: kind, id: id, pass: pass, state: stateIdle, since: time.Now()}
}

func (w *worker) receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started: // after a restart too
		w.pid.Store(ctx.Self())
		ctx.Send(ctx.Self(), wakeUp{})
	case wakeUp:
		w.poked.Store(false)
		w.work()
	}
}

func (w *worker) work() {
	w.supervisor.busy.RLock()
	defer w.supervisor.busy.RUnlock()
	ctx := w.supervisor.alive
	if ctx.Err() != nil {
		return
	}
	defer w.escalate()
	w.turnedAway = false
	switch err := w.pass(ctx); {
	case err != nil && ctx.Err() == nil:
		w.failed(err)
		w.enter(stateWaiting)
	case w.turnedAway:
		w.enter(stateQueueing)
	default:
		w.enter(stateIdle)
	}
	w.mu.Lock()
	w.crashes = backoff{}
	w.mu.Unlock()
}

// escalate records a panic, of which protoactor would keep no stack, and passes it on.
func (w *worker) escalate() {
	reason := recover()
	if reason == nil {
		return
	}
	w.logger(zerolog.ErrorLevel).Str("panic", fmt.Sprint(reason)).Bytes("stack", debug.Stack()).Msg("an actor crashed")
	w.supervisor.restarts.WithLabelValues(w.kind).Inc()
	w.enter(stateRestarting)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.restarts++
	w.lastError = new(w.record(fmt.Sprint("crashed: ", reason)))
	panic(crash{w.crashes.next(maxRestartDelay)})
}

func (w *worker) poke() {
	if !w.poked.Swap(true) {
		if pid := w.pid.Load(); pid != nil { // otherwise it is about to start
			w.supervisor.root.Send(pid, wakeUp{})
		}
	}
}

// pokeAt sets the alarm, unless it is already set for sooner. A pass sets it anew each time.
func (w *worker) pokeAt(when time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alarmAt.After(time.Now()) && !when.Before(w.alarmAt) {
		return
	}
	if w.alarmAt = when; w.alarm == nil {
		w.alarm = time.AfterFunc(time.Until(when), w.poke)
	} else {
		w.alarm.Reset(time.Until(when))
	}
}

func (w *worker) pokeIn(delay time.Duration) { w.pokeAt(time.Now().Add(delay)) }

// retire stops the actor for good.
func (w *worker) retire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alarm != nil {
		w.alarm.Stop()
	}
	if pid := w.pid.Swap(nil); pid != nil {
		w.supervisor.root.Stop(pid)
	}
}

func (w *worker) enter(state string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state != state {
		w.state, w.since = state, time.Now()
	}
}

// did tells the log and the actor's history of something that it has done.
func (w *worker) did(format string, arguments ...any) {
	text := fmt.Sprintf(format, arguments...)
	w.logger(zerolog.InfoLevel).Msg(text)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record(text)
}

// failed does the same for an error, unless it is the one just before.
func (w *worker) failed(err error) {
	text := err.Error()
	w.mu.Lock()
	repeated := len(w.history) > 0 && w.history[len(w.history)-1].Text == text
	if w.lastError = (&inspect.Event{Time: time.Now(), Text: text}); !repeated {
		w.record(text)
	}
	w.mu.Unlock()
	if !repeated {
		w.logger(zerolog.WarnLevel).Msg(text)
	}
}

func (w *worker) record(text string) inspect.Event {
	if len(w.history) == historyLength {
		w.history = append(w.history[:0], w.history[1:]...)
	}
	w.history = append(w.history, inspect.Event{Time: time.Now(), Text: text})
	return w.history[len(w.history)-1]
}

func (w *worker) logger(level zerolog.Level) *zerolog.Event {
	return w.supervisor.log.WithLevel(level).Str("actor", w.kind).Str("id", w.id)
}
