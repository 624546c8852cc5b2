package life

import (
	"maps"
	"slices"
	"time"

	"ovnlb/host/haproxy/master"
)

// A listener counts as full once it has been at its limit for fullAfter, and until it has had room for roomAfter.
// One that hovers around its limit would otherwise change its status every second.
const fullAfter, roomAfter = 2 * time.Second, 5 * time.Second

// crowding is a time in which a listener has often been at its limit.
type crowding struct{ first, last time.Time }

func (m *Machine) readLimits(stats master.Stats) {
	for id, listener := range stats.Listeners {
		if !listener.Full {
			continue
		}
		if m.crowded == nil {
			m.crowded = map[string]crowding{}
		}
		c, known := m.crowded[id]
		if !known {
			c.first = m.now
		}
		m.crowded[id] = crowding{c.first, m.now}
	}
	maps.DeleteFunc(m.crowded, func(_ string, c crowding) bool { return m.since(c.last) >= roomAfter })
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
