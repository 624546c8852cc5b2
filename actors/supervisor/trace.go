package supervisor

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const historyLength = 12

// The states that every kind of actor has. At work, a state says what is being done.
const (
	Idle       = "idle"
	Queueing   = "queueing"
	Waiting    = "waiting"
	Restarting = "restarting"
)

// Trace is what an actor publishes about itself. It is read without the actor's help, so one that
// is stuck can still be inspected.
type Trace struct {
	log      *zerolog.Logger
	kind, id string

	mu       sync.Mutex
	snapshot Snapshot
}

// Snapshot is a trace at one moment.
type Snapshot struct {
	Kind, ID  string
	State     string
	Since     time.Time
	Postponed string
	Restarts  int
	LastError *Event
	History   []Event
}

type Event struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

func newTrace(log *zerolog.Logger, kind, id string) *Trace {
	return &Trace{log: log, kind: kind, id: id, snapshot: Snapshot{Kind: kind, ID: id, State: Idle, Since: time.Now()}}
}

func (t *Trace) Snapshot() Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot := t.snapshot
	snapshot.History = slices.Clone(snapshot.History)
	return snapshot
}

// Enter publishes the actor's state.
func (t *Trace) Enter(state string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot.State != state {
		t.snapshot.State, t.snapshot.Since = state, time.Now()
	}
}

// Postpone publishes why work is waiting, or with "" that none is.
func (t *Trace) Postpone(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.snapshot.Postponed = reason
}

// Did tells the log and the actor's history of something that it has done.
func (t *Trace) Did(format string, arguments ...any) {
	text := fmt.Sprintf(format, arguments...)
	t.Log(zerolog.InfoLevel).Msg(text)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(text)
}

// Failed does the same for an error, unless it is the one just before.
func (t *Trace) Failed(err error) {
	text := err.Error()
	t.mu.Lock()
	history := t.snapshot.History
	repeated := len(history) > 0 && history[len(history)-1].Text == text
	t.snapshot.LastError = &Event{time.Now(), text}
	if !repeated {
		t.record(text)
	}
	t.mu.Unlock()
	if !repeated {
		t.Log(zerolog.WarnLevel).Msg(text)
	}
}

// Rest ends a piece of work: the actor is idle, or after an error it is waiting to try again.
func (t *Trace) Rest(err error) {
	if err == nil {
		t.Enter(Idle)
		return
	}
	t.Failed(err)
	t.Enter(Waiting)
}

func (t *Trace) crashed(crash *Panic) {
	t.Log(zerolog.ErrorLevel).Str("panic", fmt.Sprint(crash.Reason)).Bytes("stack", crash.Stack).Msg("an actor crashed")
	t.Enter(Restarting)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.snapshot.Restarts++
	t.snapshot.LastError = new(t.record(fmt.Sprint("crashed: ", crash.Reason)))
}

func (t *Trace) record(text string) Event {
	s, event := &t.snapshot, Event{time.Now(), text}
	if len(s.History) == historyLength {
		s.History = slices.Delete(s.History, 0, 1)
	}
	s.History = append(s.History, event)
	return event
}

// Log begins a line that names the actor.
func (t *Trace) Log(level zerolog.Level) *zerolog.Event {
	return t.log.WithLevel(level).Str("actor", t.kind).Str("id", t.id)
}
