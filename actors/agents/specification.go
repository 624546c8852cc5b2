package agents

import (
	"math"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// specify returns what a proxy's agent is to run, except for the secrets and whether it retires.
// A proxy that cannot be described is left as it is.
func specify(p proxy, siblings []proxy, demand proxies.ProxyDemand) messages.Proxy {
	spec := messages.Proxy{ID: p.ID(), LoadBalancerID: p.LoadBalancerID}
	if len(p.fronts(demand)) == 0 {
		spec.Keep = true
		return spec
	}
	var unplugged []string
	for _, subnet := range demand.Subnets {
		port, has := p.portIn(subnet, demand)
		if !has {
			unplugged = append(unplugged, subnet.ID)
			continue
		}
		address, _ := port.AddressIn(subnet.Subnet)
		spec.Ports = append(spec.Ports, messages.ProxyPort{
			ID: port.ID, MAC: port.MAC, Address: address, Gateway: subnet.Gateway, VIP: subnet.VIP,
		})
	}
	spec.Revision.Digest, spec.Listeners, spec.StandIns = demand.Digest, demand.Listeners, demand.StandIns
	for _, pool := range demand.Pools {
		// Through a router, a member's security group might not admit the proxy.
		pool.Members = slices.DeleteFunc(slices.Clone(pool.Members), func(member messages.Member) bool {
			omitted := slices.Contains(unplugged, member.SubnetID)
			if omitted {
				spec.Revision.Omitted = append(spec.Revision.Omitted, member.ID)
			}
			return omitted
		})
		spec.Pools = append(spec.Pools, pool)
	}
	for _, sibling := range siblings {
		if fronts := sibling.fronts(demand); sibling.ProxySite != p.ProxySite && len(fronts) > 0 {
			spec.Peers = append(spec.Peers, messages.Peer{ID: sibling.ID(), Address: fronts[0].Address})
		}
	}
	spec.HealthPort = freePort(demand.Listeners, math.MaxUint16-1)
	spec.PeerPort = freePort(demand.Listeners, spec.HealthPort-1)
	return spec
}

// fronts returns nothing unless the proxy has a port in each front.
func (p proxy) fronts(demand proxies.ProxyDemand) (fronts []observed.FrontPort) {
	for _, subnet := range demand.Subnets {
		if !subnet.VIP.IsValid() {
			continue
		}
		port, has := p.portIn(subnet, demand)
		if !has {
			return nil
		}
		address, _ := port.AddressIn(subnet.Subnet)
		fronts = append(fronts, observed.FrontPort{ID: port.ID, SubnetID: subnet.ID, Address: address.Addr()})
	}
	return fronts
}

// freePort returns the highest port, up to a limit, that no listener has.
func freePort(listeners []messages.Listener, port uint16) uint16 {
	for port > 1 && slices.ContainsFunc(listeners, func(l messages.Listener) bool { return l.Port == port }) {
		port--
	}
	return port
}

// keepPlugged adds the ports of an earlier specification that the proxy still has. Connections of the
// earlier configuration may use them until they are deleted.
func keepPlugged(spec, earlier messages.Proxy, p proxy) messages.Proxy {
	for _, old := range earlier.Ports {
		exists := slices.ContainsFunc(p.ports, func(port ovn.AgentPort) bool { return port.ID == old.ID })
		overlaps := func(port messages.ProxyPort) bool { return port.Address.Overlaps(old.Address) }
		if exists && !spec.Keep && !slices.ContainsFunc(spec.Ports, overlaps) {
			old.VIP = netip.Addr{}
			spec.Ports = append(spec.Ports, old)
		}
	}
	return spec
}
