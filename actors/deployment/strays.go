package deployment

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"ovnlb/backoff"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// A stray proxy is one that an agent runs, and whose ports OVN does not have. Usually they have just been
// deleted. But after a restore of Northbound they still exist in Neutron, and the proxy will serve again
// once OVN has been repaired. So a stray is removed only when Neutron has confirmed that its ports are gone.

const (
	firstRecheck   = 250 * time.Millisecond
	longestRecheck = 30 * time.Second
	// restoreWindow is the start of a term, in which an unchecked stray is taken for the sign of a restore.
	restoreWindow = 30 * time.Second
)

// Stray is a question for Neutron: does one of these ports exist, and belong to this proxy on this host?
type Stray struct {
	Host, ProxyID string
	PortIDs       []string
}

// Finding is the answer.
type Finding int

const (
	// Unknown means that Neutron has not said.
	Unknown Finding = iota
	PortsGone
	PortsExist
)

type strayKey struct{ host, proxyID string }

type stray struct {
	finding Finding
	asking  bool
	delay   time.Duration
	next    time.Time
}

// Checked takes Neutron's answer, which counts from the next step.
func (m *Machine) Checked(now time.Time, asked Stray, finding Finding) {
	if s := m.strays[strayKey{asked.Host, asked.ProxyID}]; s != nil {
		s.finding, s.asking, s.delay = cmp.Or(finding, s.finding), false, backoff.Next(s.delay, firstRecheck, longestRecheck)
		s.next = now.Add(s.delay)
	}
}

func (s *step) reviewStrays(proxies []*proxy) {
	earlier := s.machine.strays
	s.machine.strays = nil
	for host, holding := range s.holdings(messages.WorkProxy) {
		id := holding.Work.ID
		switch {
		case slices.ContainsFunc(proxies, func(p *proxy) bool { return p.id == id && p.Host == host }):
		case slices.ContainsFunc(s.facts.ProxyPorts, func(port ovn.AgentPort) bool { return port.Host == host && port.Proxy.ID() == id }):
			s.remove(host, holding.Work) // The rows say that no proxy is needed any longer.
		default:
			key := strayKey{host, id}
			s.machine.strays = with(s.machine.strays, key, cmp.Or(earlier[key], &stray{}))
			s.reviewStray(host, holding, s.machine.strays[key])
		}
	}
}

func (s *step) reviewStray(host string, holding messages.Holding, stray *stray) {
	if stray.finding == PortsGone {
		s.remove(host, holding.Work)
		return
	}
	if stray.finding == PortsExist || !s.reached(s.machine.termSince.Add(restoreWindow)) {
		s.work.Frozen, s.work.PortsLacking = true, s.work.PortsLacking || stray.finding == PortsExist
	}
	if !stray.asking && s.reached(stray.next) {
		stray.asking, s.plan.Check = true, append(s.plan.Check, Stray{host, holding.Work.ID, holding.PortIDs})
	}
}

// holdings yields, in a fixed order, the work of one kind on the hosts that this daemon may give orders to.
func (s *step) holdings(kind messages.WorkKind) iter.Seq2[string, messages.Holding] {
	return func(yield func(string, messages.Holding) bool) {
		byID := func(a, b messages.Holding) int { return cmp.Compare(a.Work.ID, b.Work.ID) }
		for _, host := range slices.Sorted(maps.Keys(s.machine.reports)) {
			for _, holding := range slices.SortedFunc(maps.Values(s.machine.reports[host].Holdings), byID) {
				if holding.Work.Kind == kind && s.mayOrder(host) && !yield(host, holding) {
					return
				}
			}
		}
	}
}

func (s *step) remove(host string, work messages.WorkID) {
	s.order(host, func(orders *messages.HostOrders) { orders.Remove = append(orders.Remove, work) })
}
