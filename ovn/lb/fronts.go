package lb

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// Front is a subnet in which the proxies take the clients of one address family.
type Front struct {
	VIP      netip.Addr `json:"vip"`
	SubnetID string     `json:"subnet"`
}

// locateFronts gives each family of VIPs a front. That is the VIP's own subnet, unless it is on a
// provider network, where OVN balances only in a router that has its gateway there.
func locateFronts(intent Intent, facts Facts) Intent {
	earlier := intent.Fronts
	if intent.Fronts = nil; !intent.NeedsProxies() {
		return intent
	}
	for _, vip := range intent.VIPs {
		sameFamily := func(front Front) bool { return front.VIP.Is4() == vip.Address.Is4() }
		if slices.ContainsFunc(intent.Fronts, sameFamily) {
			continue
		}
		front := Front{vip.Address, vip.SubnetID}
		if _, provider := facts.Switch(intent.Subnets[vip.SubnetID].NetworkID); provider {
			behind := intent.subnetsBehind(vip, facts)
			at := slices.IndexFunc(earlier, func(old Front) bool { return sameFamily(old) && behind[old.SubnetID].Prefix.IsValid() })
			switch {
			case at >= 0:
				front.SubnetID = earlier[at].SubnetID
			case len(behind) > 0:
				front.SubnetID = slices.Min(slices.Collect(maps.Keys(behind)))
				intent = intent.WithSubnet(front.SubnetID, behind[front.SubnetID])
			default:
				continue
			}
		}
		intent.Fronts = append(intent.Fronts, front)
	}
	return intent
}

// subnetsBehind returns the tenant's subnets, in a VIP's family, on the routers whose gateway is on its network.
func (intent Intent) subnetsBehind(vip messages.VIP, facts Facts) map[string]messages.Subnet {
	port, _ := facts.Port(vip.PortID)
	named, behind := intent.proxiedSubnets(), map[string]messages.Subnet{}
	for _, gateway := range facts.Gateways(intent.Subnets[vip.SubnetID].NetworkID) {
		for _, inner := range facts.RouterPorts(gateway.Router) {
			for i, id := range inner.SubnetIDs {
				own := slices.Contains(named, id) || port.ProjectID != "" && inner.ProjectID == port.ProjectID
				if own && !inner.Gateway && messages.ValidID(id) && inner.Prefixes[i].Addr().Is4() == vip.Address.Is4() {
					behind[id] = messages.Subnet{NetworkID: inner.NetworkID, Prefix: inner.Prefixes[i]}
				}
			}
		}
	}
	return behind
}

// proxiedSubnets lists those that were named for the permitted members of proxied pools.
func (intent Intent) proxiedSubnets() (subnetIDs []string) {
	for _, pool := range intent.permitted().Pools {
		for _, member := range pool.Members {
			if pool.Proxied() && !slices.Contains(subnetIDs, member.SubnetID) {
				subnetIDs = append(subnetIDs, member.SubnetID)
			}
		}
	}
	return sorted(subnetIDs)
}

// HasRouter reports whether the main VIP's clients could reach the load balancer's proxies.
func HasRouter(intent Intent, facts Facts) bool {
	intent = locateFronts(intent, facts)
	return len(intent.Fronts) > 0 && intent.Fronts[0].VIP == intent.VIPs[0].Address &&
		intent.gatewayIn(intent.Fronts[0].SubnetID, facts).IsValid()
}

// gatewayIn returns the address of a router in a subnet. Replies must pass the router that has translated
// the floating IP, so of several that one is preferred, and next one that leads outside.
func (intent Intent) gatewayIn(subnetID string, facts Facts) (gateway netip.Addr) {
	vip, _ := facts.Port(intent.VIPs[0].PortID)
	subnet, best := intent.Subnets[subnetID], -1
	for _, port := range facts.Interfaces(subnet.NetworkID) {
		rank := 0
		if port.Router == vip.FloatingRouter {
			rank = 2
		} else if slices.ContainsFunc(facts.RouterPorts(port.Router), func(p RouterPort) bool { return p.Gateway }) {
			rank = 1
		}
		for _, address := range port.Addresses {
			if subnet.Prefix.Contains(address) && cmp.Or(rank-best, gateway.Compare(address)) > 0 {
				gateway, best = address, rank
			}
		}
	}
	return gateway
}
