package placer

import (
	"slices"

	"ovnlb/actors/agents/placement"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// survey is what the placement of one load balancer's proxies goes by, besides its own rows and ports.
type survey struct {
	// hosts is shared by the plans of a round, and each reserves the room that it takes.
	hosts     placement.Hosts
	evictions ovn.Evictions
	// networks is by subnet, and refused has the hosts that have lately failed this load balancer.
	networks map[string][]string
	refused  []string
}

func (s survey) need(due proxies.ProxyDemand) placement.Need {
	need := placement.Need{Count: due.Count, Size: due.Size, Zones: due.Zones, Holds: len(due.Front.Held) > 0}
	for _, subnet := range due.Subnets {
		need.Networks = append(need.Networks, s.networks[subnet.ID])
	}
	return need
}

// proxyPlan is what to do about the ports of one load balancer's proxies.
type proxyPlan struct {
	create, update []messages.AgentPortRequest
	remove         []ovn.AgentPort
	// granted has the ports that have the tenant's groups or policy already.
	granted []messages.AgentPortRequest
	// spare ports belong to proxies that stay, and may go once no connection uses them.
	spare []ovn.AgentPort
	// awaitsHost means that the plan would be another if another host took proxies.
	awaitsHost bool
	shortage   ovn.Shortage
	// failed has the hosts on which a proxy has never started.
	failed []string
}

// placeProxies gives a load balancer its proxies on different hosts. It moves none merely to even the load, and
// removes one that is in service only after the rows have retired it, or when its host has been shut out.
func placeProxies(id string, due proxies.ProxyDemand, ports []ovn.AgentPort, work ovn.AgentWork, s survey) (plan proxyPlan) {
	shutOut := func(port ovn.AgentPort) bool { return s.evictions.ShutOut[port.Host] }
	plan.remove = slices.DeleteFunc(slices.Clone(ports), func(port ovn.AgentPort) bool { return !shutOut(port) })
	if !due.Known || work.Frozen {
		return plan
	}
	if len(due.Subnets) == 0 {
		return proxyPlan{remove: ports}
	}
	existing, need, constraints := ovn.GroupByProxy(slices.DeleteFunc(slices.Clone(ports), shutOut)), s.need(due), placement.Constraints{Refused: s.refused}
	for _, p := range existing {
		if p.Rebuild >= due.Rebuild {
			constraints.Taken = append(constraints.Taken, p.Host)
		} else {
			constraints.Vacated = append(constraints.Vacated, p.Host)
		}
	}
	for _, p := range existing {
		if plan.review(p, due, work, s, constraints) {
			constraints.Staying = append(constraints.Staying, p.Host)
		}
	}
	chosen, reason := s.hosts.Choose(due.Count-len(constraints.Staying), need, constraints)
	if reason != "" {
		plan.awaitsHost, plan.shortage.Reason, plan.shortage.Possible = true, reason, len(constraints.Staying)+len(chosen)
	}
	for _, host := range chosen {
		plan.complete(ovn.ProxyPorts{ProxySite: messages.ProxySite{LoadBalancerID: id, Rebuild: due.Rebuild, Host: host}}, due)
	}
	return plan
}

// review plans the ports of a proxy that exists, and reports whether it is to stay.
func (plan *proxyPlan) review(p ovn.ProxyPorts, due proxies.ProxyDemand, work ovn.AgentWork, s survey, constraints placement.Constraints) bool {
	registered, inRows := due.Find(p.ID())
	host, need, lost := s.hosts.Find(p.Host), s.need(due), work.Find(p.ID()).Lost
	open := host != nil && host.Open
	// Starting afresh on the same host would only undo the progress of one that is slow to start.
	if lost && !inRows && open {
		if other, _ := slices.Clone(s.hosts).Choose(1, need, constraints); len(other) == 0 {
			lost, plan.awaitsHost = false, true
		} else {
			plan.failed = append(plan.failed, p.Host)
		}
	}
	// One that Neutron has refused a port would otherwise keep its place, and never start.
	misplaced := open && (host.Unfit(need) != "" || !inRows && len(p.Ports) < len(due.Subnets) && slices.Contains(s.refused, p.Host))
	if misplaced {
		plan.shortage.Misplaced = append(plan.shortage.Misplaced, p.ID())
	}
	_, leaving := s.evictions.Leaving(p.Host, p.ID())
	stays := !registered.Retiring && !lost && !leaving && !misplaced && p.Rebuild >= due.Rebuild
	switch {
	case registered.Retiring && work.Ended[p.ID()] || !inRows && !stays:
		plan.remove = append(plan.remove, p.Ports...)
	case !registered.Retiring && !misplaced:
		plan.complete(p, due)
	default: // It gets no new port, but a neighbour can still dial it.
		var whole proxyPlan
		whole.complete(p, due)
		plan.update = append(plan.update, whole.update...)
	}
	return stays
}

// complete gives a proxy one port in each of its subnets.
func (plan *proxyPlan) complete(p ovn.ProxyPorts, due proxies.ProxyDemand) {
	used := map[string]bool{}
	for _, subnet := range due.Subnets {
		port, has := p.PortIn(subnet, due)
		used[port.ID] = true
		if request := requestFor(p, port, subnet, due); !has {
			plan.create = append(plan.create, request)
		} else if port.Mark != request.Settings.Mark() {
			plan.update = append(plan.update, request)
		} else if len(request.Settings.GroupIDs)+len(request.Settings.QoSPolicyID) > 0 {
			plan.granted = append(plan.granted, request)
		}
	}
	for _, port := range p.Ports {
		if !used[port.ID] {
			plan.spare = append(plan.spare, port)
		}
	}
}

func requestFor(p ovn.ProxyPorts, port ovn.AgentPort, subnet proxies.ProxySubnet, due proxies.ProxyDemand) messages.AgentPortRequest {
	request := messages.AgentPortRequest{
		ID: port.ID, Name: p.PortName(), Owner: messages.ProxyOwner, Host: p.Host, NetworkID: subnet.NetworkID, SubnetID: subnet.ID,
	}
	if subnet.VIP.IsValid() {
		request.Settings = due.Front
	}
	return request
}
