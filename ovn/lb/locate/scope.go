package locate

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// territory says where a VIP's address means that VIP. A switch or router that carries a load
// balancer captures every packet for the address, and a network can be shared with projects that
// use the same address for something else.
type territory struct {
	facts observed.Facts
	vips  []messages.VIP
	// networkIDs are those of the VIPs' ports, as far as OVN has them. projectIDs are the owners of those
	// ports, and of the routers on those networks.
	networkIDs, projectIDs []string
}

func newTerritory(vips []messages.VIP, facts observed.Facts) territory {
	t := territory{facts: facts, vips: vips}
	for _, vip := range vips {
		if port, found := facts.Port(vip.PortID); found {
			t.networkIDs, t.projectIDs = append(t.networkIDs, port.NetworkID), append(t.projectIDs, port.ProjectID)
			for _, routerPort := range facts.Interfaces(port.NetworkID) {
				t.projectIDs = append(t.projectIDs, routerPort.ProjectID)
			}
		}
	}
	return t
}

// excludesRouter is true of a router that is not on the VIP's network, and either is another
// project's or has the VIP's address on a network of its own.
func (t territory) excludesRouter(router string) bool {
	if len(t.networkIDs) == 0 {
		return false
	}
	holdsVIP := func(prefix netip.Prefix) bool {
		return slices.ContainsFunc(t.vips, func(vip messages.VIP) bool { return prefix.Contains(vip.Address) })
	}
	clashes, ours := false, false
	for _, port := range t.facts.RouterPorts(router) {
		switch {
		case slices.Contains(t.networkIDs, port.NetworkID):
			return false
		case port.Gateway:
		case slices.ContainsFunc(port.Prefixes, holdsVIP):
			clashes = true
		case port.ProjectID == "" || slices.Contains(t.projectIDs, port.ProjectID):
			ours = true
		}
	}
	return clashes || !ours
}

// excludesNetwork is true of a network that has an excluded router, unless it is the VIP's own.
func (t territory) excludesNetwork(networkID string) bool {
	return !slices.Contains(t.networkIDs, networkID) &&
		slices.ContainsFunc(t.facts.Interfaces(networkID), func(port observed.RouterPort) bool { return t.excludesRouter(port.Router) })
}
