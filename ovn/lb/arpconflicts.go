package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// arpConflict is a router that must not carry the main rows. A router answers ARP for every key of its
// rows that lies in one of its subnets, so this one would attract the traffic of another router's
// floating IP.
type arpConflict struct {
	router  string
	foreign []netip.Addr
	// needed means that the router serves another VIP of the load balancer.
	needed bool
}

func arpConflictsAmong(routers []string, vips []messages.VIP, fips locate.Floating, facts observed.Facts) (conflicts []arpConflict) {
	if len(routers) < 2 {
		return nil
	}
	for _, router := range routers {
		c := arpConflict{router: router}
		for i, vip := range vips {
			port, _ := facts.Port(vip.PortID)
			serves := locate.Touches(router, port.NetworkID, vip.Address, facts)
			if slices.Contains(routers, port.FloatingRouter) {
				serves = router == port.FloatingRouter
			}
			c.needed = c.needed || serves
			answers := func(p observed.RouterPort) bool { return p.Holds(fips[i]) }
			if !serves && slices.ContainsFunc(facts.RouterPorts(router), answers) {
				c.foreign = append(c.foreign, fips[i])
			}
		}
		if len(c.foreign) > 0 && (!c.needed || !facts.RollingBack()) {
			conflicts = append(conflicts, c)
		}
	}
	return conflicts
}

func withoutConflicts(routers []string, conflicts []arpConflict) []string {
	for _, c := range conflicts {
		routers = sets.Without(routers, []string{c.router})
	}
	return routers
}
