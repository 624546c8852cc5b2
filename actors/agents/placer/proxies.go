package placer

import (
	"cmp"
	"slices"

	"ovnlb/actors/agents/roster"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// hosts is what the placement of all load balancers' proxies shares.
type hosts struct {
	agents  []roster.Agent
	drained []string
	// load counts the proxies on each host. Each plan adds those that it places.
	load map[string]int
}

// candidates lists the hosts that may take a proxy, best first.
func (h hosts) candidates() (names []string) {
	agents := slices.DeleteFunc(slices.Clone(h.agents), func(agent roster.Agent) bool {
		return !agent.RunsProxies() || slices.Contains(h.drained, agent.Host)
	})
	slices.SortStableFunc(agents, func(a, b roster.Agent) int { return cmp.Compare(h.load[a.Host], h.load[b.Host]) })
	for _, outdated := range []bool{false, true} {
		for _, agent := range agents {
			if agent.Outdated == outdated {
				names = append(names, agent.Host)
			}
		}
	}
	return names
}

func (h hosts) live(host string) bool {
	return slices.ContainsFunc(h.agents, func(a roster.Agent) bool { return a.Host == host && a.Presence == messages.AgentLive })
}

// proxyPlan is what to do about the ports of one load balancer's proxies.
type proxyPlan struct {
	create []messages.AgentPortRequest
	remove []ovn.AgentPort
	// spare ports belong to proxies that stay, and may go once no connection uses them.
	spare []ovn.AgentPort
	// awaitsHost means that the plan would be another if another host took proxies.
	awaitsHost bool
}

// placeProxies gives a load balancer its proxies on different hosts, choosing those that have the fewest. It
// moves none merely to even the load, and removes one that is in service only after the rows have retired it.
func placeProxies(id string, due proxies.ProxyDemand, ports []ovn.AgentPort, work ovn.AgentWork, h hosts) (plan proxyPlan) {
	if !due.Known || work.Frozen {
		return plan
	}
	if len(due.Subnets) == 0 {
		return proxyPlan{remove: ports}
	}
	existing, missing := ovn.GroupByProxy(ports), due.Count
	free := func() []string {
		return slices.DeleteFunc(h.candidates(), func(host string) bool {
			return slices.ContainsFunc(existing, func(p ovn.ProxyPorts) bool { return p.Host == host && p.Rebuild >= due.Rebuild })
		})
	}
	for _, p := range existing {
		registered, inRows := due.Find(p.ID())
		lost := slices.ContainsFunc(work.Proxies, func(placed observed.Placed) bool { return placed.ProxySite == p.ProxySite && placed.Lost })
		// Starting afresh on the same host would only undo the progress of one that is slow to start.
		if lost && !inRows && h.live(p.Host) && len(free()) == 0 {
			lost, plan.awaitsHost = false, true
		}
		wanted := !registered.Retiring && !lost && !slices.Contains(h.drained, p.Host) && p.Rebuild >= due.Rebuild
		if registered.Retiring && work.Ended[p.ID()] || !inRows && !wanted {
			plan.remove = append(plan.remove, p.Ports...)
			continue
		}
		if wanted {
			missing--
		}
		if !registered.Retiring {
			plan.complete(p, due)
		}
	}
	if missing <= 0 {
		return plan
	}
	chosen := free()
	plan.awaitsHost = plan.awaitsHost || len(chosen) < missing
	for _, host := range chosen[:min(missing, len(chosen))] {
		plan.complete(ovn.ProxyPorts{ProxySite: messages.ProxySite{LoadBalancerID: id, Rebuild: due.Rebuild, Host: host}}, due)
		h.load[host]++
	}
	return plan
}

// complete gives a proxy one port in each of its subnets.
func (plan *proxyPlan) complete(p ovn.ProxyPorts, due proxies.ProxyDemand) {
	used := map[string]bool{}
	for _, subnet := range due.Subnets {
		if port, has := p.PortIn(subnet, due); has {
			used[port.ID] = true
		} else {
			plan.create = append(plan.create, messages.AgentPortRequest{
				Name: p.PortName(), Owner: messages.ProxyOwner, Host: p.Host, NetworkID: subnet.NetworkID, SubnetID: subnet.ID,
			})
		}
	}
	for _, port := range p.Ports {
		if !used[port.ID] {
			plan.spare = append(plan.spare, port)
		}
	}
}
