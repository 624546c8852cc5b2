package driver

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// loopsBack reports whether a listener's connections could come back to it through members that are at the load
// balancer's own addresses. One request would then take all the connections that its proxies have.
func loopsBack(balancer messages.LoadBalancer, start messages.Listener, own []netip.Addr) bool {
	reached := map[uint16]bool{}
	for open := []messages.Listener{start}; len(open) > 0; open = open[1:] {
		for _, port := range ownPortsBehind(balancer, open[0], own) {
			for _, next := range balancer.Listeners {
				if next.Protocol == start.Protocol && next.Port == port && !reached[port] {
					reached[port], open = true, append(open, next)
				}
			}
		}
	}
	return reached[start.Port]
}

func ownPortsBehind(balancer messages.LoadBalancer, listener messages.Listener, own []netip.Addr) (ports []uint16) {
	for _, pool := range balancer.Pools {
		if !listener.Uses(pool.ID) {
			continue
		}
		for _, member := range pool.Members {
			if slices.Contains(own, member.Address) {
				ports = append(ports, member.Port)
			}
		}
	}
	return ports
}
