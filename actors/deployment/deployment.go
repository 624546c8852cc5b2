// Package deployment decides what host agents must do for one load balancer, and what their reports mean for
// it. It does no I/O and reads no clock. The load balancer's actor owns a Machine, and carries out its plans.
package deployment

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/proxies"
)

// Facts is one moment of the cache, as far as it concerns the load balancer.
type Facts struct {
	// Term is zero unless this daemon may give orders.
	Term   int64
	Demand proxies.ProxyDemand
	// Probes and ProberPorts are by subnet.
	Probes      map[string]health.SubnetProbes
	ProberPorts map[string][]ovn.AgentPort
	ProxyPorts  []ovn.AgentPort
	Evictions   ovn.Evictions
	Shortage    ovn.Shortage
	// Cost counts against the budget of ProjectID.
	Cost      proxies.Cost
	ProjectID string
	// Hosts counts those that may take a proxy, up to the number of proxies that are needed.
	Hosts int
}

// Plan is what a step calls for. It names only what has changed since the step before.
type Plan struct {
	// Orders is by host.
	Orders map[string]messages.HostOrders
	// Work replaces what the cache has, and Rerender says that the rows or the statuses may depend on the difference.
	Work     *ovn.AgentWork
	Rerender bool
	// PlaceProxies and PlaceProbers say that the placer may have ports to make or delete.
	PlaceProxies, PlaceProbers bool
	// Check lists the stray proxies that Neutron is to be asked about. Answer with Checked.
	Check []Stray
	// Next is when to step again even if nothing changes, or zero.
	Next time.Time
}

// Machine is what one daemon remembers about one load balancer's proxies and probes.
type Machine struct {
	loadBalancerID string
	// lostAfter is how long a proxy may be in trouble before another takes its place.
	lostAfter time.Duration

	reports map[string]messages.HostReport // by host
	proxies map[string]*proxy              // by id
	strays  map[strayKey]*stray
	// shortSince is when the load balancer last had no proxy in trouble, or zero if it has none now.
	shortSince time.Time
	term       int64
	termSince  time.Time

	// These are as the last plans left them.
	orders    map[string]messages.HostOrders
	work      ovn.AgentWork
	placement placementFacts
	uncertain bool
}

func New(loadBalancerID string, lostAfter time.Duration) *Machine {
	return &Machine{loadBalancerID: loadBalancerID, lostAfter: lostAfter, reports: map[string]messages.HostReport{}}
}

// Hear takes a link's report, which counts from the next step.
func (m *Machine) Hear(report messages.HostReport) { m.reports[report.Host] = report }

// Idle reports whether there is nothing to remember.
func (m *Machine) Idle() bool {
	return len(m.reports)+len(m.orders) == 0 && m.work.Empty() && !m.uncertain
}

// step is one pass over the facts and the reports.
type step struct {
	machine *Machine
	facts   Facts
	now     time.Time

	orders map[string]messages.HostOrders
	work   ovn.AgentWork
	plan   Plan
}

// Step derives everything afresh from the facts and the reports, so a missed message is made up for by the next.
func (m *Machine) Step(now time.Time, facts Facts) Plan {
	if facts.Term != m.term {
		m.term, m.termSince = facts.Term, now
	}
	s := &step{machine: m, facts: facts, now: now, orders: map[string]messages.HostOrders{}}
	proxies := s.specifyProxies()
	s.reviewStrays(proxies)
	s.reviewProxies(proxies)
	s.orderProxies(proxies)
	s.describeProxies(proxies)
	s.orderProbes()
	if !s.work.Empty() {
		s.work.Cost, s.work.ProjectID = facts.Cost, facts.ProjectID
	}
	s.planChanges()
	maps.DeleteFunc(m.reports, func(host string, report messages.HostReport) bool {
		return !s.orders[host].HasPorts && len(report.Holdings) == 0
	})
	return s.plan
}

// report takes a host for awaited until its link has answered the first orders.
func (s *step) report(host string) messages.HostReport {
	report := s.machine.reports[host]
	if !report.Ordered {
		report.Presence, report.Awaited, report.Proxies, report.Results = messages.AgentSilent, true, nil, nil
	}
	return report
}

// order edits what a host is to be told.
func (s *step) order(host string, edit func(*messages.HostOrders)) {
	orders := s.orders[host]
	if orders.LoadBalancerID = s.machine.loadBalancerID; s.mayOrder(host) {
		orders.Term = s.facts.Term
	}
	edit(&orders)
	s.orders[host] = orders
}

// mayOrder waits for the agent's holdings, because they can show that the cache is wrong.
func (s *step) mayOrder(host string) bool { return s.facts.Term != 0 && s.report(host).Connected }

// reached reports whether a time has come. If not, it asks for a step at that time.
func (s *step) reached(deadline time.Time) bool {
	if s.now.Before(deadline) && (s.plan.Next.IsZero() || deadline.Before(s.plan.Next)) {
		s.plan.Next = deadline
	}
	return !s.now.Before(deadline)
}

func (s *step) planChanges() {
	m, demand := s.machine, s.facts.Demand
	s.plan.Orders = map[string]messages.HostOrders{}
	for host := range m.orders {
		if _, kept := s.orders[host]; !kept {
			s.plan.Orders[host] = messages.HostOrders{LoadBalancerID: m.loadBalancerID}
		}
	}
	for host, orders := range s.orders {
		if !reflect.DeepEqual(orders, m.orders[host]) {
			s.plan.Orders[host] = orders
		}
	}
	if !reflect.DeepEqual(s.work, m.work) {
		s.plan.Work = new(s.work)
		s.plan.Rerender = !reflect.DeepEqual(s.work.Deployment, m.work.Deployment) ||
			!maps.EqualFunc(s.work.Results, m.work.Results, sameStates)
	}
	placement, uncertain := s.placementFacts(), !demand.Known && !demand.Rowless
	s.plan.PlaceProxies = !reflect.DeepEqual(placement, m.placement)
	s.plan.PlaceProbers = uncertain != m.uncertain || !maps.EqualFunc(s.work.Probed, m.work.Probed, func(_, _ int) bool { return true })
	m.orders, m.work, m.placement, m.uncertain = s.orders, s.work, placement, uncertain
}

// sameStates ignores the details, which change no status.
func sameStates(a, b []messages.AgentResult) bool {
	return slices.EqualFunc(a, b, func(a, b messages.AgentResult) bool { return a.State == b.State })
}

// placementFacts is all that the placer's decisions about the proxies depend on, apart from the other hosts.
type placementFacts struct {
	known, rowless, frozen bool
	count                  int
	rebuild                int64
	subnets                []proxies.ProxySubnet
	mark                   string
	ports                  []ovn.AgentPort
	proxies                []proxyFlags
}

type proxyFlags struct{ inRows, retiring, lost, ended, leaving, shutOut bool }

func (s *step) placementFacts() placementFacts {
	demand := s.facts.Demand
	if len(demand.Subnets)+len(s.facts.ProxyPorts) == 0 {
		return placementFacts{}
	}
	facts := placementFacts{
		demand.Known, demand.Rowless, s.work.Frozen, demand.Count, demand.Rebuild, demand.Subnets, demand.Front.Mark(), s.facts.ProxyPorts, nil,
	}
	for _, placed := range s.work.Proxies {
		id := placed.ID()
		registered, inRows := demand.Find(id)
		facts.proxies = append(facts.proxies, proxyFlags{
			inRows, registered.Retiring, placed.Lost, s.work.Ended[id], placed.Leaving, s.facts.Evictions.ShutOut[placed.Host],
		})
	}
	return facts
}
