// Package paths judges the way from the clients to a member that OVN serves, and back. Probes take another way,
// so they do not show its obstacles. Statuses and explanations both come from here.
package paths

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// Pool is one whose members' paths are judged.
type Pool struct {
	messages.Pool
	LoadBalancer messages.LoadBalancer
	// Routers are those that carry the load balancer.
	Routers []string
	Facts   observed.Facts
}

// Route is how the VIPs of a member's family are joined to it.
type Route struct {
	// Routed and Unrouted list those VIPs by whether a router answers ARP for them.
	Routed, Unrouted []messages.VIP
	// Joined means that the member is on the network of a routed VIP, or behind one of its routers.
	Joined bool
	// Direct means that some clients are on the member's own network, or come by floating IP.
	Direct bool
}

// Obstacle keeps from a member all its clients, or all that the load balancer was exposed to.
type Obstacle string

const (
	NoVIPOfFamily Obstacle = "no_vip_of_family"
	NoRouter      Obstacle = "no_router"
	NotJoined     Obstacle = "not_joined"
	// GroupAdmitsNobody and GroupAdmitsNobodyOutside are about the member's security groups.
	GroupAdmitsNobody        Obstacle = "group_admits_nobody"
	GroupAdmitsNobodyOutside Obstacle = "group_admits_nobody_outside"
)

// Obstacles lists them all.
var Obstacles = []Obstacle{NoVIPOfFamily, NoRouter, NotJoined, GroupAdmitsNobody, GroupAdmitsNobodyOutside}

// VIPsFor lists the VIPs of an address's family.
func (p Pool) VIPsFor(address netip.Addr) []messages.VIP {
	return slices.DeleteFunc(slices.Clone(p.LoadBalancer.VIPs), func(vip messages.VIP) bool { return vip.Address.Is4() != address.Is4() })
}

// RouteTo leaves out the VIPs whose ports OVN does not have.
func (p Pool) RouteTo(member messages.Member, port observed.Port) (route Route) {
	for _, vip := range p.VIPsFor(member.Address) {
		vipPort, exists := p.Facts.Port(vip.PortID)
		if !exists {
			continue
		}
		routers := p.routersAt(vipPort.NetworkID, vip.Address)
		if len(routers) == 0 {
			route.Unrouted = append(route.Unrouted, vip)
			continue
		}
		beside := vipPort.NetworkID == port.NetworkID
		route.Routed, route.Direct = append(route.Routed, vip), route.Direct || beside || vipPort.FloatingIP.IsValid()
		route.Joined = route.Joined || beside || slices.ContainsFunc(routers, func(router string) bool {
			return locate.Touches(router, port.NetworkID, member.Address, p.Facts)
		})
	}
	return route
}

// Obstacle is empty if the route leads to the member.
func (r Route) Obstacle() Obstacle {
	switch {
	case len(r.Routed) == 0 && len(r.Unrouted) > 0:
		return NoRouter
	case len(r.Routed) > 0 && !r.Joined:
		return NotJoined
	}
	return ""
}

// routersAt lists the routers that have a port in a subnet and can answer for an address there.
func (p Pool) routersAt(networkID string, address netip.Addr) (routers []string) {
	for _, port := range p.Facts.Interfaces(networkID) {
		if port.Holds(address) {
			routers = append(routers, port.Router)
		}
	}
	for _, router := range p.Routers {
		if locate.Touches(router, networkID, address, p.Facts) {
			routers = append(routers, router)
		}
	}
	return routers
}

// ObstacleTo returns the first that a member with this port has. Without the port's groups it cannot be sure
// that there is none.
func (p Pool) ObstacleTo(member messages.Member, port observed.Port) (_ Obstacle, sure bool) {
	if len(p.VIPsFor(member.Address)) == 0 {
		return NoVIPOfFamily, true
	}
	if obstacle := p.RouteTo(member, port).Obstacle(); obstacle != "" {
		return obstacle, true
	}
	groups, known := p.Facts.SecurityGroups(port.ID)
	return p.EntryTo(member, groups).Obstacle, known
}
