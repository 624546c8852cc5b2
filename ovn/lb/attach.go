package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// site is a place where a load balancer has a VIP or a member.
type site struct {
	networkID string
	address   netip.Addr
}

// attachments are the switches and routers that carry a load balancer, by name and in order.
type attachments struct{ switches, routers []string }

func (intent Intent) sites() (sites []site) {
	for subnetID := range intent.subnetIDs {
		// By subnet, not address: a member may lie beyond the subnet that it is reached through.
		subnet := intent.Subnets[subnetID]
		if s := (site{subnet.NetworkID, subnet.Prefix.Addr()}); s.networkID != "" && !slices.Contains(sites, s) {
			sites = append(sites, s)
		}
	}
	return sites
}

// attachmentsOf finds the routers with an interface at some site, and the switches of the sites and
// of those routers' interfaces in a VIP's family. It leaves out whatever is in another project's reach.
func attachmentsOf(sites []site, vips []messages.VIP, facts Facts) (h attachments) {
	var networks []string
	for _, s := range sites {
		networks = append(networks, s.networkID)
		for _, port := range facts.Interfaces(s.networkID) {
			if slices.ContainsFunc(port.Prefixes, func(p netip.Prefix) bool { return p.Contains(s.address) }) {
				h.routers = append(h.routers, port.Router)
			}
		}
	}
	own := newTerritory(vips, facts)
	h.routers = slices.DeleteFunc(sorted(h.routers), own.excludesRouter)
	inFamily := func(prefix netip.Prefix) bool {
		return slices.ContainsFunc(vips, func(vip messages.VIP) bool { return vip.Address.Is4() == prefix.Addr().Is4() })
	}
	for _, router := range h.routers {
		for _, port := range facts.RouterPorts(router) {
			if !port.Gateway && slices.ContainsFunc(port.Prefixes, inFamily) {
				networks = append(networks, port.NetworkID)
			}
		}
	}
	for _, networkID := range sorted(networks) {
		if carries(networkID, facts) && !own.excludesNetwork(networkID) {
			h.switches = append(h.switches, SwitchName(networkID))
		}
	}
	return h
}

// carries excludes provider networks: there the load balancer would capture other tenants' traffic.
func carries(networkID string, facts Facts) bool {
	exists, provider := facts.Switch(networkID)
	return exists && !provider
}

// withInherited adds the inherited attachments that still hold some row.
func (h attachments) withInherited(inherited []string, rows []Row) attachments {
	for _, name := range inherited {
		for _, row := range rows {
			if slices.Contains(row.Switches, name) {
				h.switches = sorted(append(h.switches, name))
			}
			if slices.Contains(row.Routers, name) {
				h.routers = sorted(append(h.routers, name))
			}
		}
	}
	return h
}

// Inheritance lists what holds the rows although the intent does not explain it. Someone may
// depend on such an attachment, so adoption keeps it.
func Inheritance(state State, intent Intent, facts Facts) (names []string) {
	due := attachmentsOf(intent.sites(), intent.VIPs, facts)
	for _, row := range state.Rows {
		names = slices.Concat(names, without(row.Switches, due.switches), without(row.Routers, due.routers))
	}
	return sorted(names)
}

// VIPSwitchMissing reports whether the main VIP's network has no switch.
func VIPSwitchMissing(intent Intent, facts Facts) bool {
	exists, _ := facts.Switch(intent.Subnets[intent.VIPs[0].SubnetID].NetworkID)
	return !exists
}

// switchCounts is ls_refs. Only the incumbent reads it.
func switchCounts(intent Intent, pools []messages.Pool, facts Facts) map[string]int {
	intent.Pools = pools
	byNetwork := map[string]int{}
	for subnetID := range intent.permitted().subnetIDs {
		byNetwork[intent.Subnets[subnetID].NetworkID]++
	}
	counts := map[string]int{}
	for networkID, count := range byNetwork {
		if carries(networkID, facts) {
			counts[SwitchName(networkID)] = count
		}
	}
	return counts
}
