package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// rival is a router that must not carry the main rows. A router answers ARP for every key of its
// rows that lies in one of its subnets, so this one would attract the traffic of another router's
// floating IP.
type rival struct {
	router  string
	foreign []netip.Addr
	// needed means that the router serves another VIP of the load balancer.
	needed bool
}

func rivalsAmong(routers []string, vips []messages.VIP, fips locate.Floating, facts observed.Facts) (rivals []rival) {
	if len(routers) < 2 {
		return nil
	}
	for _, router := range routers {
		r := rival{router: router}
		for i, vip := range vips {
			port, _ := facts.Port(vip.PortID)
			serves := locate.Touches(router, port.NetworkID, vip.Address, facts)
			if slices.Contains(routers, port.FloatingRouter) {
				serves = router == port.FloatingRouter
			}
			r.needed = r.needed || serves
			answers := func(p observed.RouterPort) bool { return p.Holds(fips[i]) }
			if !serves && slices.ContainsFunc(facts.RouterPorts(router), answers) {
				r.foreign = append(r.foreign, fips[i])
			}
		}
		if len(r.foreign) > 0 && (!r.needed || !facts.RollingBack()) {
			rivals = append(rivals, r)
		}
	}
	return rivals
}

func withoutRivals(routers []string, rivals []rival) []string {
	for _, r := range rivals {
		routers = sets.Without(routers, []string{r.router})
	}
	return routers
}
