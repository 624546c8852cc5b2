package protocol

import (
	"slices"
	"time"

	"ovnlb/messages"
)

// RollbackWindow is how long after their creation rows that Octavia does not know are taken for a
// rolled-back create. Older ones may be all that is left after a loss of Octavia's database.
const RollbackWindow = time.Hour

// orphanPolicy says what a comparison may remove of a load balancer that Octavia does not know.
type orphanPolicy int

const (
	keepAll orphanPolicy = iota
	removeRecent
	removeAny
)

func (p orphanPolicy) removes(rows Rows, ports bool, age time.Duration) bool {
	// Filters alone always go, since they would block whoever gets the address next.
	onlyFilters := !rows.Exist && !ports
	return p == removeAny || onlyFilters || rows.DeletedHere || p == removeRecent && (!rows.Exist || age < RollbackWindow)
}

// mayBeUncommitted reports whether Octavia may not know the load balancer yet, rather than any longer.
// The barrier does not answer that, because a row lock does not reach across a Galera cluster.
func (m *Machine) mayBeUncommitted(rows Rows) bool {
	return !rows.DeletedHere && m.age(rows) < m.config.FreshFor() || slices.ContainsFunc(m.compareRequests(), func(r request) bool {
		return r.Verb == messages.Create && r.Kind == messages.KindLoadBalancer && m.now.Before(m.deadline(r))
	})
}
