package life

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
)

const (
	// trafficInterval is how often changed counters are saved and reported.
	trafficInterval = 2*pollInterval - quickPoll
	// receiptPatience is how long the account of a deleted listener waits for its last receipt. Octavia may
	// never take the statistics of a listener that it no longer has.
	receiptPatience = time.Hour
)

// traffic saves and reports the ledger.
type traffic struct {
	ledger Ledger
	// changed means that the ledger has changed since the last save was begun, at savedAt.
	changed bool
	savedAt time.Time
	// activeAt is when a worker was last seen to be new, or to have a client.
	activeAt time.Time
	// saving counts the saves under way, and failed says whether the last one failed.
	saving int
	failed bool
	// closed has the listeners whose accounts are gone, until their withdrawal has been reported.
	closed []string
}

func (m *Machine) receipted(receipt messages.Receipt) {
	if m.traffic.ledger.acknowledge(receipt) {
		m.traffic.changed, m.traffic.savedAt = true, time.Time{}
	}
}

func (m *Machine) keepWorkers(workers ...int) {
	m.traffic.changed = m.traffic.ledger.keepOnly(append(slices.Clone(workers), kernel)...) || m.traffic.changed
}

func (m *Machine) advanceTraffic() {
	t := &m.traffic
	if m.process == nil {
		m.keepWorkers()
	}
	if t.saving > 0 {
		return
	}
	m.closeAccounts()
	if t.changed && (m.process == nil && !t.failed || m.due(t.savedAt.Add(trafficInterval))) {
		m.saveTraffic()
	}
}

// closeAccounts drops the account of a listener that no worker has and no specification asks for.
func (m *Machine) closeAccounts() {
	t := &m.traffic
	for _, id := range slices.Sorted(maps.Keys(t.ledger.Accounts)) {
		entry := t.ledger.Accounts[id]
		switch {
		case t.ledger.counts(id) || hasListener(m.record.Wanted, id) || hasListener(proxyOf(m.record.Serving), id):
			entry.UnusedSince = time.Time{}
		case entry.UnusedSince.IsZero() && entry.Counted != entry.Total:
			entry.UnusedSince = m.now
		case entry.Counted == entry.Total || m.due(entry.UnusedSince.Add(receiptPatience)):
			delete(t.ledger.Accounts, id)
			t.closed, t.changed = append(t.closed, id), true
			continue
		}
		t.ledger.Accounts[id], t.changed = entry, t.changed || entry != t.ledger.Accounts[id]
	}
}

func hasListener(proxy *messages.Proxy, id string) bool {
	return proxy != nil && slices.ContainsFunc(proxy.Listeners, func(l messages.Listener) bool { return l.ID == id })
}

func (m *Machine) saveTraffic() {
	t := &m.traffic
	if !t.changed {
		return
	}
	var reports []messages.Traffic
	for _, id := range t.closed { // A report with no epoch withdraws the listener.
		reports = append(reports, messages.Traffic{ProxyID: m.config.ProxyID, ListenerID: id})
	}
	t.changed, t.savedAt, t.saving = false, m.now, t.saving+1
	m.emit(SaveTraffic{Ledger: t.ledger, Reports: append(reports, t.ledger.traffic(m.config.ProxyID)...)})
}

func (m *Machine) trafficSaved(e TrafficSaved) {
	t := &m.traffic
	if t.saving, t.failed = t.saving-1, e.Err != nil; t.failed {
		t.changed = true
		m.logError(fmt.Errorf("saving the statistics: %w", e.Err))
		return
	}
	t.closed = nil
}
