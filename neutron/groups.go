package neutron

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// group is a security group. The library's own type cannot tell a stateless one from a Neutron that
// lacks the field.
type group struct {
	ID        string               `json:"id"`
	ProjectID string               `json:"project_id"`
	Stateful  *bool                `json:"stateful"`
	Rules     []rules.SecGroupRule `json:"security_group_rules"`
}

// stateless groups make OVN skip connection tracking, so a proxy's replies would not get the VIP's address back.
func (g group) stateless() bool { return g.Stateful != nil && !*g.Stateful }

// EnsureGroup returns the id of the security group of that name. It makes or mends the
// group as needed, because operators decide which rules a new group has, and whether it is stateful.
func (c *Client) EnsureGroup(ctx context.Context, name messages.Group) (id string, err error) {
	found, err := c.groups(ctx, name)
	if err != nil {
		return "", err
	}
	var kept group
	if i := slices.IndexFunc(found, func(g group) bool { return !g.stateless() }); i >= 0 {
		kept = found[i]
	} else if kept, err = c.createGroup(ctx, string(name)); err != nil {
		return "", err
	}
	var allowed []rules.SecGroupRule
	for _, rule := range kept.Rules {
		if !admitsClients(name, rule) {
			allowed = append(allowed, rule)
		} else if err := c.deleteRule(ctx, rule.ID); err != nil {
			return "", err
		}
	}
	for _, rule := range missingRules(name, allowed) {
		rule.SecGroupID = kept.ID
		err := c.call(ctx, "adding a rule to security group "+string(name), func(client *gophercloud.ServiceClient) error {
			return rules.Create(ctx, client, rule).Err
		})
		if err != nil {
			return "", err
		}
	}
	for _, other := range found {
		if other.ID != kept.ID { // Neutron does not make a group stateful while ports have it.
			err = cmp.Or(err, c.replaceGroup(ctx, other.ID, kept.ID))
		}
	}
	return kept.ID, err
}

func (c *Client) deleteRule(ctx context.Context, id string) error {
	return unlessGone(c.call(ctx, "deleting security group rule "+id, func(client *gophercloud.ServiceClient) error {
		return rules.Delete(ctx, client, id).Err
	}))
}

func (c *Client) createGroup(ctx context.Context, name string) (made group, err error) {
	err = c.call(ctx, "creating security group "+name, func(client *gophercloud.ServiceClient) error {
		options := groups.CreateOpts{Name: name, Description: "For the ports of ovnlb's host agents"}
		if err := groups.Create(ctx, client, options).ExtractIntoStructPtr(&made, "security_group"); err != nil || !made.stateless() {
			return err
		}
		// Naming this field in the first call would fail where Neutron offers no stateless groups.
		return groups.Update(ctx, client, made.ID, groups.UpdateOpts{Stateful: new(true)}).Err
	})
	return made, err
}

// replaceGroup moves our ports from one group to another, and deletes the first.
func (c *Client) replaceGroup(ctx context.Context, oldID, newID string) error {
	listed, err := c.listPorts(ctx, "the ports of security group "+oldID, ports.ListOpts{SecurityGroups: []string{oldID}})
	if err != nil {
		return err
	}
	err = c.call(ctx, "moving ports out of security group "+oldID, func(client *gophercloud.ServiceClient) (err error) {
		for _, port := range listed {
			ours := port.DeviceOwner == messages.ProxyOwner || port.DeviceOwner == messages.ProberOwner
			if i := slices.Index(port.SecurityGroups, oldID); err == nil && ours && i >= 0 {
				port.SecurityGroups[i] = newID
				err = ports.Update(ctx, client, port.ID, ports.UpdateOpts{SecurityGroups: &port.SecurityGroups}).Err
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.deleteUnusedGroup(ctx, oldID)
}

// DeleteGroup removes one. Neutron keeps it while any port has it.
func (c *Client) DeleteGroup(ctx context.Context, name messages.Group) error {
	found, err := c.groups(ctx, name)
	for _, g := range found {
		err = errors.Join(err, c.deleteUnusedGroup(ctx, g.ID))
	}
	return err
}

func (c *Client) deleteUnusedGroup(ctx context.Context, id string) error {
	err := unlessGone(c.call(ctx, "deleting security group "+id, func(client *gophercloud.ServiceClient) error {
		return groups.Delete(ctx, client, id).Err
	}))
	if errors.Is(err, messages.ErrConflict) {
		return nil
	}
	return err
}

// groups returns the lowest id first, so that two daemons which have each made one keep the same.
func (c *Client) groups(ctx context.Context, name messages.Group) (found []group, err error) {
	projectID, err := c.Project(ctx)
	if err != nil {
		return nil, err
	}
	err = c.call(ctx, "listing security groups", func(client *gophercloud.ServiceClient) error {
		pages, err := groups.List(client, groups.ListOpts{Name: string(name), ProjectID: projectID}).AllPages(ctx)
		if err != nil {
			return err
		}
		return pages.(groups.SecGroupPage).ExtractIntoSlicePtr(&found, "security_groups")
	})
	slices.SortFunc(found, func(a, b group) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(found, func(g group) bool { return g.ProjectID != projectID }), err
}
