package actors

import (
	"slices"
	"strings"

	"ovnlb/actors/inspect"
)

const supervisorID = "supervisor"

// Actors lists the supervision tree.
func (s *System) Actors() []inspect.Actor {
	all := []inspect.Actor{{ID: supervisorID, Kind: supervisorID, State: stateIdle}}
	for _, w := range s.singletons {
		all = append(all, w.describe())
	}
	for _, b := range s.allBalancers() {
		all = append(all, b.describe()...)
	}
	return all
}

// Actor describes one actor.
func (s *System) Actor(id string) (inspect.Actor, bool) {
	s.mu.Lock()
	b := s.balancers[strings.TrimPrefix(id, reporterPrefix)]
	s.mu.Unlock()
	list := s.Actors
	if b != nil {
		list = b.describe
	}
	for _, a := range list() {
		if a.ID == id {
			return a, true
		}
	}
	return inspect.Actor{}, false
}

func (b *balancer) describe() []inspect.Actor {
	actors := []inspect.Actor{b.worker.describe()}
	for _, j := range b.jobs() {
		actors[0].Queue = append(actors[0].Queue, inspect.Queued{Operation: j.Request.Name(), Target: j.Request.Target.ID, Accepted: j.Accepted})
	}
	var reporter *worker
	b.locked(func() { reporter = b.outbox.reporter })
	if reporter != nil {
		actors = append(actors, reporter.describe())
	}
	return actors
}

func (w *worker) describe() inspect.Actor {
	w.mu.Lock()
	defer w.mu.Unlock()
	return inspect.Actor{
		ID: w.id, Kind: w.kind, Parent: supervisorID, State: w.state, Since: w.since,
		Restarts: w.restarts, LastError: w.lastError, History: slices.Clone(w.history),
	}
}
