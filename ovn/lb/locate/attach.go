package locate

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// Site is a place where a load balancer has a VIP or a member.
type Site struct {
	NetworkID string
	Address   netip.Addr
}

// Attachments are the switches and routers that carry a load balancer, by name and in order.
type Attachments struct{ Switches, Routers []string }

func Sites(intent intent.Intent) (sites []Site) {
	for subnetID := range intent.SubnetIDs {
		// By subnet, not address: a member may lie beyond the subnet that it is reached through.
		subnet := intent.Subnets[subnetID]
		if s := (Site{subnet.NetworkID, subnet.Prefix.Addr()}); s.NetworkID != "" && !slices.Contains(sites, s) {
			sites = append(sites, s)
		}
	}
	return sites
}

// AttachmentsOf finds the routers with an interface at some site, and the switches of the sites and
// of those routers' interfaces in a VIP's family. It leaves out whatever is in another project's reach.
func AttachmentsOf(sites []Site, vips []messages.VIP, facts observed.Facts) (h Attachments) {
	var networks []string
	for _, s := range sites {
		networks = append(networks, s.NetworkID)
		for _, port := range facts.Interfaces(s.NetworkID) {
			if slices.ContainsFunc(port.Prefixes, func(p netip.Prefix) bool { return p.Contains(s.Address) }) {
				h.Routers = append(h.Routers, port.Router)
			}
		}
	}
	own := scopeOf(vips, facts)
	h.Routers = slices.DeleteFunc(sets.Sorted(h.Routers), own.excludesRouter)
	inFamily := func(prefix netip.Prefix) bool {
		return slices.ContainsFunc(vips, func(vip messages.VIP) bool { return vip.Address.Is4() == prefix.Addr().Is4() })
	}
	for _, router := range h.Routers {
		for _, port := range facts.RouterPorts(router) {
			if !port.Gateway && slices.ContainsFunc(port.Prefixes, inFamily) {
				networks = append(networks, port.NetworkID)
			}
		}
	}
	for _, networkID := range sets.Sorted(networks) {
		if Carries(networkID, facts) && !own.excludesNetwork(networkID) {
			h.Switches = append(h.Switches, observed.SwitchName(networkID))
		}
	}
	return h
}

// Carries excludes provider networks: there the load balancer would capture other tenants' traffic.
func Carries(networkID string, facts observed.Facts) bool {
	exists, provider := facts.Switch(networkID)
	return exists && !provider
}

// Touches reports whether a router has a port in the subnet of an address.
func Touches(router, networkID string, address netip.Addr, facts observed.Facts) bool {
	return slices.ContainsFunc(facts.RouterPorts(router), func(port observed.RouterPort) bool {
		return port.NetworkID == networkID && port.Holds(address)
	})
}
