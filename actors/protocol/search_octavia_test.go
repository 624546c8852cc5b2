//go:build !race

package protocol

import (
	"fmt"

	"ovnlb/messages"
)

// This is the search's Octavia and its one guarded row: a load balancer with at most one member.

// verb is what a user asks for.
type verb int8

const (
	createMember verb = iota
	updateMember
	deleteMember
	deleteBalancer
)

func (v verb) String() string {
	return [...]string{"create member", "update member", "delete member", "delete load balancer"}[v]
}

// operation numbers the requests of a script from 1. Zero is none.
type operation int8

// script is what the user asks for, in order.
type script []verb

func (s script) verb(op operation) verb { return s[op-1] }

func (s script) is(op operation, verbs ...verb) bool {
	for _, v := range verbs {
		if op != 0 && s.verb(op) == v {
			return true
		}
	}
	return false
}

func (s script) request(op operation, age int8) Request {
	r := Request{Sequence: uint64(op), Accepted: ago(age), Verb: messages.Delete, Kind: messages.KindMember}
	switch s.verb(op) {
	case createMember:
		r.Verb = messages.Create
	case updateMember:
		r.Verb = messages.Update
	case deleteMember:
		r.Removes = true
	case deleteBalancer:
		r.Kind, r.Removes = messages.KindLoadBalancer, true
	}
	return r
}

// graph is a load balancer as Octavia or the row has it.
type graph struct {
	exists, member bool
	// weight is the member's, and says which operation set it.
	weight operation
}

func (s script) apply(op operation, g graph) graph {
	switch s.verb(op) {
	case deleteBalancer:
		return graph{}
	case deleteMember:
		return graph{exists: g.exists}
	}
	return graph{exists: true, member: true, weight: op}
}

type row struct {
	graph
	// generation rises whenever the graph changes.
	generation, takeovers int8
	// unconfirmed marks the member as added by a request that may have been rolled back.
	unconfirmed bool
}

func (r row) with(g graph) row {
	if g != r.graph {
		r.graph, r.generation = g, r.generation+1
	}
	return r
}

func (r row) rows() Rows {
	return Rows{Exist: r.exists, Generation: int64(r.generation), Takeovers: int(r.takeovers)}
}

// octavia is what its database has committed.
type octavia struct {
	graph
	// pending has locked the load balancer.
	pending operation
	// changed is how long ago any status was last written.
	changed int8
}

// wanted is what the row must hold once the pending operation is done.
func (s script) wanted(o octavia) graph {
	if s.is(o.pending, deleteMember, deleteBalancer) {
		return s.apply(o.pending, o.graph)
	}
	return o.graph
}

// view is a Reading, apart from the row.
func (s script) view(o octavia, own []uint64) OctaviaView {
	v := OctaviaView{Gone: !o.exists, Locked: o.pending != 0, ChangedAt: ago(o.changed)}
	if v.Locked {
		v.Pending = s.verb(o.pending).String()
	}
	for _, sequence := range own {
		match := messages.NoMatch
		if s.is(o.pending, s.verb(operation(sequence))) { // one update looks just like the next
			match = messages.ExactMatch
		}
		v.Matches = append(v.Matches, match)
	}
	return v
}

// statuses end an operation. The member's id says which, for the checker alone.
func (s script) statuses(op operation) messages.Statuses {
	if op == 0 {
		return nil
	}
	status := messages.Status{Provisioning: messages.Active}
	if s.is(op, deleteBalancer) {
		status.Provisioning = messages.Deleted
	}
	return messages.Statuses{
		{Kind: messages.KindLoadBalancer, ID: searchConfig.LoadBalancerID}: status,
		{Kind: messages.KindMember, ID: fmt.Sprint(op)}:                    status,
	}
}

// ends returns the operation that statuses are for, which is none for a barrier.
func ends(statuses messages.Statuses) operation {
	for object := range statuses {
		if object.Kind == messages.KindMember {
			return operation(object.ID[0] - '0')
		}
	}
	return 0
}
