package neutron

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsbinding"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// These name the security groups of all prober ports and of all proxy ports. One group for each load
// balancer would soon reach the project's quota. The probers' keeps the rules of a new group, which let
// everything out and nothing in. The proxies' lets in all TCP: HAProxy itself enforces allowed_cidrs.
var groupNames = map[string]string{messages.ProberOwner: "ovnlb-probers", messages.ProxyOwner: "ovnlb-proxies"}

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

// EnsureGroup returns the id of the security group for the ports of one device owner, which it makes if need be.
func (c *Client) EnsureGroup(ctx context.Context, owner string) (id string, err error) {
	found, err := c.groups(ctx, owner)
	if err == nil && len(found) == 0 {
		err = c.call(ctx, "creating security group "+groupNames[owner], func(client *gophercloud.ServiceClient) error {
			options := groups.CreateOpts{Name: groupNames[owner], Description: "For the ports of ovnlb's host agents"}
			made, err := groups.Create(ctx, client, options).Extract()
			if err == nil {
				found = []groups.SecGroup{*made}
			}
			return err
		})
	}
	if err != nil {
		return "", err
	}
	if owner == messages.ProxyOwner {
		err = c.admitTCP(ctx, found[0])
	}
	return found[0].ID, err
}

func (c *Client) admitTCP(ctx context.Context, group groups.SecGroup) error {
	for _, family := range []rules.RuleEtherType{rules.EtherType4, rules.EtherType6} {
		if slices.ContainsFunc(group.Rules, func(rule rules.SecGroupRule) bool {
			return rule.Direction == string(rules.DirIngress) && rule.EtherType == string(family) &&
				rule.Protocol == string(rules.ProtocolTCP) && rule.RemoteGroupID+rule.RemoteIPPrefix == "" &&
				rule.PortRangeMin == 0
		}) {
			continue
		}
		err := c.call(ctx, "adding a rule to security group "+group.Name, func(client *gophercloud.ServiceClient) error {
			return rules.Create(ctx, client, rules.CreateOpts{
				SecGroupID: group.ID, Direction: rules.DirIngress, EtherType: family, Protocol: rules.ProtocolTCP,
			}).Err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// CreateAgentPort makes a port in a subnet, bound to an agent's host.
func (c *Client) CreateAgentPort(ctx context.Context, port messages.AgentPortRequest) error {
	var options ports.CreateOptsBuilder = ports.CreateOpts{
		Name: port.Name, NetworkID: port.NetworkID, DeviceOwner: port.Owner, DeviceID: port.Host, AdminStateUp: new(true),
		FixedIPs: []map[string]string{{"subnet_id": port.SubnetID}}, SecurityGroups: &[]string{port.GroupID},
	}
	options = portsecurity.PortCreateOptsExt{CreateOptsBuilder: options, PortSecurityEnabled: new(true)}
	return c.call(ctx, "creating port "+port.Name, func(client *gophercloud.ServiceClient) error {
		return ports.Create(ctx, client, portsbinding.CreateOptsExt{CreateOptsBuilder: options, HostID: port.Host}).Err
	})
}

// DeleteGroup removes the security group of one device owner. Neutron keeps it while any port has it.
func (c *Client) DeleteGroup(ctx context.Context, owner string) error {
	found, err := c.groups(ctx, owner)
	for _, group := range found {
		problem := unlessGone(c.call(ctx, "deleting security group "+group.ID, func(client *gophercloud.ServiceClient) error {
			return groups.Delete(ctx, client, group.ID).Err
		}))
		if !errors.Is(problem, messages.ErrConflict) {
			err = errors.Join(err, problem)
		}
	}
	return err
}

func (c *Client) groups(ctx context.Context, owner string) (found []groups.SecGroup, err error) {
	projectID, err := c.Project(ctx)
	if err != nil {
		return nil, err
	}
	err = c.call(ctx, "listing security groups", func(client *gophercloud.ServiceClient) error {
		pages, err := groups.List(client, groups.ListOpts{Name: groupNames[owner], ProjectID: projectID}).AllPages(ctx)
		if err == nil {
			found, err = groups.ExtractGroups(pages)
		}
		return err
	})
	return slices.DeleteFunc(found, func(group groups.SecGroup) bool { return group.ProjectID != projectID }), err
}
