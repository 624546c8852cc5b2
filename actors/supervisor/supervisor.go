// Package supervisor runs actors on protoactor-go: it spawns and restarts them, finds them by id,
// limits how many do one kind of work at once, and runs their slow tasks. It knows nothing of load
// balancers.
package supervisor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"ovnlb/backoff"
)

const (
	firstRestartDelay = 40 * time.Millisecond
	maxRestartDelay   = 5 * time.Second
)

// Actor handles one message at a time. If it panics, the supervisor replaces it, and only that
// message is lost.
type Actor interface{ Receive(message any) }

// Started is the first message of each incarnation.
type Started struct{ Restarted bool }

// Tick is the message of an actor's timer.
type Tick struct{}

// Producer makes an actor, and again after each crash.
type Producer func(self *Ref) Actor

// Supervisor is the parent of every actor. It does nothing else, because its crash would stop them all.
type Supervisor struct {
	root      *actor.RootContext
	pid       *actor.PID
	log       zerolog.Logger
	restarted func(kind string)
	tellKind  func(kind string)
	workers   *workers

	// alive is the context of all work.
	alive  context.Context
	cancel context.CancelFunc
	// busy is held for reading while an actor handles a message.
	busy  sync.RWMutex
	tasks sync.WaitGroup
}

// New starts a supervisor, which calls restarted with the kind of each actor that crashes.
func New(log zerolog.Logger, restarted func(kind string)) *Supervisor {
	s := &Supervisor{log: log, restarted: restarted, tellKind: func(string) {}}
	s.alive, s.cancel = context.WithCancel(context.Background())
	s.workers = newWorkers(s.alive)
	s.root = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(zerolog.NewSlogHandler(log.Level(zerolog.WarnLevel)))
	})).Root
	s.pid = s.root.Spawn(actor.PropsFromFunc(receive, actor.WithSupervisor(s)))
	return s
}

// OnKind has a function told of each actor's kind when it is spawned, and of each directory's when
// it is made. It must be called before either.
func (s *Supervisor) OnKind(tell func(kind string)) { s.tellKind = tell }

type spawn struct {
	ref     *Ref
	produce Producer
}

func receive(ctx actor.Context) {
	if request, ok := ctx.Message().(spawn); ok {
		child := &process{ref: request.ref, produce: request.produce}
		props := actor.PropsFromFunc(child.receive, actor.WithDispatcher(request.ref.supervisor.workers))
		request.ref.attach(ctx.Spawn(props))
	}
}

// Spawn does not wait. Messages can be sent at once, and keep their order.
func (s *Supervisor) Spawn(kind, id string, produce Producer) *Ref {
	s.tellKind(kind)
	ref := &Ref{supervisor: s, Trace: newTrace(&s.log, kind, id)}
	s.root.Send(s.pid, spawn{ref, produce})
	return ref
}

// HandleFailure restarts a crashed actor after a capped delay, however often it has crashed.
// protoactor's own strategies either give up and discard the mailbox, or wait ever longer.
func (s *Supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	delay, ok := reason.(time.Duration)
	if !ok {
		delay = maxRestartDelay
	}
	time.AfterFunc(delay, func() { parent.RestartChildren(child) })
}

// Stop interrupts all work, and waits for it.
func (s *Supervisor) Stop() {
	s.cancel()
	s.busy.Lock() // no actor handles a message, or starts a task, once the context has ended
	defer s.busy.Unlock()
	s.tasks.Wait()
	s.root.Stop(s.pid)
}

// process is the child that protoactor sees. It outlives the incarnations of its actor.
type process struct {
	ref     *Ref
	produce Producer
	actor   Actor
	// delay is that of the last restart, or zero if a message has been handled since.
	delay time.Duration
}

func (p *process) receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *actor.Started:
		started := Started{Restarted: p.actor != nil}
		p.actor = p.produce(p.ref)
		p.deliver(started)
	case actor.AutoReceiveMessage, actor.SystemMessage:
	case nudge:
		p.ref.taken(message)
		p.deliver(message.message)
		p.delay = 0
	default:
		p.ref.taken(nudge{})
		p.deliver(message)
		p.delay = 0
	}
}

func (p *process) deliver(message any) {
	s := p.ref.supervisor
	s.busy.RLock()
	defer s.busy.RUnlock()
	if s.alive.Err() != nil {
		return
	}
	if crash := Try(func() { p.actor.Receive(message) }); crash != nil {
		p.ref.crashed(crash)
		s.restarted(p.ref.kind)
		p.delay = backoff.Next(p.delay, firstRestartDelay, maxRestartDelay)
		panic(p.delay)
	}
}
