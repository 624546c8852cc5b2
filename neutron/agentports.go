package neutron

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsbinding"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// Project returns the project that the daemon logs in to. Host agents' ports belong to it, so that tenants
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

// CreateAgentPort makes a port in a subnet, bound to an agent's host.
func (c *Client) CreateAgentPort(ctx context.Context, port messages.AgentPortRequest) error {
	var options ports.CreateOptsBuilder = ports.CreateOpts{
		Name: port.Name, NetworkID: port.NetworkID, DeviceOwner: port.Owner, DeviceID: port.Host, AdminStateUp: new(true),
		FixedIPs: []map[string]string{{"subnet_id": port.SubnetID}}, SecurityGroups: &[]string{port.GroupID},
	}
	options = portsecurity.PortCreateOptsExt{CreateOptsBuilder: options, PortSecurityEnabled: new(true)}
	var made struct {
		ID      string `json:"id"`
		Binding string `json:"binding:vif_type"`
	}
	err := c.call(ctx, "creating port "+port.Name, func(client *gophercloud.ServiceClient) error {
		return ports.Create(ctx, client, portsbinding.CreateOptsExt{CreateOptsBuilder: options, HostID: port.Host}).ExtractInto(&made)
	})
	if err == nil && made.Binding == "binding_failed" {
		return cmp.Or(c.DeletePort(ctx, made.ID), fmt.Errorf("Neutron cannot bind a port of subnet %s to %s: %w", port.SubnetID, port.Host, messages.ErrHostUnfit))
	}
	return err
}

// PortQuota returns that of the project which the agents' ports belong to.
func (c *Client) PortQuota(ctx context.Context) (quota messages.Quota, err error) {
	projectID, err := c.Project(ctx)
	if err != nil {
		return quota, err
	}
	err = c.call(ctx, "reading the port quota", func(client *gophercloud.ServiceClient) error {
		details, err := quotas.GetDetail(ctx, client, projectID).Extract()
		if err == nil {
			quota = messages.Quota{Limit: details.Port.Limit, Used: details.Port.Used + details.Port.Reserved}
		}
		return err
	})
	return quota, err
}
