package ovn

import (
	"cmp"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// ProxyPorts is all the ports of one proxy. Neutron's ports are the only record of where proxies are.
type ProxyPorts struct {
	messages.ProxySite
	// Ports are in the order of their ids.
	Ports []AgentPort
}

// GroupByProxy returns the proxies in the order of their ports' names.
func GroupByProxy(ports []AgentPort) (groups []ProxyPorts) {
	for _, port := range ports {
		i := slices.IndexFunc(groups, func(p ProxyPorts) bool { return p.ProxySite == port.Proxy })
		if i < 0 {
			i, groups = len(groups), append(groups, ProxyPorts{ProxySite: port.Proxy})
		}
		groups[i].Ports = append(groups[i].Ports, port)
	}
	slices.SortFunc(groups, func(a, b ProxyPorts) int { return cmp.Compare(a.PortName(), b.PortName()) })
	return groups
}

// PortIn returns the proxy's port in a subnet. Of two, it takes the one that the rows send traffic to.
func (p ProxyPorts) PortIn(subnet proxies.ProxySubnet, demand proxies.ProxyDemand) (found AgentPort, ok bool) {
	inService := func(port AgentPort) bool {
		registered, _ := demand.Find(p.ID())
		return slices.ContainsFunc(registered.Ports, func(front observed.FrontPort) bool { return front.ID == port.ID })
	}
	for _, port := range p.Ports {
		if _, fits := port.AddressIn(subnet.Subnet); fits && (!ok || inService(port)) {
			found, ok = port, true
		}
	}
	return found, ok
}

// Fronts returns nothing unless the proxy has a port in each front.
func (p ProxyPorts) Fronts(demand proxies.ProxyDemand) (fronts []observed.FrontPort) {
	for _, subnet := range demand.Subnets {
		if !subnet.VIP.IsValid() {
			continue
		}
		port, has := p.PortIn(subnet, demand)
		if !has {
			return nil
		}
		address, _ := port.AddressIn(subnet.Subnet)
		fronts = append(fronts, observed.FrontPort{ID: port.ID, SubnetID: subnet.ID, Address: address.Addr(), Mark: port.Mark})
	}
	return fronts
}
