package actors

import (
	"strings"

	"ovnlb/actors/inspect"
	"ovnlb/actors/supervisor"
)

const supervisorID = "supervisor"

// Actors lists the supervision tree.
func (s *System) Actors() []inspect.Actor {
	all := s.singletons()
	for _, directory := range []*supervisor.Directory{s.balancers, s.reporters} {
		for _, id := range directory.Keys() {
			if ref := directory.Find(id); ref != nil {
				all = append(all, s.describe(ref))
			}
		}
	}
	return all
}

// Actor describes one actor. A balancer has the id of its load balancer.
func (s *System) Actor(id string) (inspect.Actor, bool) {
	ref := s.balancers.Find(id)
	if key, isReporter := strings.CutPrefix(id, reporterPrefix); isReporter {
		ref = s.reporters.Find(key)
	}
	if ref != nil {
		return s.describe(ref), true
	}
	for _, a := range s.singletons() {
		if a.ID == id {
			return a, true
		}
	}
	return inspect.Actor{}, false
}

func (s *System) singletons() []inspect.Actor {
	all := []inspect.Actor{{ID: supervisorID, Kind: supervisorID, State: supervisor.Idle}}
	for _, inbox := range s.watchers {
		all = append(all, s.describe(inbox.Ref))
	}
	for _, ref := range append(s.housekeepers(), s.Agents.Refs()...) {
		all = append(all, s.describe(ref))
	}
	return all
}

func (s *System) describe(ref *supervisor.Ref) inspect.Actor {
	now := ref.Snapshot()
	a := inspect.Actor{
		ID: now.ID, Kind: now.Kind, Parent: supervisorID, State: now.State, Since: now.Since,
		Restarts: now.Restarts, LastError: now.LastError, History: now.History, Postponed: now.Postponed,
	}
	for _, request := range s.unfinished.Of(now.ID) {
		h := request.Operation.Head()
		a.Queue = append(a.Queue, inspect.Queued{Operation: h.Name(), Target: h.Target.ID, Accepted: request.Accepted})
	}
	return a
}
