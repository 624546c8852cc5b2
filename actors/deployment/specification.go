package deployment

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// specify returns what a proxy's agent is to run, except for whether it retires. It returns nil for a
// proxy that cannot be described.
func specify(p ovn.ProxyPorts, siblings []ovn.ProxyPorts, demand proxies.ProxyDemand) *messages.Proxy {
	if len(p.Fronts(demand)) == 0 {
		return nil
	}
	spec := &messages.Proxy{ID: p.ID(), LoadBalancerID: p.LoadBalancerID}
	spec.Size = messages.Size{CPUs: demand.Size.CPUs, MemoryMiB: demand.Size.MemoryMiB, Connections: demand.Size.Connections}
	var unplugged []string
	for _, subnet := range demand.Subnets {
		port, has := p.PortIn(subnet, demand)
		if !has {
			unplugged = append(unplugged, subnet.ID)
			continue
		}
		address, _ := port.AddressIn(subnet.Subnet)
		spec.Ports = append(spec.Ports, messages.ProxyPort{
			ID: port.ID, MAC: port.MAC, Address: address, Gateway: subnet.Gateway, VIP: subnet.VIP, Routes: subnet.Routes,
			Held: subnet.Held, MTU: subnet.MTU,
		})
	}
	spec.Revision.Digest, spec.Listeners, spec.StandIns = demand.Digest, demand.Listeners, demand.StandIns
	if slices.ContainsFunc(demand.Listeners, func(l messages.Listener) bool { return l.Settings.ConnectionLimit > 0 }) {
		spec.InService = demand.Sharers
	}
	spec.Preferred, spec.Handover = proxies.Preferred(spec.ID, demand.Registered), demand.Handover
	for _, pool := range demand.Pools {
		// Through a router, a member's security group might not admit the proxy.
		if len(unplugged) > 0 {
			pool.Members = slices.DeleteFunc(slices.Clone(pool.Members), func(member messages.Member) bool {
				omitted := slices.Contains(unplugged, member.SubnetID)
				if omitted {
					spec.Revision.Omitted = append(spec.Revision.Omitted, member.ID)
				}
				return omitted
			})
		}
		spec.Pools = append(spec.Pools, pool)
	}
	for _, sibling := range siblings {
		if fronts := sibling.Fronts(demand); sibling.ProxySite != p.ProxySite && len(fronts) > 0 {
			spec.Peers = append(spec.Peers, messages.Peer{ID: sibling.ID(), Address: fronts[0].Address})
		}
	}
	spec.HealthPort = freePort(demand.Listeners, messages.HealthPort)
	spec.PeerPort = freePort(demand.Listeners, spec.HealthPort-1)
	return spec
}

// freePort returns the highest port, up to a limit, that no listener has.
func freePort(listeners []messages.Listener, port uint16) uint16 {
	for port > 1 && slices.ContainsFunc(listeners, func(l messages.Listener) bool { return l.Port == port && !l.Forwarded() }) {
		port--
	}
	return port
}

// keepPlugged adds the ports of an earlier specification that the proxy still has. Connections of the
// earlier configuration may use them until they are deleted.
func keepPlugged(spec, earlier *messages.Proxy, p ovn.ProxyPorts) *messages.Proxy {
	if spec == nil || earlier == nil {
		return spec
	}
	for _, old := range earlier.Ports {
		exists := slices.ContainsFunc(p.Ports, func(port ovn.AgentPort) bool { return port.ID == old.ID })
		overlaps := func(port messages.ProxyPort) bool { return port.Address.Overlaps(old.Address) }
		if exists && !slices.ContainsFunc(spec.Ports, overlaps) {
			old.VIP, old.Routes, old.Held = netip.Addr{}, nil, nil
			spec.Ports = append(spec.Ports, old)
		}
	}
	return spec
}
