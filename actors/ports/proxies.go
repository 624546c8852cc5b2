package ports

import (
	"context"
	"slices"

	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// UnusedProxyPorts lists a project's ports for a load balancer's proxies that are in no subnet
// that its rows need. With deleted, having no rows counts as needing none.
func UnusedProxyPorts(view ovn.View, projectID, loadBalancerID string, deleted bool) []ovn.AgentPort {
	demand := proxies.DemandOf(view.Stored(loadBalancerID), view)
	if !demand.Known && (!demand.Rowless || !deleted) {
		return nil
	}
	return slices.DeleteFunc(view.ProxyPorts(projectID, loadBalancerID), func(port ovn.AgentPort) bool {
		return slices.ContainsFunc(demand.Subnets, func(subnet proxies.ProxySubnet) bool {
			_, fits := port.AddressIn(subnet.Subnet)
			return fits
		})
	})
}

// DeleteUnusedProxyPorts deletes those of them that are ours.
func (c *Collector) DeleteUnusedProxyPorts(ctx context.Context, history History, loadBalancerID string, deleted bool) error {
	var named bool
	if c.OVN.Read(func(view ovn.View) { named = view.HasProxyPorts(loadBalancerID) }); !named {
		return nil
	}
	projectID, err := c.Neutron.Project(ctx)
	if err != nil {
		return err
	}
	var unused []ovn.AgentPort
	c.OVN.Read(func(view ovn.View) { unused = UnusedProxyPorts(view, projectID, loadBalancerID, deleted) })
	for _, port := range unused {
		if err := c.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
		history.Did("deleted the unused port %s of the proxy on %s", port.ID, port.Host)
	}
	return nil
}
