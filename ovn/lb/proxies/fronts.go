package proxies

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// LocateFronts gives each family of VIPs a front. Unless a router leads to each, the proxies hold them all. Once
// routed, they stay so while one leads to the main VIP, since the change would cut its connections.
func LocateFronts(wanted intent.Intent, facts observed.Facts) intent.Intent {
	if wanted.Handover = (messages.Handover{}); !wanted.NeedsProxies() {
		wanted.Fronts, wanted.EverHeld = nil, false
		return wanted
	}
	if m := facts.Migration(wanted.ID); m.Held && len(m.Amphorae) > 0 {
		wanted.EverHeld, wanted.Handover.Waiting = true, !m.Phase.ProxiesServe()
		if address := m.Amphorae[0].Address; address.Is4() && m.Phase != messages.Finishing {
			wanted.Handover.Amphora = address
		}
	}
	routed := withRoutedFronts(wanted, facts)
	exists, _ := facts.Switch(wanted.Subnets[wanted.VIPs[0].SubnetID].NetworkID)
	stays := len(wanted.Fronts) > 0 && !wanted.Held() && hasRouter(routed, routed.VIPs[:1], facts)
	if !wanted.EverHeld && (!exists || stays || hasRouter(routed, routed.VIPs, facts) || len(wanted.DirectListeners()) > 0) {
		return routed
	}
	wanted.Fronts = nil
	for _, vip := range wanted.VIPs {
		if !slices.ContainsFunc(wanted.Fronts, func(front intent.Front) bool { return front.VIP.Is4() == vip.Address.Is4() }) {
			wanted.Fronts = append(wanted.Fronts, intent.Front{VIP: vip.Address, SubnetID: vip.SubnetID, Held: true})
		}
	}
	return wanted
}

// withRoutedFronts takes the VIP's own subnet, unless that is on a provider network, where OVN balances only in a
// router that has its gateway there.
func withRoutedFronts(wanted intent.Intent, facts observed.Facts) intent.Intent {
	earlier := wanted.Fronts
	wanted.Fronts = nil
	for _, vip := range wanted.VIPs {
		sameFamily := func(front intent.Front) bool { return front.VIP.Is4() == vip.Address.Is4() }
		if slices.ContainsFunc(wanted.Fronts, sameFamily) {
			continue
		}
		front := intent.Front{VIP: vip.Address, SubnetID: vip.SubnetID}
		if _, provider := facts.Switch(wanted.Subnets[vip.SubnetID].NetworkID); provider {
			behind := subnetsBehind(wanted, vip, facts)
			at := slices.IndexFunc(earlier, func(old intent.Front) bool { return sameFamily(old) && behind[old.SubnetID].Prefix.IsValid() })
			switch {
			case at >= 0:
				front.SubnetID = earlier[at].SubnetID
			case len(behind) > 0:
				front.SubnetID = slices.Min(slices.Collect(maps.Keys(behind)))
				wanted = wanted.WithSubnet(front.SubnetID, behind[front.SubnetID])
			default:
				continue
			}
		}
		if vip == wanted.VIPs[0] || gatewayIn(wanted, front.SubnetID, facts).IsValid() {
			wanted.Fronts = append(wanted.Fronts, front)
		}
	}
	return wanted
}

// subnetsBehind returns the tenant's subnets, in a VIP's family, on the routers whose gateway is on its network.
func subnetsBehind(intent intent.Intent, vip messages.VIP, facts observed.Facts) map[string]messages.Subnet {
	port, _ := facts.Port(vip.PortID)
	named, behind := proxiedSubnets(intent), map[string]messages.Subnet{}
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
func proxiedSubnets(intent intent.Intent) (subnetIDs []string) {
	for _, pool := range intent.Permitted().Pools {
		for _, member := range pool.Members {
			if pool.Proxied() && !slices.Contains(subnetIDs, member.SubnetID) {
				subnetIDs = append(subnetIDs, member.SubnetID)
			}
		}
	}
	return sets.Sorted(subnetIDs)
}

// HasRouter reports whether a router could lead the clients of each family to the load balancer's proxies.
func HasRouter(intent intent.Intent, facts observed.Facts) bool {
	return hasRouter(withRoutedFronts(intent, facts), intent.VIPs, facts)
}

func hasRouter(wanted intent.Intent, vips []messages.VIP, facts observed.Facts) bool {
	return !slices.ContainsFunc(vips, func(vip messages.VIP) bool {
		front, has := frontOf(wanted, vip)
		return !has || !gatewayIn(wanted, front.SubnetID, facts).IsValid()
	})
}

func frontOf(wanted intent.Intent, vip messages.VIP) (intent.Front, bool) {
	for _, front := range wanted.Fronts {
		if front.VIP.Is4() == vip.Address.Is4() {
			return front, true
		}
	}
	return intent.Front{}, false
}

// gatewayIn returns the address of a router in a subnet. Replies must pass the router that has translated
// the floating IP, so of several that one is preferred, and next one that leads outside.
func gatewayIn(intent intent.Intent, subnetID string, facts observed.Facts) (gateway netip.Addr) {
	vip, _ := facts.Port(intent.VIPs[0].PortID)
	subnet, best := intent.Subnets[subnetID], -1
	for _, port := range facts.Interfaces(subnet.NetworkID) {
		rank := 0
		if port.Router == vip.FloatingRouter {
			rank = 2
		} else if slices.ContainsFunc(facts.RouterPorts(port.Router), func(p observed.RouterPort) bool { return p.Gateway }) {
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
