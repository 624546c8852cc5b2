package neutron

import (
	"context"
	"errors"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/rbacpolicies"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/qos/policies"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"

	"ovnlb/messages"
)

// Sharing reads who may use a network now.
func (c *Client) Sharing(ctx context.Context, networkID string) (messages.Sharing, error) {
	var network struct {
		ProjectID string `json:"project_id"`
		Shared    bool   `json:"shared"`
		External  bool   `json:"router:external"`
	}
	err := c.call(ctx, "reading network "+networkID, func(client *gophercloud.ServiceClient) error {
		return networks.Get(ctx, client, networkID).ExtractInto(&network)
	})
	if err != nil {
		return messages.Sharing{}, err
	}
	offers, err := c.rbacPolicies(ctx, networkID)
	sharing := messages.Sharing{OwnerID: network.ProjectID}
	for _, policy := range offers {
		switch policy.Action {
		case rbacpolicies.ActionAccessShared:
			sharing.SharedWith = append(sharing.SharedWith, policy.TargetTenant)
		case rbacpolicies.ActionAccessExternal:
			sharing.ExternalTo = append(sharing.ExternalTo, policy.TargetTenant)
		}
	}
	// The flags are also true of a network that is offered to only some projects, so the policies come first.
	// A user without the admin role is shown none of them, and then the flags are all that can be known.
	if len(offers) == 0 && network.Shared {
		sharing.SharedWith = []string{messages.EveryProject}
	}
	if len(offers) == 0 && network.External {
		sharing.ExternalTo = []string{messages.EveryProject}
	}
	return sharing, err
}

func (c *Client) rbacPolicies(ctx context.Context, objectID string) (found []rbacpolicies.RBACPolicy, err error) {
	err = c.call(ctx, "listing the RBAC policies of "+objectID, func(client *gophercloud.ServiceClient) error {
		pages, err := rbacpolicies.List(client, rbacpolicies.ListOpts{ObjectID: objectID}).AllPages(ctx)
		if err == nil {
			found, err = rbacpolicies.ExtractRBACPolicies(pages)
		}
		return err
	})
	if errors.Is(err, messages.ErrNotFound) { // A list is at worst empty, so this is a fault that may pass.
		return nil, errors.New(err.Error())
	}
	return found, err
}

// RequireUsable gives a refusal unless a project could put these settings on a port of its own, beside a stateful group.
func (c *Client) RequireUsable(ctx context.Context, projectID string, settings messages.VIPSettings) error {
	for _, id := range settings.GroupIDs {
		var shown group
		err := c.call(ctx, "reading security group "+id, func(client *gophercloud.ServiceClient) error {
			return groups.Get(ctx, client, id).ExtractIntoStructPtr(&shown, "security_group")
		})
		if err == nil && shown.stateless() {
			return messages.Unsupported("security group %s is stateless, and a load balancer needs stateful ones", id)
		}
		if err := c.requireShared(ctx, "security group", id, shown.ProjectID, projectID, err); err != nil {
			return err
		}
	}
	if settings.QoSPolicyID == "" {
		return nil
	}
	var shown struct {
		ProjectID string `json:"project_id"`
	}
	err := c.call(ctx, "reading QoS policy "+settings.QoSPolicyID, func(client *gophercloud.ServiceClient) error {
		return policies.Get(ctx, client, settings.QoSPolicyID).ExtractIntoStructPtr(&shown, "policy")
	})
	return c.requireShared(ctx, "QoS policy", settings.QoSPolicyID, shown.ProjectID, projectID, err)
}

// requireShared takes the outcome of reading the object.
func (c *Client) requireShared(ctx context.Context, kind, id, ownerID, projectID string, readErr error) error {
	if readErr == nil && ownerID == projectID || readErr != nil && !errors.Is(readErr, messages.ErrNotFound) {
		return readErr
	}
	offers, err := c.rbacPolicies(ctx, id)
	if err != nil || slices.ContainsFunc(offers, func(offer rbacpolicies.RBACPolicy) bool {
		return offer.Action == rbacpolicies.ActionAccessShared && (offer.TargetTenant == projectID || offer.TargetTenant == messages.EveryProject)
	}) {
		return err
	}
	return messages.Unsupported("%s %s neither belongs to the load balancer's project nor is shared with it", kind, id)
}
