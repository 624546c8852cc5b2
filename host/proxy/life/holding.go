package life

import (
	"time"

	"ovnlb/host/keepalived"
)

// holding follows keepalived, with which the proxies of a VIP that has no router elect its holder.
type holding struct {
	// asked is the last effect, and busy means that it has not ended.
	asked Hold
	busy  bool
	dueAt time.Time
	// running means that keepalived may be.
	running, holds bool
	// joined means that it has found out which peers answer, or that its ports are older than this run.
	joined bool
	err    error
}

func (m *Machine) advanceHolding() {
	h, wanted := &m.holding, m.record.Wanted
	h.running = h.running || m.record.Serving != nil && m.record.Serving.Proxy.MayHold() && h.dueAt.IsZero()
	if h.busy || !m.network.open || m.network.outdated || !wanted.MayHold() && !h.running {
		return
	}
	var due Hold
	if wanted.MayHold() {
		due = Hold{wanted, m.rank()}
	}
	if due != h.asked || m.due(h.dueAt) {
		h.asked, h.busy, h.running = due, true, true
		m.emit(due)
	}
}

// rank goes only by what is sure to fail the clients, since each move of the VIPs cuts their connections. The daemon
// weighs the rest.
func (m *Machine) rank() keepalived.Rank {
	h, wanted := &m.holding, m.record.Wanted
	// A newcomer that cannot hear its peers yet would take the VIPs from a holder that is well.
	h.joined = h.joined || len(m.answeringPeers()) == len(wanted.Peers) || m.unboundFront() == "" && m.network.boundAt.IsZero()
	switch {
	case wanted.Retiring || wanted.Handover.Waiting || m.record.Serving == nil || m.unboundFront() != "" || m.lacksHAProxy() || !h.joined:
		return keepalived.Unfit
	case wanted.Preferred:
		return keepalived.Preferred
	}
	return keepalived.Fit
}

func (m *Machine) held(e Held) {
	h := &m.holding
	if e.Holds != h.holds {
		m.log("%s the VIPs", map[bool]string{true: "holds", false: "no longer holds"}[e.Holds])
	}
	h.busy, h.holds, h.err, h.running = false, e.Holds, e.Err, h.asked.Proxy != nil || e.Err != nil
	if h.dueAt = aligned(m.now.Add(pollInterval)); e.Err == nil && m.since(m.network.boundAt) < bindPatience {
		h.dueAt = aligned(m.now.Add(2 * quickPoll)) // A user waits for the first holder.
	}
}
