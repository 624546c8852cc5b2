package neutron

import (
	"context"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
)

// RecomputeFloatingIP makes Neutron write a floating IP's NAT row afresh. It rewrites the
// description unchanged, because an empty update would disassociate the address.
func (c *Client) RecomputeFloatingIP(ctx context.Context, id string) error {
	return unlessGone(c.call(ctx, "updating floating IP "+id, func(client *gophercloud.ServiceClient) error {
		found, err := floatingips.Get(ctx, client, id).Extract()
		if err != nil {
			return err
		}
		return floatingips.Update(ctx, client, id, floatingips.UpdateOpts{Description: &found.Description}).Err
	}))
}
