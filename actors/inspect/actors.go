// Package inspect shows a running daemon to people and programs: the HTTP routes, their JSON types,
// a client for them, and the page.
package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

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
	// Postponed says why work is waiting, if some is.
	Postponed  string      `json:"postponed,omitzero"`
	Queue      []Queued    `json:"queue"`
	StatusTree *StatusTree `json:"status_tree,omitzero"`
	Rows       []lb.Row    `json:"rows,omitempty"`
	Filters    []lb.Filter `json:"filters,omitempty"`
}

type Event = supervisor.Event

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

func (r Routes) actors(query Query) Page {
	all := r.System.Actors()
	all = slices.DeleteFunc(all, func(a Actor) bool { return !r.matches(a, query) })
	slices.SortFunc(all, func(a, b Actor) int { return strings.Compare(a.ID, b.ID) })

	page := Page{Total: len(all), OVN: r.OVN.Status()}
	page.Actors = slices.DeleteFunc(all, func(a Actor) bool { return a.ID <= query.After })
	if len(page.Actors) > query.Limit {
		page.Actors = page.Actors[:query.Limit]
		page.Next = page.Actors[query.Limit-1].ID
	}
	for i := range page.Actors {
		a := &page.Actors[i]
		r.complete(a)
		a.History = nil
		if query.Brief {
			a.Rows, a.Filters = nil, nil
		}
	}
	return page
}

func (r Routes) matches(a Actor, query Query) bool {
	if a.Kind != cmp.Or(query.Kind, a.Kind) || a.State != cmp.Or(query.State, a.State) {
		return false
	}
	if query.Status == "" && query.Search == "" {
		return true
	}
	var stored lb.Stored
	r.OVN.Read(func(view ovn.View) { stored = view.Stored(a.ID) })
	words := []string{a.ID, stored.Intent.Name}
	for _, vip := range stored.Intent.VIPs {
		words = append(words, vip.Address.String())
	}
	return strings.Contains(strings.ToLower(strings.Join(words, " ")), strings.ToLower(query.Search)) &&
		(query.Status == "" || stored.Tree()[messages.Object{Kind: messages.KindLoadBalancer, ID: a.ID}] == query.Status)
}

// actor describes one actor in full. A balancer has the id of its load balancer.
func (r Routes) actor(id string) (a Actor, found bool) {
	if a, found = r.System.Actor(id); found {
		r.complete(&a)
	}
	return a, found
}

// complete adds what the cache says about a balancer's load balancer.
func (r Routes) complete(a *Actor) {
	r.OVN.Read(func(view ovn.View) {
		state, stored := view.State(a.ID), view.Stored(a.ID)
		a.Rows, a.Filters = state.Rows, state.Filters
		if stored.Origin != lb.Absent {
			a.StatusTree = newStatusTree(state, stored)
		}
	})
}
