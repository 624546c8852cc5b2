package agents

import (
	"maps"

	"ovnlb/messages"
)

type trafficKey struct{ proxyID, listenerID string }

// ledger turns the proxies' totals into each listener's. Octavia takes only absolute values, and is
// the only place that outlives proxies and daemons. So a listener's next value is always the one that
// Octavia has, plus the traffic that has not been counted in it. It can therefore never fall.
type ledger struct {
	// meters holds the newest report for each epoch, with what this daemon has counted of it.
	meters map[meterKey]messages.Traffic
	// sent has what Octavia holds, for the listeners where that is known.
	sent map[string]messages.Statistics
}

type meterKey struct {
	trafficKey
	epoch string
}

func newLedger() *ledger {
	return &ledger{map[meterKey]messages.Traffic{}, map[string]messages.Statistics{}}
}

func (l *ledger) note(traffic messages.Traffic) {
	key := meterKey{trafficKey{traffic.ProxyID, traffic.ListenerID}, traffic.Epoch}
	if _, known := l.meters[key]; !known {
		for other, earlier := range l.meters {
			if other.trafficKey == key.trafficKey {
				earlier.Active = 0
				l.meters[other] = earlier
			}
		}
	}
	// A receipt may not have reached the agent yet.
	traffic.Counted = combine(traffic.Counted, l.meters[key].Counted, func(a, b uint64) uint64 { return max(a, b) })
	l.meters[key] = traffic
}

// entry is what a listener is owed.
type entry struct {
	uncounted messages.Counters
	active    uint64
	receipts  []messages.Receipt
}

// due returns, by listener, what differs from Octavia's statistics. Only proxies that are heard have connections.
func (l *ledger) due(heard map[string]bool) map[string]entry {
	entries := map[string]entry{}
	for id := range l.sent {
		entries[id] = entry{}
	}
	for key, meter := range l.meters {
		e := entries[key.listenerID]
		if heard[key.proxyID] {
			e.active += meter.Active
		}
		fresh := combine(meter.Total, meter.Counted, func(total, counted uint64) uint64 { return total - min(total, counted) })
		if fresh != (messages.Counters{}) {
			e.uncounted = sum(e.uncounted, fresh)
			e.receipts = append(e.receipts, messages.Receipt{
				ProxyID: key.proxyID, ListenerID: key.listenerID, Epoch: key.epoch, Total: meter.Total,
			})
		}
		entries[key.listenerID] = e
	}
	maps.DeleteFunc(entries, func(id string, e entry) bool { return len(e.receipts) == 0 && e.active == l.sent[id].Active })
	return entries
}

// next returns what Octavia is to have. The listener must be in sent.
func (l *ledger) next(listenerID string, e entry) messages.Statistics {
	return messages.Statistics{ListenerID: listenerID, Counters: sum(l.sent[listenerID].Counters, e.uncounted), Active: e.active}
}

// settle notes that Octavia has taken a listener's next statistics.
func (l *ledger) settle(listenerID string, e entry) {
	l.sent[listenerID] = l.next(listenerID, e)
	for _, receipt := range e.receipts {
		key := meterKey{trafficKey{receipt.ProxyID, listenerID}, receipt.Epoch}
		meter := l.meters[key]
		meter.Counted = receipt.Total
		l.meters[key] = meter
	}
}

// drop forgets a listener that Octavia does not have.
func (l *ledger) drop(listenerID string) {
	maps.DeleteFunc(l.meters, func(key meterKey, _ messages.Traffic) bool { return key.listenerID == listenerID })
}

// prune forgets the proxies that are gone, once nothing is owed for them. A daemon that does not
// send statistics owes nothing, and must not trust what it sent earlier.
func (l *ledger) prune(exists map[string]bool, sending bool) {
	metered := map[string]bool{}
	maps.DeleteFunc(l.meters, func(key meterKey, meter messages.Traffic) bool {
		gone := !exists[key.proxyID] && (!sending || meter.Total == meter.Counted)
		metered[key.listenerID] = metered[key.listenerID] || !gone
		return gone
	})
	maps.DeleteFunc(l.sent, func(id string, sent messages.Statistics) bool { return !sending || !metered[id] && sent.Active == 0 })
}

func sum(a, b messages.Counters) messages.Counters {
	return combine(a, b, func(a, b uint64) uint64 { return a + b })
}

func combine(a, b messages.Counters, each func(a, b uint64) uint64) messages.Counters {
	return messages.Counters{
		BytesIn: each(a.BytesIn, b.BytesIn), BytesOut: each(a.BytesOut, b.BytesOut),
		Connections: each(a.Connections, b.Connections), RequestErrors: each(a.RequestErrors, b.RequestErrors),
	}
}
