package actors

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
)

const maxRestartDelay = 5 * time.Second

// supervisor is the parent of every worker, and its own strategy. It does nothing else, because
// its crash would stop them all.
type supervisor struct {
	root     *actor.RootContext
	pid      *actor.PID
	log      zerolog.Logger
	restarts *prometheus.CounterVec

	// alive is the context of all work.
	alive  context.Context
	cancel context.CancelFunc
	// busy is held for reading by each worker at work.
	busy sync.RWMutex
}

func newSupervisor(log zerolog.Logger, restarts *prometheus.CounterVec) *supervisor {
	s := &supervisor{log: log, restarts: restarts}
	s.alive, s.cancel = context.WithCancel(context.Background())
	s.root = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(zerolog.NewSlogHandler(log.Level(zerolog.WarnLevel)))
	})).Root
	s.pid = s.root.Spawn(actor.PropsFromFunc(s.receive, actor.WithSupervisor(s)))
	return s
}

func (s *supervisor) receive(ctx actor.Context) {
	if w, ok := ctx.Message().(*worker); ok {
		ctx.Spawn(actor.PropsFromFunc(w.receive))
	}
}

func (s *supervisor) spawn(w *worker) { s.root.Send(s.pid, w) }

// HandleFailure restarts a crashed worker after a capped delay, however often it has crashed.
// protoactor's own strategies either give up and discard the mailbox, or wait ever longer.
func (s *supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	delay := maxRestartDelay
	if crashed, ok := reason.(crash); ok {
		delay = crashed.delay
	}
	time.AfterFunc(delay, func() { parent.RestartChildren(child) })
}

func (s *supervisor) stop() {
	s.cancel()
	s.busy.Lock() // waits for the workers, which start nothing once the context has ended
	defer s.busy.Unlock()
	s.root.Stop(s.pid)
}
