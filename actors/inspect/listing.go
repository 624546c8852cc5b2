package inspect

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ovnlb/messages"
	"ovnlb/ovn"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000

	kindBalancer = "balancer"
	// kindBackground selects every actor that belongs to no load balancer.
	kindBackground = "background"
	// stateNone describes a load balancer that only Octavia knows.
	stateNone = "none"
	// groupPending selects and counts the three PENDING statuses together.
	groupPending = "PENDING"
	// groupAttention has the load balancers with any concern, and groupShort those that lack a proxy.
	groupAttention, groupShort = "ATTENTION", "SHORT"
)

// query selects actors. Empty fields match all.
type query struct {
	kind, state, status string
	search              ticket
	after               string
	offset, limit       int

	unhealthyFirst, brief, provisioning, explain bool
}

func parseQuery(values url.Values) (q query, err error) {
	q = query{
		kind: values.Get("kind"), state: values.Get("state"), status: strings.ToUpper(values.Get("status")),
		search: readTicket(values.Get("search")), after: values.Get("after"),
		unhealthyFirst: values.Get("order") == "health", brief: values.Get("brief") == "true",
		provisioning: values.Get("provisioning") == "true", explain: values.Get("explain") == "true",
	}
	q.limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || q.limit < 1 || q.limit > maxPageSize {
		return q, messages.Invalid("limit must be a number from 1 to %d", maxPageSize)
	}
	q.offset, err = strconv.Atoi(cmp.Or(values.Get("offset"), "0"))
	if err != nil || q.offset < 0 {
		return q, messages.Invalid("offset must be a number from 0")
	}
	if q.unhealthyFirst && q.after != "" {
		return q, messages.Invalid("with order=health, turn pages with offset, not with after")
	}
	return q, nil
}

func (q query) selectsKind(kind string) bool {
	if q.kind == kindBackground {
		return kind != kindBalancer && kind != "reporter" && kind != "supervisor"
	}
	return q.kind == "" || q.kind == kind
}

// Page is some actors, by default in order of id.
type Page struct {
	Actors []Actor `json:"actors"`
	Total  int     `json:"total"`
	// Next, if not empty, is the "after" of the following page.
	Next string     `json:"next,omitzero"`
	OVN  ovn.Status `json:"ovn"`
	// Counts comes with order=health. It counts by status what would be listed without a status filter.
	Counts map[string]int `json:"counts,omitempty"`
	// OctaviaProblem says why provisioning statuses are unknown.
	OctaviaProblem string `json:"octavia_problem,omitzero"`
	// OVNProblem comes with provisioning=true. It says why one of OVN's databases has not answered just now.
	OVNProblem string `json:"ovn_problem,omitzero"`
}

// candidate is an actor with what selects and orders it.
type candidate struct {
	Actor
	// statuses are those that it is selected and counted under.
	statuses  []string
	closeness closeness
}

func (r Routes) actors(ctx context.Context, q query) Page {
	page := Page{OVN: r.OVN.Status(), Counts: map[string]int{}}
	var octavia overview
	var asking sync.WaitGroup
	if q.provisioning {
		asking.Go(func() { page.OVNProblem = r.Echo.problem(ctx) })
		asking.Go(func() { octavia = r.Octavia.overview(ctx) })
	}
	if q.explain && q.unhealthyFirst {
		r.survey(ctx)
	}
	if asking.Wait(); octavia.problem != nil {
		page.OctaviaProblem = octavia.problem.Error()
	}
	var chosen []candidate
	for _, a := range r.allActors(octavia) {
		c, matches := r.consider(a, q, octavia)
		if !matches {
			continue
		}
		if q.unhealthyFirst {
			for _, status := range c.statuses {
				page.Counts[status]++
			}
		}
		if q.status == "" || slices.Contains(c.statuses, q.status) {
			chosen = append(chosen, c)
		}
	}
	slices.SortFunc(chosen, func(a, b candidate) int {
		if q.unhealthyFirst {
			return cmp.Or(cmp.Compare(a.closeness, b.closeness), a.urgency()-b.urgency(), strings.Compare(a.Name, b.Name), strings.Compare(a.ID, b.ID))
		}
		return strings.Compare(a.ID, b.ID)
	})

	page.Total = len(chosen)
	chosen = slices.DeleteFunc(chosen, func(c candidate) bool { return c.ID <= q.after })
	chosen = chosen[min(q.offset, len(chosen)):]
	if len(chosen) > q.limit && !q.unhealthyFirst {
		page.Next = chosen[q.limit-1].ID
	}
	for _, c := range chosen[:min(q.limit, len(chosen))] {
		a := r.complete(c.Actor, octavia)
		a.History = nil
		if q.brief {
			a.Rows, a.Filters = nil, nil
		}
		page.Actors = append(page.Actors, a)
	}
	if q.explain {
		for _, a := range page.Actors {
			asking.Go(func() { r.addDetails(ctx, a, q.provisioning && octavia.problem == nil, listPatience) })
		}
		r.explainAll(ctx, page.Actors)
		asking.Wait()
	}
	return page
}

// allActors includes the load balancers that are stuck or failed in Octavia without having an actor here.
func (r Routes) allActors(octavia overview) []Actor {
	all, known := r.System.Actors(), map[string]bool{}
	for _, a := range all {
		known[a.ID] = true
	}
	for id := range octavia.unsettled {
		if !known[id] {
			all = append(all, Actor{ID: id, Kind: kindBalancer, State: stateNone})
		}
	}
	return all
}

// consider applies every part of the query but the status.
func (r Routes) consider(a Actor, q query, octavia overview) (c candidate, matches bool) {
	c.Actor = a
	if !q.selectsKind(a.Kind) || a.State != cmp.Or(q.state, a.State) {
		return c, false
	}
	if q.status == "" && q.search.text == "" && !q.unhealthyFirst {
		return c, true
	}
	s := r.subject(a.ID, octavia)
	if q.search.text != "" {
		m := s.search(q.search)
		if m.closeness == unrelated {
			return c, false
		}
		c.closeness, c.Match = m.closeness, &Match{Exact: m.closeness != byPart && m.closeness != byIDPrefix, Objects: m.objects}
		if m.closeness == byIDPrefix { // A name that is the whole text comes before the start of an id.
			c.closeness = byOwner
		}
	}
	c.Identity = s.Identity
	if operating := s.operating(); s.Provisioning == messages.Failed {
		c.statuses = []string{string(messages.Down)}
	} else if operating != "" {
		c.statuses = []string{string(operating)}
	}
	if s.Provisioning.Pending() {
		c.statuses = append(c.statuses, groupPending)
	}
	if len(r.concerns(s)) > 0 {
		c.statuses = append(c.statuses, groupAttention)
	}
	if s.shortOfProxies() {
		c.statuses = append(c.statuses, groupShort)
	}
	return c, true
}

// urgency is lowest for what an operator should see first.
func (c candidate) urgency() int {
	has := func(status messages.Operating) bool { return slices.Contains(c.statuses, string(status)) }
	switch {
	case has(messages.Down):
		return 0
	case has(messages.Degraded):
		return 1
	case has(groupAttention), has(groupPending), len(c.statuses) == 0:
		return 2
	case has(messages.Online):
		return 3
	}
	return 4
}
