package deployment

import (
	"cmp"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
)

const (
	// withdrawalTime lets every chassis stop sending a proxy new connections before it is told to retire.
	withdrawalTime = 3 * time.Second
	// retirementMargin bounds how long a proxy may keep its ports after the time that its connections have.
	retirementMargin = 9 * time.Minute
	// filterPatience is how long Neutron gets to give a proxy's ports the VIP's new groups.
	filterPatience = 8 * time.Second
	// longestPatience bounds how long a new proxy gets to start, in units of agent_lost_after.
	longestPatience = 30
)

// proxy is one that has ports, and is or may be needed.
type proxy struct {
	ovn.ProxyPorts
	id string
	// spec is nil while the rows or the ports do not say what the proxy should be. It then goes on as it is.
	spec *messages.Proxy
	// These are zero unless it is in trouble, the rows have retired it, or its ports lack the VIP's groups.
	troubledSince, retiredSince, unfilteredSince time.Time
	lost, ended                                  bool
	// grace is the time that the operator has given its connections, which outlasts an undrain.
	grace time.Duration
}

func (p *proxy) workID() messages.WorkID { return messages.WorkID{Kind: messages.WorkProxy, ID: p.id} }

// specifyProxies returns the proxies in a fixed order.
func (s *step) specifyProxies() (proxies []*proxy) {
	demand, earlier := s.facts.Demand, s.machine.proxies
	if s.machine.proxies = nil; demand.Known && len(demand.Subnets) == 0 {
		return nil
	}
	all := ovn.GroupByProxy(s.facts.ProxyPorts)
	s.machine.proxies = make(map[string]*proxy, len(all))
	for _, ports := range all {
		id := ports.ID()
		p := cmp.Or(earlier[id], &proxy{id: id})
		p.ProxyPorts, p.spec = ports, keepPlugged(specify(ports, all, demand), p.spec, ports)
		s.machine.proxies[id], proxies = p, append(proxies, p)
	}
	return proxies
}

// state returns nil unless the proxy's own agent is live and has reported on it. An agent that cannot take
// the proxy's specification counts as silent, so that the proxy leaves once another has the change.
func (s *step) state(p *proxy) *messages.ProxyState {
	report := s.report(p.Host)
	if report.Unsent[p.workID()] != "" {
		return nil
	}
	return report.Proxies[p.id]
}

// reviewProxies follows the clock: a proxy becomes lost, is told to retire, or has ended.
func (s *step) reviewProxies(proxies []*proxy) {
	m, short := s.machine, false
	for _, p := range proxies {
		registered, inRows := s.facts.Demand.Find(p.id)
		state := s.state(p)
		// One that is at its limit answers its peers late, and a replacement would be just as busy.
		troubled := state == nil || !state.Up || registered.Unreachable && len(state.AtLimit) == 0
		// While all agents are away, as in an upgrade, silence does not count. Otherwise the first to return would
		// be given the proxies of all the others.
		if state == nil && s.facts.Hosts == 0 && !registered.Retiring {
			troubled = false
		}
		p.troubledSince, p.retiredSince = since(p.troubledSince, s.now, troubled), since(p.retiredSince, s.now, registered.Retiring)
		limit := m.lostAfter
		if troubled {
			short, m.shortSince = true, cmp.Or(m.shortSince, s.now)
		}
		if troubled && !inRows && s.report(p.Host).Presence == messages.AgentLive {
			limit = patience(limit, p.troubledSince.Sub(m.shortSince))
		}
		p.lost = s.lasted(p.troubledSince, limit)
		withdrawn := s.lasted(p.retiredSince, withdrawalTime)
		if grace, leaving := s.facts.Evictions.Leaving(p.Host, p.id); leaving {
			p.grace = grace
		}
		if p.spec != nil && p.spec.MayHold() { // Its clients follow the VIP at once, so their connections would never end.
			p.grace = time.Second
		}
		p.ended = withdrawn && (p.lost && state == nil || state != nil && state.Finished) ||
			s.lasted(p.retiredSince, cmp.Or(p.grace, messages.RetireGrace)+retirementMargin)
		if p.spec != nil && withdrawn {
			p.spec.Retiring, p.spec.GraceSeconds = true, int(p.grace.Seconds())
		}
	}
	// Between a lost proxy and its replacement there may be none at all, which is no recovery.
	if !short && len(proxies) >= s.facts.Hosts {
		m.shortSince = time.Time{}
	}
}

// patience returns how long a new proxy gets to start, given how long its predecessors have tried. On slow
// hosts each replacement would otherwise be thrown away just like the last, and add to their load.
func patience(lostAfter, tried time.Duration) time.Duration {
	return min(max(lostAfter, 2*tried), longestPatience*lostAfter)
}

// since returns when a condition began to hold, or zero if it does not.
func since(began, now time.Time, holds bool) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(began, now)
}

func (s *step) lasted(began time.Time, limit time.Duration) bool {
	return !began.IsZero() && s.reached(began.Add(limit))
}

func (s *step) orderProxies(proxies []*proxy) {
	for _, p := range proxies {
		_, running := s.report(p.Host).Holdings[p.workID()]
		s.order(p.Host, func(orders *messages.HostOrders) {
			orders.HasPorts, orders.ProxyIDs, orders.ListenerIDs = true, append(orders.ProxyIDs, p.id), s.facts.Demand.ListenerIDs
			orders.ProjectID = s.facts.ProjectID
			// While OVN and Neutron disagree, a new proxy's port may be one that Neutron has deleted.
			if p.spec != nil && (running || !s.work.Frozen) {
				orders.Work = append(orders.Work, messages.Work{Proxy: p.spec})
			}
		})
	}
}

// describeProxies tells the cache where the proxies are, how they are, and what they say of the members.
func (s *step) describeProxies(proxies []*proxy) {
	demand := s.facts.Demand
	if len(demand.Subnets) > 0 {
		s.work.Needed, s.work.Hosts = demand.Count, s.facts.Hosts
	}
	for _, p := range proxies {
		_, leaving := s.facts.Evictions.Leaving(p.Host, p.id)
		fronts := p.Fronts(demand)
		unfiltered := slices.ContainsFunc(fronts, func(port observed.FrontPort) bool { return !demand.Front.Filters(port.Mark) })
		p.unfilteredSince = since(p.unfilteredSince, s.now, unfiltered)
		s.work.Proxies = append(s.work.Proxies, observed.Placed{
			ProxySite: p.ProxySite, Ports: fronts, State: s.state(p), Unfiltered: s.lasted(p.unfilteredSince, filterPatience),
			Leaving: leaving || slices.Contains(s.facts.Shortage.Misplaced, p.id), Lost: p.lost,
		})
		if p.ended {
			s.work.Ended = with(s.work.Ended, p.id, true)
		}
		if reason := s.report(p.Host).Unsent[p.workID()]; reason != "" {
			s.work.Problems = with(s.work.Problems, p.id, reason)
		} else if !demand.Known {
			s.work.Problems = with(s.work.Problems, p.id,
				"it is left as it is, because its rows are missing, damaged or hold settings of a later release")
		}
	}
	if len(proxies) > 0 {
		s.describeChecks(proxies)
	}
}

// describeChecks makes the proxies that are in service the probers of their pools' members.
func (s *step) describeChecks(proxies []*proxy) {
	demand, probers := s.facts.Demand, map[string][]prober{}
	for _, subnet := range demand.Subnets {
		probers[subnet.ID] = nil
		for _, p := range proxies {
			port, has := p.PortIn(subnet, demand)
			if registered, inRows := demand.Find(p.id); has && inRows && !registered.Retiring {
				source, _ := port.AddressIn(subnet.Subnet)
				probers[subnet.ID] = append(probers[subnet.ID], prober{p.Host, p.workID(), source.Addr()})
			}
		}
	}
	for _, pool := range demand.Pools {
		for _, member := range pool.Members {
			if own, known := probers[member.SubnetID]; known && pool.Monitored() && !pool.Disabled && !member.Disabled {
				s.describeMember(member.ID, own)
			}
		}
	}
}

// with adds to a map that is made only when needed, since most stay empty.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}
