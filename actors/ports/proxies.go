package ports

import (
	"context"
	"slices"

	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// UnusedProxyPorts lists the ports that are named for a load balancer's proxies, and are in no subnet
// that its rows need. With deleted, having no rows counts as needing none.
func UnusedProxyPorts(view ovn.View, loadBalancerID string, deleted bool) []ovn.AgentPort {
	demand := proxies.DemandOf(view.Stored(loadBalancerID), view)
	if !demand.Known && (!demand.Rowless || !deleted) {
		return nil
	}
	return slices.DeleteFunc(view.ProxyPorts(), func(port ovn.AgentPort) bool {
		return port.Proxy.LoadBalancerID != loadBalancerID || slices.ContainsFunc(demand.Subnets, func(subnet proxies.ProxySubnet) bool {
			_, fits := port.AddressIn(subnet.Subnet)
			return fits
		})
	})
}

// DeleteUnusedProxyPorts deletes those of them that are ours.
func (c *Collector) DeleteUnusedProxyPorts(ctx context.Context, history History, loadBalancerID string, deleted bool) error {
	var unused []ovn.AgentPort
	c.OVN.Read(func(view ovn.View) { unused = UnusedProxyPorts(view, loadBalancerID, deleted) })
	for _, port := range unused {
		projectID, err := c.Neutron.Project(ctx)
		if err != nil {
			return err
		}
		if port.ProjectID != projectID {
			continue
		}
		if err := c.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
		history.Did("deleted the unused port %s of the proxy on %s", port.ID, port.Host)
	}
	return nil
}
