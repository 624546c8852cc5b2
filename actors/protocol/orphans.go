package protocol

import (
	"slices"

	"ovnlb/messages"
)

// orphanPolicy says what a comparison may remove of a load balancer that Octavia does not know.
type orphanPolicy int

const (
	keepAll orphanPolicy = iota
	// removeUnserved takes only what is left of a creation that Octavia refused or rolled back.
	removeUnserved
	removeAny
)

func (p orphanPolicy) removes(rows Rows, plan Planned) bool {
	// Filters alone always go, since they would block whoever gets the address next.
	onlyFilters := !rows.Exist && !plan.Ports
	return p == removeAny || onlyFilters || rows.DeletedHere || p == removeUnserved && !plan.Loses
}

// mayBeUncommitted reports whether Octavia may not know the load balancer yet, rather than any longer.
// The barrier does not answer that, because a row lock does not reach across a Galera cluster.
func (m *Machine) mayBeUncommitted(rows Rows) bool {
	return !rows.DeletedHere && m.age(rows) < m.config.FreshFor() || slices.ContainsFunc(m.compareRequests(), func(r request) bool {
		return r.Verb == messages.Create && r.Kind == messages.KindLoadBalancer && m.now.Before(m.deadline(r))
	})
}
