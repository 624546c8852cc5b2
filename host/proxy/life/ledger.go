package life

import (
	"maps"
	"slices"
	"time"

	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

// Ledger adds up what a proxy's workers have served. Each worker counts from zero, and takes its
// counts with it when it exits, so the totals are kept here.
type Ledger struct {
	Epoch string `json:"epoch"`
	// Accounts are by listener.
	Accounts map[string]account `json:"accounts"`
	// Seen is what each worker last said of each listener. All of it is in the totals.
	Seen map[int]map[string]master.Listener `json:"seen"`
}

type account struct {
	Total   messages.Counters `json:"total"`
	Counted messages.Counters `json:"counted"`
	// UnusedSince is when the listener was found to be gone, or is zero.
	UnusedSince time.Time `json:"unused_since,omitzero"`
}

func NewLedger(epoch string) Ledger {
	return Ledger{epoch, map[string]account{}, map[int]map[string]master.Listener{}}
}

// add takes in a worker's counts, and reports whether they are news.
func (l *Ledger) add(worker int, listeners map[string]master.Listener) (changed bool) {
	if l.Seen[worker] == nil {
		l.Seen[worker] = map[string]master.Listener{}
	}
	for id, now := range listeners {
		before, known := l.Seen[worker][id]
		now.Counters = before.Max(now.Counters)
		growth := now.Minus(before.Counters)
		entry := l.Accounts[id]
		entry.Total = entry.Total.Plus(growth)
		l.Accounts[id], l.Seen[worker][id] = entry, now
		changed = changed || !known || now != before
	}
	return changed
}

// kernel takes the place of a worker's number for what is forwarded.
const kernel = -1

// addKernel first forgets the counters that have been deleted, or made again.
func (l *Ledger) addKernel(listeners map[string]master.Listener) (changed bool) {
	before := len(l.Seen[kernel])
	maps.DeleteFunc(l.Seen[kernel], func(id string, seen master.Listener) bool {
		now, counted := listeners[id]
		return !counted || seen.Max(now.Counters) != now.Counters
	})
	changed = len(l.Seen[kernel]) != before
	if changed = l.add(kernel, listeners) || changed; len(listeners) == 0 {
		delete(l.Seen, kernel)
	}
	return changed
}

// keepOnly forgets the workers that have exited, since a later one may get the same number.
func (l *Ledger) keepOnly(workers ...int) (changed bool) {
	before := len(l.Seen)
	maps.DeleteFunc(l.Seen, func(worker int, _ map[string]master.Listener) bool {
		return !slices.Contains(workers, worker)
	})
	return len(l.Seen) != before
}

// counts reports whether some worker still has a listener.
func (l *Ledger) counts(listenerID string) bool {
	for _, listeners := range l.Seen {
		if _, has := listeners[listenerID]; has {
			return true
		}
	}
	return false
}

// active counts a worker's open connections.
func (l *Ledger) active(worker int) (count uint64) {
	for _, listener := range l.Seen[worker] {
		count += listener.Active
	}
	return count
}

// activeElsewhere counts a listener's open connections in all workers but one.
func (l *Ledger) activeElsewhere(except int, listenerID string) (count int) {
	for worker, listeners := range l.Seen {
		if worker != except {
			count += int(listeners[listenerID].Active)
		}
	}
	return count
}

// acknowledge never goes back, because receipts from two daemons can overtake each other.
func (l *Ledger) acknowledge(receipt messages.Receipt) (changed bool) {
	entry, known := l.Accounts[receipt.ListenerID]
	counted := entry.Counted.Max(receipt.Total)
	// A receipt for more than the total is for an earlier account of a listener that has come back.
	tooHigh := entry.Total.Max(receipt.Total) != entry.Total
	if !known || receipt.Epoch != l.Epoch || tooHigh || counted == entry.Counted {
		return false
	}
	entry.Counted = counted
	l.Accounts[receipt.ListenerID] = entry
	return true
}

func (l *Ledger) traffic(proxyID string) (all []messages.Traffic) {
	for _, id := range slices.Sorted(maps.Keys(l.Accounts)) {
		entry := l.Accounts[id]
		traffic := messages.Traffic{
			ProxyID: proxyID, ListenerID: id, Epoch: l.Epoch, Total: entry.Total, Counted: entry.Counted,
		}
		for _, listeners := range l.Seen {
			traffic.Active += listeners[id].Active
		}
		all = append(all, traffic)
	}
	return all
}
