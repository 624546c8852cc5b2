package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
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

func rivalsAmong(routers []string, vips []messages.VIP, fips floating, facts Facts) (rivals []rival) {
	if len(routers) < 2 {
		return nil
	}
	for _, router := range routers {
		r := rival{router: router}
		for i, vip := range vips {
			port, _ := facts.Port(vip.PortID)
			serves := touches(router, port.NetworkID, vip.Address, facts)
			if slices.Contains(routers, port.FloatingRouter) {
				serves = router == port.FloatingRouter
			}
			r.needed = r.needed || serves
			answers := func(p RouterPort) bool { return p.holds(fips[i]) }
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
		routers = without(routers, []string{r.router})
	}
	return routers
}

// touches reports whether a router has a port in the subnet of an address.
func touches(router, networkID string, address netip.Addr, facts Facts) bool {
	return slices.ContainsFunc(facts.RouterPorts(router), func(port RouterPort) bool {
		return port.NetworkID == networkID && port.holds(address)
	})
}

func (p RouterPort) holds(address netip.Addr) bool {
	return slices.ContainsFunc(p.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}
