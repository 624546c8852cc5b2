package locate

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// vipScope says where a VIP's address means that VIP. A switch or router that carries a load
// balancer captures every packet for the address, and a network can be shared with projects that
// use the same address for something else.
type vipScope struct {
	facts observed.Facts
	vips  []messages.VIP
	// networkIDs are those of the VIPs' ports, as far as OVN has them. projectIDs are the owners of those
	// ports, and of the routers on those networks.
	networkIDs, projectIDs []string
}

func scopeOf(vips []messages.VIP, facts observed.Facts) vipScope {
	s := vipScope{facts: facts, vips: vips}
	for _, vip := range vips {
		if port, found := facts.Port(vip.PortID); found {
			s.networkIDs, s.projectIDs = append(s.networkIDs, port.NetworkID), append(s.projectIDs, port.ProjectID)
			for _, routerPort := range facts.Interfaces(port.NetworkID) {
				s.projectIDs = append(s.projectIDs, routerPort.ProjectID)
			}
		}
	}
	return s
}

// excludesRouter is true of a router that is not on the VIP's network, and either is another
// project's or has the VIP's address on a network of its own.
func (s vipScope) excludesRouter(router string) bool {
	if len(s.networkIDs) == 0 {
		return false
	}
	holdsVIP := func(prefix netip.Prefix) bool {
		return slices.ContainsFunc(s.vips, func(vip messages.VIP) bool { return prefix.Contains(vip.Address) })
	}
	clashes, ours := false, false
	for _, port := range s.facts.RouterPorts(router) {
		switch {
		case slices.Contains(s.networkIDs, port.NetworkID):
			return false
		case port.Gateway:
		case slices.ContainsFunc(port.Prefixes, holdsVIP):
			clashes = true
		case port.ProjectID == "" || slices.Contains(s.projectIDs, port.ProjectID):
			ours = true
		}
	}
	return clashes || !ours
}

// excludesNetwork is true of a network that has an excluded router, unless it is the VIP's own.
func (s vipScope) excludesNetwork(networkID string) bool {
	return !slices.Contains(s.networkIDs, networkID) &&
		slices.ContainsFunc(s.facts.Interfaces(networkID), func(port observed.RouterPort) bool { return s.excludesRouter(port.Router) })
}
