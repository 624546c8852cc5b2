package locate

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// Floating holds the floating IP of each VIP, in order. It is the zero address for one without.
type Floating []netip.Addr

func FloatingIPs(vips []messages.VIP, facts observed.Facts) Floating {
	addresses := make(Floating, len(vips))
	for i, vip := range vips {
		// Several VIPs may share a port, and so its floating IP.
		if port, _ := facts.Port(vip.PortID); !slices.Contains(addresses, port.FloatingIP) {
			addresses[i] = port.FloatingIP
		}
	}
	return addresses
}

func (f Floating) All() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(f), func(address netip.Addr) bool { return !address.IsValid() })
}

// HasProviderVIP reports whether clients reach some VIP through a router's gateway without a floating IP.
func HasProviderVIP(intent intent.Intent, facts observed.Facts) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		_, provider := facts.Switch(intent.Subnets[vip.SubnetID].NetworkID)
		return provider
	})
}

// MemberSites says where each member's port is to be found.
func MemberSites(intent intent.Intent) (sites []Site) {
	for _, pool := range intent.Pools {
		sites = slices.Grow(sites, len(pool.Members))
		for _, member := range pool.Members {
			sites = append(sites, Site{intent.NetworkOf(member), member.Address})
		}
	}
	return sites
}

// DistributedNATs finds members' floating IPs that would send replies past the gateway, where a
// load balancer's own address has to be translated back.
func DistributedNATs(members []Site, facts observed.Facts) (rows []string) {
	for _, member := range members {
		if port, ok := facts.PortAt(member.NetworkID, member.Address); ok {
			rows = append(rows, facts.DistributedNATs(port.ID)...)
		}
	}
	return sets.Sorted(rows)
}
