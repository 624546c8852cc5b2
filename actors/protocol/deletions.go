package protocol

import (
	"slices"

	"ovnlb/messages"
)

// Each status DELETED makes Octavia write the project's quota. Two that overlap collide there, and Octavia does
// much of the work again. So the load balancers of one project take turns to report their deletions.

// turn is a place in the line of the load balancer's project.
type turn struct {
	slot slot
	// wanted has a value only during a Step.
	wanted bool
}

// awaitTurn reports whether the load balancer has the turn, and otherwise keeps its place in the line.
func (m *Machine) awaitTurn() bool {
	m.turn.wanted = true
	return m.acquire(&m.turn.slot, DeletionSlot)
}

// advanceTurn gives the turn up, unless this Step has asked for it or work that needs it is under way.
func (m *Machine) advanceTurn() {
	reporting := m.outbox.sending && m.outbox.reports[0].deletes()
	comparing := m.comparison.run.phase != notRunning && m.hasUnresolvedRemoval()
	if !m.turn.wanted && !reporting && !comparing {
		m.release(&m.turn.slot)
	}
	m.turn.wanted = false
}

func (m *Machine) hasUnresolvedRemoval() bool {
	return slices.ContainsFunc(m.requests.unresolved, func(r request) bool { return r.Removes })
}

func (r report) deletes() bool {
	for _, status := range r.statuses {
		if status.Provisioning == messages.Deleted {
			return true
		}
	}
	return false
}
