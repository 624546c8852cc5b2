package life

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
)

// A listener counts as full once it has been at its limit for fullAfter, and until it has had room for roomAfter.
// One that hovers around its limit would otherwise change its status every second.
const fullAfter, roomAfter = 2 * time.Second, 5 * time.Second

// crowding is a time in which a listener has often been at its limit.
type crowding struct{ first, last time.Time }

// readLimits also keeps each limit true after a reload, when earlier workers still have some of the listener's connections.
func (m *Machine) readLimits(stats master.Stats) {
	p := m.process
	_, config := m.runningPlan()
	for _, id := range slices.Sorted(maps.Keys(stats.Listeners)) {
		listener := stats.Listeners[id]
		share, known := config.Shares[id]
		if room := max(share-m.traffic.ledger.activeElsewhere(p.workers.Current, id), 0); known && !p.draining && uint64(room) != listener.Limit {
			p.tuning = append(p.tuning, haproxy.SetLimit(id, room))
		}
		if listener.Active >= listener.Limit {
			m.noteCrowded(id)
		}
	}
	m.forgetCrowds(false)
}

func (m *Machine) noteCrowded(listenerID string) {
	if m.crowded == nil {
		m.crowded = map[string]crowding{}
	}
	m.crowded[listenerID] = crowding{cmp.Or(m.crowded[listenerID].first, m.now), m.now}
}

// forgetCrowds follows a reading of the kernel, or else of HAProxy. The kernel's are far apart when it has many flows.
func (m *Machine) forgetCrowds(ofKernel bool) {
	maps.DeleteFunc(m.crowded, func(id string, c crowding) bool {
		_, forwarded := m.forwarding.reading.Listeners[id]
		return (ofKernel || !forwarded) && m.since(c.last) >= roomAfter
	})
}

func (m *Machine) fullListeners() (ids []string) {
	for id, c := range m.crowded {
		if c.last.Sub(c.first) >= fullAfter {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
