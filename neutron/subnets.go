package neutron

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"ovnlb/messages"
)

// maxSubnets bounds the cache of subnets, which is emptied when it is full.
const maxSubnets = 10_000

// subnet holds what never changes about one.
type subnet struct {
	messages.Subnet
	ownerID string
}

// Subnet asks Neutron once, since a subnet's network and prefix never change.
func (c *Client) Subnet(ctx context.Context, id string) (messages.Subnet, error) {
	found, err := c.subnet(ctx, id)
	return found.Subnet, err
}

// SubnetOwner is like Subnet, for the id of its project.
func (c *Client) SubnetOwner(ctx context.Context, id string) (projectID string, err error) {
	found, err := c.subnet(ctx, id)
	return found.ownerID, err
}

func (c *Client) subnet(ctx context.Context, id string) (subnet, error) {
	c.mu.Lock()
	cached, known := c.subnets[id]
	c.mu.Unlock()
	if known {
		return cached, nil
	}
	shown, err := c.showSubnet(ctx, id)
	if err != nil {
		return subnet{}, err
	}
	prefix, err := netip.ParsePrefix(shown.CIDR)
	if err != nil {
		return subnet{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.subnets) >= maxSubnets {
		clear(c.subnets)
	}
	c.subnets[id] = subnet{messages.Subnet{NetworkID: shown.NetworkID, Prefix: prefix}, shown.ProjectID}
	return c.subnets[id], nil
}

// routeBatch keeps a listing's URL well below the 8 KiB that servers take.
const routeBatch = 100

type byID []string

func (ids byID) ToSubnetListQuery() (string, error) {
	return "?" + url.Values{"id": ids, "fields": {"id", "cidr", "host_routes", "gateway_ip"}}.Encode(), nil
}

// HostRoutes returns those of each subnet that Neutron shows, and last the one to its gateway. They can change, so they are not cached.
func (c *Client) HostRoutes(ctx context.Context, subnetIDs []string) (map[string][]messages.Route, error) {
	found := map[string][]messages.Route{}
	for batch := range slices.Chunk(subnetIDs, routeBatch) {
		err := c.call(ctx, "listing the routes of subnets", func(client *gophercloud.ServiceClient) error {
			pages, err := subnets.List(client, byID(batch)).AllPages(ctx)
			if err != nil {
				return err
			}
			listed, err := subnets.ExtractSubnets(pages)
			for _, shown := range listed {
				found[shown.ID] = usableRoutes(shown)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// usableRoutes leaves out those whose next hop is not in the subnet, which Neutron takes and no machine can use.
func usableRoutes(shown subnets.Subnet) (routes []messages.Route) {
	own, _ := netip.ParsePrefix(shown.CIDR)
	for _, given := range shown.HostRoutes {
		destination, err := netip.ParsePrefix(given.DestinationCIDR)
		switch hop, _ := netip.ParseAddr(given.NextHop); {
		case err != nil || destination.Addr().Is4() != own.Addr().Is4():
		case hop.IsUnspecified():
			routes = append(routes, messages.Route{Destination: destination.Masked()})
		case own.Contains(hop) || hop.Is6() && own.Addr().Is6() && hop.IsLinkLocalUnicast():
			routes = append(routes, messages.Route{Destination: destination.Masked(), NextHop: hop})
		}
	}
	slices.SortFunc(routes, func(a, b messages.Route) int {
		return cmp.Or(a.Destination.Compare(b.Destination), a.NextHop.Compare(b.NextHop))
	})
	if gateway, err := netip.ParseAddr(shown.GatewayIP); err == nil {
		routes = append(routes, messages.Route{Destination: netip.PrefixFrom(gateway, 0).Masked(), NextHop: gateway, Gateway: true})
	}
	return routes
}

// Allocates reports whether an address is among those that Neutron hands out in a subnet.
func (c *Client) Allocates(ctx context.Context, subnetID string, address netip.Addr) (bool, error) {
	shown, err := c.showSubnet(ctx, subnetID)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(shown.AllocationPools, func(pool subnets.AllocationPool) bool {
		first, _ := netip.ParseAddr(pool.Start)
		last, _ := netip.ParseAddr(pool.End)
		return first.Compare(address) <= 0 && address.Compare(last) <= 0
	}), nil
}

func (c *Client) showSubnet(ctx context.Context, id string) (shown *subnets.Subnet, err error) {
	err = c.call(ctx, "reading subnet "+id, func(client *gophercloud.ServiceClient) error {
		shown, err = subnets.Get(ctx, client, id).Extract()
		return err
	})
	return shown, err
}
