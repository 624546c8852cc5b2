package explain

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
)

// routes puts into words the way from the clients to a VIP, from there to the member, and back.
func (e *explainer) routes(member messages.Member, port observed.Port) {
	route := e.paths.RouteTo(member, port)
	for _, vip := range route.Routed {
		vipPort, _ := e.world.Port(vip.PortID)
		e.ownPort(vip, vipPort)
	}
	for _, vip := range route.Unrouted {
		const text = "the VIP %s has no router, so nothing answers ARP for it: add its subnet to a router"
		e.blocked(route.Obstacle() == paths.NoRouter, text, vip.Address)
		e.hindered(route.Obstacle() != paths.NoRouter, text, vip.Address)
	}
	if len(route.Routed) == 0 {
		return
	}
	e.checked("the VIP's router")
	if port.ID == "" {
		return
	}
	e.blocked(route.Obstacle() == paths.NotJoined, "no router joins its subnet to the VIP's, so only clients on its own side can reach it")
	_, provider := e.world.Switch(port.NetworkID)
	e.hindered(route.Joined && provider && route.Direct,
		"it is on the provider network, so it answers the clients on that network "+
			"and beyond it directly, and they discard the answers: give it an address behind the router")
	e.checked("the way to it and back")
}

// fragments notes when nothing works around a gateway's failure to translate a reply in fragments.
func (e *explainer) fragments(member messages.Member) {
	floats := len(locate.FloatingIPs(e.paths.VIPsFor(member.Address), e.world).All()) > 0
	if e.pool.Protocol == messages.TCP || e.hasReplyRow || !floats || len(e.Obstacles) > 0 && !e.Partial {
		return
	}
	remedy := "`ovnlb sync`"
	if e.world.RollingBack() {
		remedy = "`ovnlb prepare-rollback --cancel`"
	}
	e.note(true, "its replies that are larger than the MTU do not reach clients of the floating IP, "+
		"because OVN does not translate their fragments; %s works around that", remedy)
}

// vlans notes when the VIP or the member is on a VLAN network, and OVN lacks the option that TCP needs there.
func (e *explainer) vlans(member observed.Port) {
	networks := []string{member.NetworkID}
	for _, vip := range e.stored.Intent.VIPs {
		port, _ := e.world.Port(vip.PortID)
		networks = append(networks, port.NetworkID)
	}
	affected := slices.ContainsFunc(networks, func(id string) bool { return locate.Carries(id, e.world) && e.world.DropsOneWayTCP(id) })
	e.note(affected && e.pool.Protocol == messages.TCP,
		"on a VLAN or flat network, OVN drops the TCP connections whose two directions cross different chassis: "+
			"an operator prevents that with `ovn-nbctl set NB_Global . options:use_ct_inv_match=false`")
}

// ownPort looks for a VIP port that answers ARP in place of the router.
func (e *explainer) ownPort(vip messages.VIP, port observed.Port) {
	e.hindered(port.AnswersARP && !e.world.OwnedVIPPortsWork() && locate.Carries(port.NetworkID, e.world),
		"OVN answers ARP for the VIP %s with the MAC address of its port %s, "+
			"which cuts off the clients on that network: clear the device_owner of a port that ovnlb made, "+
			"or set ignore_lsp_down=false for OVN in Neutron",
		vip.Address, port.ID)
}
