package explain

import (
	"ovnlb/messages"
)

// forbidden reports whether the member is out of service for want of rights. Nothing else about it is then
// examined, since its port and its security groups may be another project's.
func (e *explainer) forbidden(member messages.Member) bool {
	intent := e.stored.Intent
	e.blocked(intent.Forbidden[intent.ID], "a VIP is on a network or a port that the load balancer's project may not use: "+
		"have the network's owner share it, or make the load balancer again")
	e.blocked(intent.Forbidden[member.ID], "the load balancer's project may not use its subnet %s in this way: "+
		"have the network's owner share it with the project, or delete the member", intent.SubnetOf(member))
	for _, listener := range intent.Listeners {
		e.hindered(intent.Forbidden[listener.ID] && sendsTo(listener, e.pool.ID), "the listener on port %d gets no proxies, "+
			"because the load balancer's project may not make ports in the VIP's subnet", listener.Port)
	}
	return intent.Forbids(member.ID)
}
