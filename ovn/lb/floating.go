package lb

import (
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
)

// floating holds the floating IP of each VIP, in order. It is the zero address for one without.
type floating []netip.Addr

func floatingIPs(vips []messages.VIP, facts Facts) floating {
	addresses := make(floating, len(vips))
	for i, vip := range vips {
		// Several VIPs may share a port, and so its floating IP.
		if port, _ := facts.Port(vip.PortID); !slices.Contains(addresses, port.FloatingIP) {
			addresses[i] = port.FloatingIP
		}
	}
	return addresses
}

func (f floating) all() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(f), func(address netip.Addr) bool { return !address.IsValid() })
}

func (f floating) store(keys, old map[string]string) {
	setKey(keys, keyVIPFloatingIP, joinAddresses(f[:1].all()))
	setKey(keys, keyAdditionalFIPs, formatList(old[keyAdditionalFIPs], splitList(joinAddresses(f[1:].all()))))
}

// FloatingIPs lists the floating IPs that the row has stored.
func (r Row) FloatingIPs() []string {
	return append(splitList(r.ExternalIDs[keyVIPFloatingIP]), splitList(r.ExternalIDs[keyAdditionalFIPs])...)
}

// hasProviderVIP reports whether clients reach some VIP through a router's gateway without a floating IP.
func (intent Intent) hasProviderVIP(facts Facts) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		_, provider := facts.Switch(intent.Subnets[vip.SubnetID].NetworkID)
		return provider
	})
}

// hasUncountedVIP tells the same from a row alone, since ls_refs leaves out provider networks.
func (intent Intent) hasUncountedVIP(switchCounts string) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		networkID := intent.Subnets[vip.SubnetID].NetworkID
		return networkID != "" && !strings.Contains(switchCounts, networkID+`"`)
	})
}

// memberSites says where each member's port is to be found.
func (intent Intent) memberSites() (sites []site) {
	for _, pool := range intent.Pools {
		sites = slices.Grow(sites, len(pool.Members))
		for _, member := range pool.Members {
			sites = append(sites, site{intent.networkOf(member), member.Address})
		}
	}
	return sites
}

// distributedNATs finds members' floating IPs that would send replies past the gateway, where a
// load balancer's own address has to be translated back.
func distributedNATs(members []site, facts Facts) (rows []string) {
	for _, member := range members {
		if port, ok := facts.PortAt(member.networkID, member.address); ok {
			rows = append(rows, facts.DistributedNATs(port.ID)...)
		}
	}
	return sorted(rows)
}
