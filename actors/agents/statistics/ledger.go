package statistics

import (
	"maps"
	"slices"

	"ovnlb/messages"
)

// ledger turns the proxies' totals into each listener's. Octavia takes only absolute values, and is
// the only place that outlives proxies and daemons. So a listener's next value is always the one that
// Octavia has, plus the traffic that has not been counted in it. It can therefore never fall.
type ledger struct {
	// meters is by listener.
	meters map[string][]*meter
	// sent has what Octavia holds, for the listeners where that is known.
	sent map[string]messages.Statistics
	// shared marks the listeners whose statistics in Octavia also have an amphora's part, which sent leaves out.
	shared map[string]bool
}

// meter is the newest report of one proxy in one epoch, with what this daemon has counted of it.
type meter struct {
	messages.Traffic
	host string
	// ended means that no newer report will come.
	ended bool
}

func newLedger() *ledger {
	return &ledger{map[string][]*meter{}, map[string]messages.Statistics{}, map[string]bool{}}
}

func (l *ledger) note(host string, traffic messages.Traffic) {
	known := traffic.Epoch == ""
	for _, m := range l.meters[traffic.ListenerID] {
		switch {
		case m.ProxyID != traffic.ProxyID || m.host != host:
		case m.Epoch != traffic.Epoch:
			m.Active, m.ended = 0, true
		case m.ended && traffic.Total.Connections < m.Total.Connections:
			m.Epoch = "" // The agent has withdrawn the listener, and counts from zero now that it is back.
		default:
			// A receipt may not have reached the agent yet.
			traffic.Counted = traffic.Counted.Max(m.Counted)
			*m, known = meter{Traffic: traffic, host: host}, true
		}
	}
	if !known {
		l.meters[traffic.ListenerID] = append(l.meters[traffic.ListenerID], &meter{Traffic: traffic, host: host})
	}
}

func (m *meter) uncounted() messages.Counters {
	return m.Total.Minus(m.Counted)
}

// entry is what a listener is owed.
type entry struct {
	uncounted messages.Counters
	active    uint64
}

// due returns, by listener, what differs from Octavia's statistics. Only proxies on live hosts have connections.
func (l *ledger) due(live map[string]bool) map[string]entry {
	entries := map[string]entry{}
	for id, sent := range l.sent {
		if sent.Active > 0 && len(l.meters[id]) == 0 {
			entries[id] = entry{}
		}
	}
	for id, meters := range l.meters {
		var e entry
		for _, m := range meters {
			if e.uncounted = e.uncounted.Plus(m.uncounted()); live[m.host] {
				e.active += m.Active
			}
		}
		if e != (entry{active: l.sent[id].Active}) {
			entries[id] = e
		}
	}
	return entries
}

// follow adapts a listener to its load balancer's migration, and reports whether its statistics may be sent.
//
// Octavia shows only the sum of the amphora's part and ours. So until the two are merged, ours is taken from what
// the agents have receipts for.
func (l *ledger) follow(listenerID string, m messages.Migration) bool {
	switch {
	case !m.FromAmphora() && l.shared[listenerID]:
		delete(l.sent, listenerID)
		delete(l.shared, listenerID)
	case !m.FromAmphora():
	case m.Phase == messages.Withdrawing:
		delete(l.meters, listenerID)
		delete(l.sent, listenerID)
		delete(l.shared, listenerID)
		return false
	default:
		own, counted := l.sent[listenerID], messages.Counters{}
		for _, meter := range l.meters[listenerID] {
			counted = counted.Plus(meter.Counted)
		}
		own.Counters = own.Max(counted)
		l.sent[listenerID], l.shared[listenerID] = own, true
	}
	return m.Phase != messages.Finishing
}

// next returns what Octavia is to have. The listener must be in sent.
func (l *ledger) next(listenerID string, e entry) messages.Statistics {
	return messages.Statistics{ListenerID: listenerID, Counters: l.sent[listenerID].Plus(e.uncounted), Active: e.active}
}

// markSent notes that Octavia has taken a listener's next statistics, and returns the receipts by host.
// Nothing may have been noted since due returned the entry.
func (l *ledger) markSent(listenerID string, e entry) map[string][]messages.Receipt {
	l.sent[listenerID] = l.next(listenerID, e)
	receipts := map[string][]messages.Receipt{}
	for _, m := range l.meters[listenerID] {
		if m.uncounted() != (messages.Counters{}) {
			m.Counted = m.Total
			receipts[m.host] = append(receipts[m.host], messages.Receipt{
				ProxyID: m.ProxyID, ListenerID: listenerID, Epoch: m.Epoch, Total: m.Total,
			})
		}
	}
	return receipts
}

// prune forgets the meters that have ended, once nothing is owed for them. A daemon that does not
// send statistics owes nothing, and must not trust what it sent earlier.
func (l *ledger) prune(sending bool) {
	paid := func(m *meter) bool { return m.ended && (!sending || m.uncounted() == messages.Counters{}) }
	for id, meters := range l.meters {
		if l.meters[id] = slices.DeleteFunc(meters, paid); len(l.meters[id]) == 0 {
			delete(l.meters, id)
		}
	}
	maps.DeleteFunc(l.sent, func(id string, sent messages.Statistics) bool {
		return !sending || len(l.meters[id]) == 0 && sent.Active == 0
	})
	maps.DeleteFunc(l.shared, func(id string, _ bool) bool { return len(l.meters[id]) == 0 })
}
