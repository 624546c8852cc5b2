package model

import (
	"net/netip"
	"slices"

	"ovnlb/test/cloud"
)

// homeOf returns the subnet that a member is in: the one that was named, or else one behind a router.
func (w *world) homeOf(lb *cloud.LoadBalancer, member *cloud.Member) string {
	named, address := w.neutron.Subnet(subnetOf(lb, member)), netip.MustParseAddr(member.Address)
	if named.ID == "" || named.CIDR.Contains(address) {
		return subnetOf(lb, member)
	}
	_, routers := w.reach(lb)
	for _, port := range w.ports {
		behind := port.DeviceOwner == "network:router_interface" && slices.Contains(routers, port.DeviceID)
		if behind && w.neutron.Subnet(port.SubnetID()).CIDR.Contains(address) {
			return port.SubnetID()
		}
	}
	return named.ID
}

func (w *world) gatewayOf(router string) cloud.Port {
	return w.firstPort(func(p cloud.Port) bool {
		return p.DeviceOwner == "network:router_gateway" && p.DeviceID == router
	})
}

// withoutRivals leaves out the routers that would answer ARP for another router's floating IP.
func (w *world) withoutRivals(lb *cloud.LoadBalancer, routers []string) []string {
	return slices.DeleteFunc(slices.Clone(routers), func(router string) bool {
		return len(routers) > 1 && slices.ContainsFunc(vips(lb), func(vip cloud.AdditionalVIP) bool {
			fip := w.neutron.FloatingIP(vip.PortID)
			return fip.Address != "" && fip.RouterID != router && w.gatewayOf(router).NetworkID == fip.NetworkID
		})
	})
}

func (w *world) hasProviderVIP(lb *cloud.LoadBalancer) bool {
	networks, _ := w.reach(lb)
	return slices.ContainsFunc(vips(lb), func(vip cloud.AdditionalVIP) bool {
		subnet := w.neutron.Subnet(vip.SubnetID)
		return subnet.Provider && !slices.Contains(networks, subnet.NetworkID)
	})
}
