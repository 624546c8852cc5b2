package neutron

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// PortsOf returns those of a virtual machine.
func (c *Client) PortsOf(ctx context.Context, computeID string) (found []messages.Port, err error) {
	if computeID == "" { // An empty filter would select every port.
		return nil, nil
	}
	listed, err := c.listPorts(ctx, "the ports of "+computeID, ports.ListOpts{DeviceID: computeID})
	for _, port := range listed {
		found = append(found, convert(port))
	}
	return found, err
}

// AmphoraGroup returns the security group that Octavia has made for a load balancer, if an amphora's port has it.
func (c *Client) AmphoraGroup(ctx context.Context, loadBalancerID string, port messages.Port) (id string, err error) {
	err = c.call(ctx, "listing security groups", func(client *gophercloud.ServiceClient) error {
		pages, err := groups.List(client, groups.ListOpts{Name: "lb-" + loadBalancerID, ProjectID: port.ProjectID}).AllPages(ctx)
		if err != nil {
			return err
		}
		listed, err := groups.ExtractGroups(pages)
		for _, group := range listed {
			if slices.Contains(port.GroupIDs, group.ID) {
				id = group.ID
			}
		}
		return err
	})
	return id, err
}

// DeleteAmphoraPorts removes those in the tenant's networks that Octavia has made.
func (c *Client) DeleteAmphoraPorts(ctx context.Context, amphorae []messages.Amphora) error {
	for _, amphora := range amphorae {
		own, err := c.PortsNamed(ctx, "octavia-lb-member-"+amphora.ID)
		if amphora.PortID != "" {
			own = append(own, messages.Port{ID: amphora.PortID})
		}
		for _, port := range own {
			err = cmp.Or(err, c.DeletePort(ctx, port.ID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteAmphoraGroup first removes the ports that earlier failovers have left in it. It fails while any other has the group.
func (c *Client) DeleteAmphoraGroup(ctx context.Context, id string) error {
	members, err := c.listPorts(ctx, "the ports of security group "+id, ports.ListOpts{SecurityGroups: []string{id}})
	for _, port := range members {
		if strings.HasPrefix(port.Name, "octavia-lb-vrrp-") && slices.Contains(port.SecurityGroups, id) {
			err = cmp.Or(err, c.DeletePort(ctx, port.ID))
		}
	}
	if err != nil {
		return err
	}
	return unlessGone(c.call(ctx, "deleting security group "+id, func(client *gophercloud.ServiceClient) error {
		return groups.Delete(ctx, client, id).Err
	}))
}

// AdoptVIPPort gives a port the name, the owner and the groups that it has here, and enables it.
func (c *Client) AdoptVIPPort(ctx context.Context, port messages.Port) error {
	return c.call(ctx, "updating port "+port.ID, func(client *gophercloud.ServiceClient) error {
		return ports.Update(ctx, client, port.ID, ports.UpdateOpts{
			Name: &port.Name, DeviceOwner: &port.DeviceOwner, SecurityGroups: new(append([]string{}, port.GroupIDs...)), AdminStateUp: new(true),
		}).Err
	})
}

// UnmarkProxied undoes MarkProxied.
func (c *Client) UnmarkProxied(ctx context.Context, id string) error {
	return unlessGone(c.call(ctx, "removing a tag from port "+id, func(client *gophercloud.ServiceClient) error {
		return attributestags.Delete(ctx, client, "ports", id, proxiedMark).Err
	}))
}
