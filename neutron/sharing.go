package neutron

import (
	"context"
	"errors"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/rbacpolicies"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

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
	policies, err := c.rbacPolicies(ctx, networkID)
	sharing := messages.Sharing{OwnerID: network.ProjectID}
	for _, policy := range policies {
		switch policy.Action {
		case rbacpolicies.ActionAccessShared:
			sharing.SharedWith = append(sharing.SharedWith, policy.TargetTenant)
		case rbacpolicies.ActionAccessExternal:
			sharing.ExternalTo = append(sharing.ExternalTo, policy.TargetTenant)
		}
	}
	// The flags are also true of a network that is offered to only some projects, so the policies come first.
	// A user without the admin role is shown none of them, and then the flags are all that can be known.
	if len(policies) == 0 && network.Shared {
		sharing.SharedWith = []string{messages.EveryProject}
	}
	if len(policies) == 0 && network.External {
		sharing.ExternalTo = []string{messages.EveryProject}
	}
	return sharing, err
}

func (c *Client) rbacPolicies(ctx context.Context, networkID string) (policies []rbacpolicies.RBACPolicy, err error) {
	err = c.call(ctx, "listing the RBAC policies of network "+networkID, func(client *gophercloud.ServiceClient) error {
		pages, err := rbacpolicies.List(client, rbacpolicies.ListOpts{ObjectID: networkID}).AllPages(ctx)
		if err == nil {
			policies, err = rbacpolicies.ExtractRBACPolicies(pages)
		}
		return err
	})
	if errors.Is(err, messages.ErrNotFound) { // A list is at worst empty, so this is a fault that may pass.
		return nil, errors.New(err.Error())
	}
	return policies, err
}
