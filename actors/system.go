// Package actors supplies order, time and I/O to the pure core. Under one supervisor run a
// balancer and a reporter for each load balancer, three watchers, a janitor, a sweeper and the
// maintenance tasks. Messages only wake an actor: its work waits in state that outlives it.
package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"ovnlb/actors/journal"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

type Config struct {
	Features      messages.Features
	SweepInterval time.Duration
	// PendingGrace is how long an operation is left to the daemon that accepted it.
	PendingGrace time.Duration
	// SettleTime is the quiet that precedes a comparison with Octavia.
	SettleTime         time.Duration
	MaxPendingRequests int
}

// freshFor is how long a request or a status may be acted on without asking Octavia. It ends
// well before another daemon could take the operation over.
func (c Config) freshFor() time.Duration { return c.PendingGrace / 2 }

var errStopping = errors.New("ovnlb is shutting down")

// System is the running actors.
type System struct {
	Services
	config     Config
	started    time.Time
	log        zerolog.Logger
	metrics    *metrics
	gates      gates
	supervisor *supervisor
	watchers   map[messages.Cause]*watcher
	janitor    *janitor
	subnets    subnetLocks
	singletons []*worker

	unfinished atomic.Int64
	draining   atomic.Bool
	// resumed is when a database was last loaded, or a lock changed hands.
	resumed atomic.Pointer[time.Time]

	mu        sync.Mutex // taken before a balancer's
	balancers map[string]*balancer
}

// Start runs the actors, beginning with what an earlier run left in the journal.
func Start(config Config, services Services, backlog journal.Backlog, log zerolog.Logger, registry prometheus.Registerer) *System {
	s := &System{
		Services: services, config: config, started: time.Now(), log: log, gates: newGates(),
		watchers: map[messages.Cause]*watcher{}, balancers: map[string]*balancer{},
	}
	s.resumed.Store(&s.started)
	s.metrics = newMetrics(s, registry)
	s.supervisor = newSupervisor(log, s.metrics.restarts)
	for _, cause := range []messages.Cause{messages.CauseHealth, messages.CauseTopology, messages.CauseFloatingIP} {
		s.watchers[cause] = newWatcher(s, cause)
		s.singletons = append(s.singletons, s.watchers[cause].worker)
	}
	s.janitor = newJanitor(s)
	s.singletons = append(s.singletons, s.janitor.worker, newSweeper(s, backlog.Lost).worker, newMaintenance(s).worker)
	for _, w := range s.singletons {
		s.supervisor.spawn(w)
	}

	// Old requests are not applied again: another daemon may have overtaken them.
	for _, entry := range backlog.Entries {
		s.unfinished.Add(1)
		j := newJob(entry)
		j.answered = true
		s.with(entry.Request.LoadBalancerID, func(b *balancer) {
			b.latest = j.Sequence
			b.distrust(j)
		})
	}
	for _, id := range backlog.Flagged {
		s.with(id, func(b *balancer) {
			b.flagged = true
			b.doubt(0)
		})
	}
	return s
}

// Submit accepts a request once it is on disk.
func (s *System) Submit(request messages.Request) error {
	pending := s.unfinished.Add(1)
	err := s.admit(pending)
	if err == nil {
		err = s.enqueue(request)
	}
	if err != nil {
		s.unfinished.Add(-1)
		s.metrics.refusals.Inc()
	}
	return err
}

func (s *System) admit(pending int64) error {
	if s.draining.Load() {
		return errStopping
	}
	if pending > int64(s.config.MaxPendingRequests) {
		return fmt.Errorf("ovnlb is overloaded: %d requests are unfinished ([ovnlb] max_pending_requests)", s.config.MaxPendingRequests)
	}
	return nil
}

func (s *System) enqueue(request messages.Request) (err error) {
	b := s.lock(request.LoadBalancerID)
	b.incoming++
	b.mu.Unlock()
	j := newJob(journal.Entry{})
	defer s.with(b.id, func(b *balancer) {
		if b.incoming--; j.Sequence != 0 {
			b.accept(j)
		}
	})
	if request.Verb == messages.ReplaceMembers {
		_, stored := s.read(b.id)
		j.removable = lb.Removed(stored.Intent, request)
	}
	j.Entry, err = s.Journal.Append(request)
	return err
}

// Notice takes the cache's news. It only takes note, so it may be called from anywhere.
func (s *System) Notice(news ovn.Notice) {
	for _, wake := range news.Wakes {
		s.watchers[wake.Cause].note(wake.LoadBalancerID)
	}
	if news.Everything {
		s.resumed.Store(new(time.Now()))
		s.watchers[messages.CauseTopology].noteEverything()
	}
	if news.Everything || news.VIPOwners {
		for _, w := range s.singletons {
			w.poke()
		}
	}
	if news.Everything || news.NAT || len(news.ProbingStopped) > 0 {
		s.janitor.note(news.ProbingStopped)
	}
}

// Drain refuses new requests, and waits for the accepted ones until the context ends.
func (s *System) Drain(ctx context.Context) (unfinished int) {
	s.draining.Store(true)
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for s.unfinished.Load() > 0 && ctx.Err() == nil {
		<-ticker.C
	}
	return int(s.unfinished.Load())
}

// Stop interrupts the actors and waits for them. Unfinished work stays in the journal.
func (s *System) Stop() { s.supervisor.stop() }

// lock returns a load balancer's balancer, spawned if need be, with its mutex held.
func (s *System) lock(id string) *balancer {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.balancers[id]
	if b == nil {
		b = newBalancer(s, id)
		s.balancers[id] = b
		s.supervisor.spawn(b.worker)
	}
	b.mu.Lock()
	return b
}

// with gives a balancer work, and wakes it.
func (s *System) with(id string, give func(*balancer)) {
	b := s.lock(id)
	give(b)
	select {
	case b.bell <- struct{}{}:
	default:
	}
	b.mu.Unlock()
	b.worker.poke()
}

func (s *System) allBalancers() []*balancer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.balancers))
}

// role is what this daemon's locks let it do unasked.
type role struct {
	connected bool // to the Northbound database
	keeper    bool // follows topology, repairs, sweeps and collects
	judge     bool // follows health
	informed  bool // sees the current probe results
}

func (s *System) role() role {
	status := s.OVN.Status()
	nb, sb := status.Northbound, status.Southbound
	return role{connected: nb.Connected, keeper: nb.Connected && nb.Locked, judge: sb.Connected && sb.Locked, informed: sb.Connected}
}

// read returns a load balancer's rows, and what they say.
func (s *System) read(id string) (state lb.State, stored lb.Stored) {
	s.OVN.Read(func(view ovn.View) { state, stored = view.State(id), view.Stored(id) })
	return state, stored
}
