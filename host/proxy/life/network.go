package life

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/namespace"
	"ovnlb/messages"
)

// bindPatience is how long a new configuration waits for its ports to be bound.
const bindPatience = 10 * time.Second

// network follows the proxy's namespace and its ports.
type network struct {
	open bool
	// wiring is the specification that is being wired, or nil.
	wiring *messages.Proxy
	// outdated means that the specification's ports have not been wired yet.
	outdated bool
	// dueAt is the time of the next round, and is zero when one is due at once.
	dueAt, wiredAt time.Time
	err            error
	// unboundSince has the ports, by id, that ovn-controller is known not to have bound.
	unboundSince map[string]time.Time
	// boundAt is when it last bound one of those.
	boundAt, announcedAt time.Time
	anyBound, keptPort   bool
}

func (m *Machine) portsOrdered(ports []messages.ProxyPort) {
	n := &m.network
	n.outdated, n.dueAt = n.outdated || !reflect.DeepEqual(ports, m.record.Wanted.Ports), time.Time{}
}

func (m *Machine) advanceWiring() {
	n := &m.network
	if n.wiring != nil || m.record.Wanted.Retiring && m.process == nil && !m.kernelHasWork() {
		return
	}
	if n.anyBound && namespace.AnnouncementDue(m.now, n.boundAt, n.announcedAt) {
		n.announcedAt = m.now.Add(time.Nanosecond) // It follows the binding, even if one Step sees both.
		m.emit(Announce{})
	}
	unfinished := n.err != nil || n.keptPort && m.settled()
	if m.due(n.dueAt) || unfinished && m.due(n.wiredAt.Add(pollInterval)) {
		changing := m.planning.stale || m.planning.running || m.record.Next != nil
		n.wiring, n.dueAt = m.record.Wanted, aligned(m.now.Add(auditInterval))
		m.emit(Wire{Proxy: n.wiring, KeepOldPorts: m.process != nil && (changing || !m.settled())})
	}
}

func (m *Machine) wired(e Wired) {
	n := &m.network
	if e.Namespace != 0 {
		m.namespaceOpened(e)
	}
	unbound := map[string]time.Time{}
	for _, port := range n.wiring.Ports {
		since, wasUnbound := n.unboundSince[port.ID]
		switch bound := slices.Contains(e.Bound, port.ID); {
		case bound && wasUnbound:
			n.boundAt = m.now
		case wasUnbound || slices.Contains(e.Unbound, port.ID):
			unbound[port.ID] = cmp.Or(since, m.now)
		}
	}
	if e.MadeDevice { // HAProxy may have failed only because it lacked this address.
		m.loading.failure.retryAt = time.Time{}
	}
	if n.open {
		m.emit(OpenSockets{n.wiring})
	}
	n.outdated = !reflect.DeepEqual(n.wiring.Ports, m.record.Wanted.Ports)
	n.wiring, n.wiredAt, n.err, n.unboundSince = nil, m.now, e.Err, unbound
	n.anyBound, n.keptPort = len(e.Bound) > 0, e.KeptPort
}

func (m *Machine) namespaceOpened(e Wired) {
	if m.process != nil && (e.Created || m.record.Namespace != 0 && m.record.Namespace != e.Namespace) {
		m.log("HAProxy runs in a namespace that has been deleted, and is replaced")
		m.process.doomed = true
	}
	if m.network.open = true; m.record.Namespace != e.Namespace {
		m.record.Namespace, m.files.syncAt = e.Namespace, time.Time{}
	}
}

// unboundFront returns the id of the first front port that keeps the proxy from serving, or an empty one.
func (m *Machine) unboundFront() string {
	for _, port := range m.record.Wanted.Ports {
		if _, unbound := m.network.unboundSince[port.ID]; unbound && port.VIP.IsValid() {
			return port.ID
		}
	}
	return ""
}

// overduePort returns the id of a port that should have been bound by now, or an empty one.
func (m *Machine) overduePort() string {
	for _, port := range m.record.Wanted.Ports {
		if since, unbound := m.network.unboundSince[port.ID]; unbound && m.due(since.Add(bindPatience)) {
			return port.ID
		}
	}
	return ""
}

// awaitingPorts holds a new configuration back, because its first checks would fail and take members down.
func (m *Machine) awaitingPorts() bool {
	recent := func(since time.Time) bool { return !m.due(since.Add(bindPatience)) }
	return slices.ContainsFunc(slices.SortedFunc(maps.Values(m.network.unboundSince), time.Time.Compare), recent)
}

// warmingUp reports whether, at that time, other chassis may not have known of a new port. Silence then blames nobody.
func (m *Machine) warmingUp(at time.Time) bool { return at.Sub(m.network.boundAt) < namespace.WarmUp }
