// Package inspect shows a running daemon to people and programs: the HTTP routes, their JSON types,
// a client for them, and the page.
package inspect

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/stored"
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
	Identity
	// Postponed says why work is waiting, if some is.
	Postponed  string          `json:"postponed,omitzero"`
	Queue      []Queued        `json:"queue"`
	StatusTree *StatusTree     `json:"status_tree,omitzero"`
	Rows       []stored.Row    `json:"rows,omitempty"`
	Filters    []stored.Filter `json:"filters,omitempty"`
	// Concerns need someone's attention, although the operating status may not show them.
	Concerns []string `json:"concerns,omitempty"`
	// Match is set in the answer to a search.
	Match *Match `json:"match,omitzero"`
	// Explanations is filled in only on request.
	Explanations []explain.Explanation `json:"explanations,omitempty"`
}

// Match says how a search has led to a load balancer.
type Match struct {
	// Exact is false if the text is only a part of a name, of an id, or of an address.
	Exact bool `json:"exact"`
	// Objects has the ids of what the text names: the load balancer, or some of its parts.
	Objects []string `json:"objects"`
}

type Event = supervisor.Event

// Queued is an unfinished request.
type Queued struct {
	Operation string    `json:"operation"`
	Target    string    `json:"target"`
	Accepted  time.Time `json:"accepted"`
}

// actor describes one actor in full. The text is its id, or anything that leads to one load balancer.
func (r Routes) actor(ctx context.Context, text string, askOctavia bool) (Actor, error) {
	a, found := r.System.Actor(text)
	if !found && strings.HasPrefix(text, "reporter:") { // A search would find the load balancer of one that has retired.
		return a, fmt.Errorf("actor %.80q %w", text, messages.ErrNotFound)
	} else if !found {
		m, err := r.find(ctx, text, askOctavia)
		if err != nil {
			return a, err
		}
		if a, found = r.System.Actor(m.id); !found {
			a = Actor{ID: m.id, Kind: kindBalancer, State: stateNone}
		}
	}
	var octavia overview
	if askOctavia && a.Kind == kindBalancer {
		octavia = r.Octavia.matching(ctx, "id", a.ID)
	}
	if a = r.complete(a, octavia); askOctavia {
		r.addDetails(ctx, a, octavia.problem == nil, singlePatience)
	}
	return a, nil
}

// complete adds what the cache and Octavia say about a balancer's load balancer, which has its id.
func (r Routes) complete(a Actor, octavia overview) Actor {
	if a.Kind != kindBalancer {
		return a
	}
	s := r.subject(a.ID, octavia)
	a.Identity, a.Concerns = s.Identity, r.concerns(s)
	r.OVN.Read(func(view ovn.View) {
		state, decoded := view.State(a.ID), view.Stored(a.ID)
		a.Rows, a.Filters = state.Rows, state.Filters
		if decoded.Origin != stored.Absent {
			a.StatusTree = newStatusTree(state, decoded, view)
			a.StatusTree.Certificates = s.certificates
		}
	})
	return a
}
