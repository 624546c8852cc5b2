package neutron

import (
	"context"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
)

// segmentsLifetime is how long an answer is used again. Operators seldom change a network's segments.
const segmentsLifetime = 10 * time.Minute

type segments struct {
	physicalNetworks []string
	readAt           time.Time
}

// PhysicalNetworks lists those of which a host needs one to have a port in a subnet. It is empty if tunnels lead there.
func (c *Client) PhysicalNetworks(ctx context.Context, subnetID string) ([]string, error) {
	c.mu.Lock()
	known := c.segments[subnetID]
	c.mu.Unlock()
	if time.Since(known.readAt) < segmentsLifetime {
		return known.physicalNetworks, nil
	}
	var found []string
	err := c.call(ctx, "reading the segments of subnet "+subnetID, func(client *gophercloud.ServiceClient) (err error) {
		found, err = readPhysicalNetworks(ctx, client, subnetID)
		return err
	})
	if err != nil {
		return known.physicalNetworks, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.segments) >= maxSubnets {
		clear(c.segments)
	}
	c.segments[subnetID] = segments{found, time.Now()}
	return found, nil
}

func readPhysicalNetworks(ctx context.Context, client *gophercloud.ServiceClient, subnetID string) (found []string, err error) {
	var subnet struct {
		NetworkID string `json:"network_id"`
		SegmentID string `json:"segment_id"`
	}
	if err := subnets.Get(ctx, client, subnetID).ExtractIntoStructPtr(&subnet, "subnet"); err != nil {
		return nil, err
	}
	type segment struct {
		Physical string `json:"provider:physical_network"`
	}
	var network struct {
		Physical string    `json:"provider:physical_network"`
		Segments []segment `json:"segments"`
	}
	if subnet.SegmentID == "" {
		err = networks.Get(ctx, client, subnet.NetworkID).ExtractInto(&network)
	} else {
		var shown struct {
			Segment struct {
				Physical string `json:"physical_network"`
			} `json:"segment"`
		}
		_, err = client.Get(ctx, client.ServiceURL("segments", subnet.SegmentID), &shown, nil) //nolint:bodyclose // gophercloud reads and closes it
		network.Physical = shown.Segment.Physical
	}
	if len(network.Segments) == 0 {
		network.Segments = []segment{{network.Physical}}
	}
	for _, own := range network.Segments {
		if own.Physical == "" {
			return nil, err
		}
		found = append(found, own.Physical)
	}
	return found, err
}
