package agents

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// proxy is one that has ports. Neutron's ports are the only record of where proxies are.
type proxy struct {
	messages.ProxySite
	// ports are in the order of their ids.
	ports []ovn.AgentPort
}

// groupProxies returns the proxies by load balancer, in the order of their ids.
func groupProxies(ports []ovn.AgentPort) map[string][]proxy {
	bySite := map[messages.ProxySite][]ovn.AgentPort{}
	for _, port := range ports {
		bySite[port.Proxy] = append(bySite[port.Proxy], port)
	}
	proxies := map[string][]proxy{}
	byID := func(a, b messages.ProxySite) int { return cmp.Compare(a.PortName(), b.PortName()) }
	for _, site := range slices.SortedFunc(maps.Keys(bySite), byID) {
		proxies[site.LoadBalancerID] = append(proxies[site.LoadBalancerID], proxy{site, bySite[site]})
	}
	return proxies
}

// portIn returns the proxy's port in a subnet. Of two, it takes the one that the rows send traffic to.
func (p proxy) portIn(subnet proxies.ProxySubnet, demand proxies.ProxyDemand) (found ovn.AgentPort, ok bool) {
	registered, _ := demand.Find(p.ID())
	for _, port := range p.ports {
		listed := slices.ContainsFunc(registered.Ports, func(front observed.FrontPort) bool { return front.ID == port.ID })
		if _, fits := port.AddressIn(subnet.Subnet); fits && (!ok || listed) {
			found, ok = port, true
		}
	}
	return found, ok
}

// trouble is what only the fleet knows about proxies, by their ids.
type trouble struct {
	// lost ones have been silent, down or unreachable for so long that others are to take their place.
	lost map[string]bool
	// ended ones are retiring, and have had their time to finish.
	ended map[string]bool
}

// proxyPort is one that is to be made.
type proxyPort struct {
	messages.ProxySite
	subnet proxies.ProxySubnet
}

type proxyPlacement struct {
	create []proxyPort
	remove []ovn.AgentPort
	// spare ports belong to proxies that stay, and may go once no connection uses them.
	spare []ovn.AgentPort
	// rowless lists the load balancers that have proxies and no rows. Only Octavia can tell whether they are gone.
	rowless []string
}

// placeProxies gives each load balancer proxies on two hosts, choosing those that have the fewest. It
// moves none merely to even the load, and removes one that is in service only after the rows have retired it.
func placeProxies(demand map[string]proxies.ProxyDemand, ports []ovn.AgentPort, agents []Agent, t trouble) (plan proxyPlacement) {
	running, load, byHost := groupProxies(ports), map[string]int{}, map[string]Agent{}
	for _, own := range running {
		for _, p := range own {
			load[p.Host]++
		}
	}
	var hosts []string
	for _, agent := range agents {
		if byHost[agent.Host] = agent; agent.TakesProxies() {
			hosts = append(hosts, agent.Host)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(demand)) {
		due, missing := demand[id], intent.DefaultProxyCount
		if due.Rowless {
			plan.rowless = append(plan.rowless, id)
		}
		if !due.Known {
			continue
		}
		occupied := func(host string) bool {
			return slices.ContainsFunc(running[id], func(p proxy) bool { return p.Host == host && p.Rebuild >= due.Rebuild })
		}
		elsewhere := slices.ContainsFunc(hosts, func(host string) bool { return !occupied(host) })
		for _, p := range running[id] {
			registered, inRows := due.Find(p.ID())
			// Starting afresh on the same host would only undo the progress of one that is slow to start.
			lost := t.lost[p.ID()] && (inRows || elsewhere || byHost[p.Host].Presence != Live)
			wanted := !registered.Retiring && !lost && !byHost[p.Host].Drained && p.Rebuild >= due.Rebuild
			if len(due.Subnets) == 0 || registered.Retiring && t.ended[p.ID()] || !inRows && !wanted {
				plan.remove = append(plan.remove, p.ports...)
				continue
			}
			if wanted {
				missing--
			}
			if !registered.Retiring {
				plan.complete(p, due)
			}
		}
		slices.SortFunc(hosts, func(a, b string) int { return cmp.Or(load[a]-load[b], cmp.Compare(a, b)) })
		for _, host := range hosts {
			if missing > 0 && len(due.Subnets) > 0 && !occupied(host) {
				plan.complete(proxy{ProxySite: messages.ProxySite{LoadBalancerID: id, Rebuild: due.Rebuild, Host: host}}, due)
				load[host]++
				missing--
			}
		}
	}
	return plan
}

// complete gives a proxy one port in each of its subnets.
func (plan *proxyPlacement) complete(p proxy, due proxies.ProxyDemand) {
	used := map[string]bool{}
	for _, subnet := range due.Subnets {
		if port, has := p.portIn(subnet, due); has {
			used[port.ID] = true
		} else {
			plan.create = append(plan.create, proxyPort{p.ProxySite, subnet})
		}
	}
	for _, port := range p.ports {
		if !used[port.ID] {
			plan.spare = append(plan.spare, port)
		}
	}
}
