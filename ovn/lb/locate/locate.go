// Package locate finds where a load balancer is in the network: its members' subnets, its floating IPs,
// and the switches and routers that lead to them.
package locate

import (
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// Clients often name the VIP's subnet, or none, for a member on another network of the router. The
// pool's key keeps the subnet that was named, as Octavia does, and ovnlb:found says where the member is.

// Members finds those whose address is outside the subnet that was named for them.
func Members(intent intent.Intent, facts observed.Facts) intent.Intent {
	var routers []string
	earlier, searched := intent.Found, false
	intent.Found = nil
	for _, pool := range intent.Pools {
		for _, member := range pool.Members {
			named := intent.Subnets[member.SubnetID].Prefix
			if !named.IsValid() || named.Contains(member.Address) {
				continue
			}
			if !searched {
				routers, searched = routersOf(intent, facts), true
				intent.Subnets, intent.Found = maps.Clone(intent.Subnets), map[string]string{}
			}
			homes := homesOf(member.Address, routers, facts)
			if subnet, kept := homes[earlier[member.ID]]; kept { // a newer subnet with the same range must not move the member
				homes = map[string]messages.Subnet{earlier[member.ID]: subnet}
			}
			for id, subnet := range homes {
				if len(homes) == 1 {
					intent.Found[member.ID], intent.Subnets[id] = id, subnet
				}
			}
		}
	}
	return intent
}

// NetworksWith lists, for each address, the networks behind a load balancer's routers on which a port has it.
func NetworksWith(addresses []netip.Addr, intent intent.Intent, facts observed.Facts) [][]string {
	networkIDs, routers := make([][]string, len(addresses)), routersOf(intent, facts)
	for i, address := range addresses {
		for _, subnet := range homesOf(address, routers, facts) {
			if _, ok := facts.PortAt(subnet.NetworkID, address); ok {
				networkIDs[i] = sets.Sorted(append(networkIDs[i], subnet.NetworkID))
			}
		}
	}
	return networkIDs
}

func routersOf(intent intent.Intent, facts observed.Facts) []string {
	return AttachmentsOf(Sites(intent), intent.VIPs, facts).Routers
}

// homesOf returns the subnets of the routers that hold an address, by id. If a port has the address
// in some of them, it returns only those.
func homesOf(address netip.Addr, routers []string, facts observed.Facts) map[string]messages.Subnet {
	homes, occupied := map[string]messages.Subnet{}, map[string]messages.Subnet{}
	for _, router := range routers {
		for _, port := range facts.RouterPorts(router) {
			i := slices.IndexFunc(port.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
			if port.Gateway || i < 0 || i >= len(port.SubnetIDs) || !messages.ValidID(port.SubnetIDs[i]) {
				continue
			}
			subnet := messages.Subnet{NetworkID: port.NetworkID, Prefix: port.Prefixes[i]}
			homes[port.SubnetIDs[i]] = subnet
			if _, ok := facts.PortAt(port.NetworkID, address); ok {
				occupied[port.SubnetIDs[i]] = subnet
			}
		}
	}
	if len(occupied) > 0 {
		return occupied
	}
	return homes
}

// ProbeSubnet returns the subnet from which agents probe a member. An agent's port is inside its subnet,
// where security groups often admit everything. So an address outside the subnet that was named for the member
// must belong to a port of the load balancer's project.
func ProbeSubnet(intent intent.Intent, member messages.Member, facts observed.Facts) (string, messages.Subnet, bool) {
	address, named := member.MonitorEndpoint().Addr(), intent.Subnets[member.SubnetID]
	if !messages.Probeable(address) || len(intent.VIPs) == 0 {
		return "", messages.Subnet{}, false
	}
	homes := map[string]messages.Subnet{member.SubnetID: named}
	if !named.Prefix.Contains(address) {
		homes = homesOf(address, routersOf(intent, facts), facts)
	} else if _, provider := facts.Switch(named.NetworkID); !provider || address == member.Address {
		return member.SubnetID, named, true
	}
	vip, _ := facts.Port(intent.VIPs[0].PortID)
	for _, id := range slices.Sorted(maps.Keys(homes)) {
		if port, ok := facts.PortAt(homes[id].NetworkID, address); ok && port.ProjectID == vip.ProjectID {
			return id, homes[id], true
		}
	}
	return "", messages.Subnet{}, false
}

// Beyond reports whether a member may answer although it can have no port: it lies past its subnet's router, as a
// pod behind a static route does, or on a provider network.
func Beyond(intent intent.Intent, member messages.Member, facts observed.Facts) bool {
	subnet, known := intent.Subnets[intent.SubnetOf(member)]
	if _, hasPort := facts.PortAt(subnet.NetworkID, member.Address); !known || hasPort {
		return false
	}
	if subnet.Prefix.Contains(member.Address) {
		_, provider := facts.Switch(subnet.NetworkID)
		return provider
	}
	return slices.ContainsFunc(facts.Interfaces(subnet.NetworkID), func(port observed.RouterPort) bool { return port.Holds(subnet.Prefix.Addr()) })
}
