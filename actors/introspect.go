package actors

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

const supervisorID = "supervisor"

// Actor describes one actor. It is put together without the actor's help, so a blocked one shows.
type Actor struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	Parent    string    `json:"parent,omitzero"`
	State     string    `json:"state"`
	Since     time.Time `json:"since,omitzero"`
	Restarts  int       `json:"restarts"`
	LastError *Event    `json:"last_error"`
	History   []Event   `json:"history,omitempty"`

	// The rest is for balancers.
	Queue      []Queued    `json:"queue"`
	StatusTree *StatusTree `json:"status_tree,omitzero"`
	Rows       []lb.Row    `json:"rows,omitempty"`
	Filters    []lb.Filter `json:"filters,omitempty"`
}

type Event struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Queued is an unfinished request.
type Queued struct {
	Operation string    `json:"operation"`
	Target    string    `json:"target"`
	Accepted  time.Time `json:"accepted"`
}

// Query selects actors. Empty fields match all.
type Query struct {
	Kind, State string
	// Status is a load balancer's operating status.
	Status messages.Operating
	// Search is part of an id, a name or a VIP.
	Search string
	After  string
	Limit  int
	// Brief leaves out rows and filters.
	Brief bool
}

// Page is some actors, in order of id.
type Page struct {
	Actors []Actor `json:"actors"`
	Total  int     `json:"total"`
	// Next, if not empty, is the After of the following page.
	Next string     `json:"next,omitzero"`
	OVN  ovn.Status `json:"ovn"`
}

// Actors lists the supervision tree.
func (s *System) Actors(query Query) Page {
	all := []Actor{{ID: supervisorID, Kind: supervisorID, State: stateIdle}}
	for _, w := range s.singletons {
		all = append(all, w.describe())
	}
	for _, b := range s.allBalancers() {
		all = append(all, b.worker.describe())
		if reporter := b.currentReporter(); reporter != nil {
			all = append(all, reporter.describe())
		}
	}
	all = slices.DeleteFunc(all, func(a Actor) bool { return !s.matches(a, query) })
	slices.SortFunc(all, func(a, b Actor) int { return strings.Compare(a.ID, b.ID) })

	page := Page{Total: len(all), OVN: s.OVN.Status()}
	page.Actors = slices.DeleteFunc(all, func(a Actor) bool { return a.ID <= query.After })
	if len(page.Actors) > query.Limit {
		page.Actors = page.Actors[:query.Limit]
		page.Next = page.Actors[query.Limit-1].ID
	}
	for i := range page.Actors {
		a := &page.Actors[i]
		s.complete(a)
		if a.History = nil; query.Brief {
			a.Rows, a.Filters = nil, nil
		}
	}
	return page
}

func (s *System) matches(a Actor, query Query) bool {
	if a.Kind != cmp.Or(query.Kind, a.Kind) || a.State != cmp.Or(query.State, a.State) {
		return false
	}
	if query.Status == "" && query.Search == "" {
		return true
	}
	var stored lb.Stored
	s.OVN.Read(func(view ovn.View) { stored = view.Stored(a.ID) })
	words := []string{a.ID, stored.Intent.Name}
	for _, vip := range stored.Intent.VIPs {
		words = append(words, vip.Address.String())
	}
	return strings.Contains(strings.ToLower(strings.Join(words, " ")), strings.ToLower(query.Search)) &&
		(query.Status == "" || stored.Tree()[messages.Object{Kind: messages.KindLoadBalancer, ID: a.ID}] == query.Status)
}

// Actor describes one actor in full. A balancer has the id of its load balancer.
func (s *System) Actor(id string) (a Actor, found bool) {
	workers := slices.Clone(s.singletons)
	if b := s.balancer(strings.TrimPrefix(id, reporterPrefix)); b != nil {
		workers = append(workers, b.worker, b.currentReporter())
	}
	for _, w := range workers {
		if w != nil && w.id == id {
			a = w.describe()
			s.complete(&a)
			return a, true
		}
	}
	return Actor{ID: supervisorID, Kind: supervisorID, State: stateIdle}, id == supervisorID
}

// Explain says what keeps traffic from a member, or from each member of a pool or load balancer.
func (s *System) Explain(id string) (explanations []lb.Explanation, found bool) {
	s.OVN.Read(func(view ovn.View) {
		owners := view.LoadBalancerIDs()
		i := slices.IndexFunc(owners, func(owner string) bool {
			return slices.ContainsFunc(view.Stored(owner).Intent.Objects(), func(o messages.Object) bool { return o.ID == id })
		})
		if found = i >= 0; found {
			all := lb.Explain(view.State(owners[i]), view.Stored(owners[i]), s.world(view, true))
			explanations = slices.DeleteFunc(all, func(e lb.Explanation) bool { return id != owners[i] && id != e.PoolID && id != e.MemberID })
		}
	})
	return explanations, found
}

func (s *System) balancer(id string) *balancer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.balancers[id]
}

func (b *balancer) currentReporter() (w *worker) {
	b.locked(func() { w = b.outbox.reporter })
	return w
}

func (w *worker) describe() Actor {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Actor{
		ID: w.id, Kind: w.kind, Parent: supervisorID, State: w.state, Since: w.since,
		Restarts: w.restarts, LastError: w.lastError, History: slices.Clone(w.history),
	}
}

// complete adds what a balancer's queue and the cache say.
func (s *System) complete(a *Actor) {
	b := s.balancer(a.ID)
	if b == nil || a.Kind != b.worker.kind {
		return
	}
	for _, j := range b.jobs() {
		a.Queue = append(a.Queue, Queued{j.Request.Name(), j.Request.Target.ID, j.Accepted})
	}
	state, stored := s.read(a.ID)
	if a.Rows, a.Filters = state.Rows, state.Filters; stored.Origin != lb.Absent {
		a.StatusTree = newStatusTree(state, stored)
	}
}
