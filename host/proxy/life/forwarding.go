package life

import (
	"net/netip"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/forward"
	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

// readingPause is added to the time between two readings for each flow, since a reading lists them all.
const readingPause = 500 * time.Microsecond

// forwarding follows the rules by which the kernel serves UDP and SCTP.
type forwarding struct {
	// proxy is the specification that the rules are made from. It is the wanted one, once that has its ports.
	proxy *messages.Proxy
	// stale means that the rules may have to change, and known that the kernel has those in rules.
	stale, known bool
	rules        forward.Rules
	// shifted means that the members' load has changed, which can wait for the next reading.
	shifted bool
	// appliedFor is the specification of the last attempt that has ended, and begunFor that of the one under way.
	appliedFor, begunFor *messages.Proxy
	err                  error
	reading              forward.Reading
	dueAt, appliedAt     time.Time
	// done means that a retiring proxy has nothing left to forward.
	done bool
}

// kernelHasWork is also true until the rules of a plan that had some are gone.
func (m *Machine) kernelHasWork() bool {
	serving := m.record.Serving
	return len(m.forwarding.rules.Listeners)+len(m.traffic.ledger.Seen[kernel]) > 0 ||
		!m.forwarding.done && (m.record.Wanted.Forwards() || serving != nil && serving.Proxy.Forwards())
}

// forwardingBehind holds a plan back, since its revision must not be reported before the kernel serves it too.
func (m *Machine) forwardingBehind() bool {
	return m.kernelHasWork() && m.forwarding.appliedFor != m.record.Wanted
}

func (m *Machine) advanceForwarding() {
	f := &m.forwarding
	if f.begunFor != nil || !m.network.open || f.proxy == nil && !m.kernelHasWork() {
		return
	}
	if f.proxy != m.record.Wanted && !m.network.outdated && !m.awaitingPorts() {
		f.proxy, f.stale = m.record.Wanted, true
		m.monitor()
	}
	if f.proxy == nil || !m.kernelHasWork() || !f.stale && !m.due(f.dueAt) {
		return
	}
	effect := Forward{Rules: f.rules}
	if audit := !f.known || m.since(f.appliedAt) >= auditInterval; f.stale || f.shifted || audit {
		effect.Rules = m.forwardingRules()
		effect.Apply, effect.EndStranded = audit || !reflect.DeepEqual(effect.Rules, f.rules), !f.known || effect.Rules.Strands(f.rules)
	}
	if effect.Apply {
		f.appliedAt = m.now
	}
	f.rules, f.stale, f.shifted, f.begunFor = effect.Rules, false, false, f.proxy
	m.emit(effect)
}

func (m *Machine) forwardingRules() forward.Rules {
	if m.forwarding.done {
		return forward.Rules{}
	}
	limits := m.limits()
	return forward.RulesFor(*m.forwarding.proxy, forward.Limits{Flows: limits.Connections, MostFlows: limits.MostConnections, CPUs: limits.CPUs},
		forward.Knowledge{Health: func(id string) messages.ProbeState { return m.members.health[id].State }, Load: m.forwarding.reading.Load})
}

func (m *Machine) forwarded(e Forwarded) {
	f := &m.forwarding
	f.appliedFor, f.begunFor, f.err, f.known, f.dueAt = f.begunFor, nil, e.Err, e.Err == nil, m.now.Add(retryDelay)
	if e.Err != nil {
		return
	}
	listeners, flows, associations := map[string]master.Listener{}, uint64(0), uint64(0)
	for _, l := range f.rules.Listeners {
		counts := e.Reading.Listeners[l.ID]
		if counts.Refused > f.reading.Listeners[l.ID].Refused {
			m.noteCrowded(l.ID)
		}
		if l.Protocol == messages.SCTP {
			associations += counts.Active
		} else if m.record.Wanted.Retiring { // OVN has moved its flows to the other proxies.
			counts.Active = 0
		}
		listeners[l.ID], flows = master.Listener{Counters: counts.Counters, Active: counts.Active}, flows+counts.Active
		f.shifted = f.shifted || l.Algorithm == messages.LeastConnections && !reflect.DeepEqual(e.Reading.Load, f.reading.Load)
	}
	if f.reading.Listeners != nil && e.Reading.Excess > f.reading.Excess {
		m.strain.packetsAt = m.now
	}
	if m.forgetCrowds(true); m.traffic.ledger.addKernel(listeners) {
		m.traffic.changed, m.traffic.activeAt = true, m.now
	}
	f.reading, f.dueAt = e.Reading, aligned(m.now.Add(m.interval(true)+time.Duration(flows)*readingPause))
	f.done = f.done || m.record.Wanted.Retiring && (associations == 0 || m.since(m.record.RetiringSince) >= m.record.Wanted.Grace())
	f.stale = f.stale || f.done
}

// forwardedMembers returns those that have a monitor.
func (m *Machine) forwardedMembers() map[string]haproxy.Monitored {
	all := map[string]haproxy.Monitored{}
	if m.forwarding.proxy == nil {
		return all
	}
	for _, pool := range m.forwarding.proxy.Pools {
		for _, member := range pool.Members {
			if pool.Forwarded() && pool.Monitored() && !pool.Disabled && !member.Disabled {
				all[member.ID] = haproxy.Monitored{Monitor: pool.AgentMonitor(), Target: member.MonitorEndpoint(), Drained: member.Weight == 0}
			}
		}
	}
	return all
}

func (m *Machine) refusesClients(memberID string) bool {
	f := &m.forwarding
	return len(f.reading.Refusing) > 0 && slices.ContainsFunc(f.proxy.Pools, func(pool messages.Pool) bool {
		return slices.ContainsFunc(pool.Members, func(member messages.Member) bool {
			return member.ID == memberID && slices.Contains(f.reading.Refusing, netip.AddrPortFrom(member.Address, member.Port))
		})
	})
}
