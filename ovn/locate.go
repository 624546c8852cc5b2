package ovn

import (
	"net/netip"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
)

// NetworksWith lists, for each address, the networks behind a load balancer's routers on which a port
// has it. The load balancer need not have rows yet.
func (d *Databases) NetworksWith(
	addresses []netip.Addr, owner messages.LoadBalancer, vipSubnet messages.Subnet,
) (networkIDs [][]string) {
	d.Read(func(view View) {
		intent := intent.Intent{LoadBalancer: owner, Subnets: view.Stored(owner.ID).Intent.Subnets}
		networkIDs = locate.NetworksWith(addresses, intent.WithSubnet(owner.VIPs[0].SubnetID, vipSubnet), view)
	})
	return networkIDs
}
