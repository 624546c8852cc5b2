package neutron

import (
	"context"
	"errors"
	"fmt"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsbinding"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// proberGroup names the security group of all prober ports. It keeps the rules of a new group, which
// let everything out and nothing in.
const proberGroup = "ovnlb-probers"

// Project returns the project that the daemon logs in to. Prober ports belong to it, so that tenants
// can neither change them nor pass off their own as such.
func (c *Client) Project(ctx context.Context) (id string, err error) {
	err = c.call(ctx, "finding the project of the [neutron] user", func(client *gophercloud.ServiceClient) error {
		if token, ok := client.GetAuthResult().(tokens.CreateResult); ok {
			if project, err := token.ExtractProject(); err == nil && project != nil && project.ID != "" {
				id = project.ID
				return nil
			}
		}
		return fmt.Errorf("%w: host agents need a login that is scoped to a project", messages.ErrRefused)
	})
	return id, err
}

// CreateProberPort makes a port in a subnet, bound to an agent's host.
func (c *Client) CreateProberPort(ctx context.Context, subnetID, networkID, host string) error {
	groupIDs, err := c.proberGroups(ctx)
	if err == nil && len(groupIDs) == 0 {
		err = c.call(ctx, "creating security group "+proberGroup, func(client *gophercloud.ServiceClient) error {
			options := groups.CreateOpts{Name: proberGroup, Description: "For the ports of ovnlb's host agents"}
			made, err := groups.Create(ctx, client, options).Extract()
			if err == nil {
				groupIDs = []string{made.ID}
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	name := messages.ProberPortName(subnetID, host)
	var options ports.CreateOptsBuilder = ports.CreateOpts{
		Name: name, NetworkID: networkID, DeviceOwner: messages.ProberOwner, DeviceID: host, AdminStateUp: new(true),
		FixedIPs: []map[string]string{{"subnet_id": subnetID}}, SecurityGroups: new(groupIDs[:1]),
	}
	options = portsecurity.PortCreateOptsExt{CreateOptsBuilder: options, PortSecurityEnabled: new(true)}
	return c.call(ctx, "creating port "+name, func(client *gophercloud.ServiceClient) error {
		return ports.Create(ctx, client, portsbinding.CreateOptsExt{CreateOptsBuilder: options, HostID: host}).Err
	})
}

// DeleteProberGroup removes the ports' security group. Neutron keeps it while any port has it.
func (c *Client) DeleteProberGroup(ctx context.Context) error {
	groupIDs, err := c.proberGroups(ctx)
	for _, id := range groupIDs {
		problem := unlessGone(c.call(ctx, "deleting security group "+id, func(client *gophercloud.ServiceClient) error {
			return groups.Delete(ctx, client, id).Err
		}))
		if !errors.Is(problem, messages.ErrConflict) {
			err = errors.Join(err, problem)
		}
	}
	return err
}

func (c *Client) proberGroups(ctx context.Context) (ids []string, err error) {
	projectID, err := c.Project(ctx)
	if err != nil {
		return nil, err
	}
	err = c.call(ctx, "listing security groups", func(client *gophercloud.ServiceClient) error {
		pages, err := groups.List(client, groups.ListOpts{Name: proberGroup, ProjectID: projectID}).AllPages(ctx)
		if err != nil {
			return err
		}
		listed, err := groups.ExtractGroups(pages)
		for _, group := range listed {
			if group.ProjectID == projectID {
				ids = append(ids, group.ID)
			}
		}
		return err
	})
	return ids, err
}
