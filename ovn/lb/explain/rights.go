package explain

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/permissions"
)

// forbidden reports whether the member is out of service for want of rights. Nothing else about it is then
// examined, since its port and its security groups may be another project's.
func (e *explainer) forbidden(member messages.Member) bool {
	intent := e.stored.Intent
	lost := intent.Forbidden[intent.ID] && permissions.LostAddress(intent, e.world)
	e.blocked(lost, "a VIP's port has been deleted, and another port has its address: make the load balancer again")
	e.blocked(intent.Forbidden[intent.ID] && !lost, "a VIP is on a network or a port that the load balancer's project may not use: "+
		"have the network's owner share it, or make the load balancer again")
	e.blocked(intent.Forbidden[member.ID], "the load balancer's project may not use its subnet %s in this way: "+
		"have the network's owner share it with the project, or delete the member", intent.SubnetOf(member))
	for _, vip := range intent.VIPs {
		_, exists := e.world.Port(vip.PortID)
		e.note(!exists && !lost && vip.PortID != "", "the port of the VIP %s is gone, so no floating IP leads to it, "+
			"and Neutron may give its address away: make the load balancer again", vip.Address)
	}
	for _, listener := range intent.Listeners {
		e.hindered(intent.Forbidden[listener.ID] && sendsTo(listener, e.pool.ID), "the listener on port %d gets no proxies, "+
			"because the load balancer's project may not make ports in the VIP's subnet", listener.Port)
	}
	return intent.Forbids(member.ID)
}
