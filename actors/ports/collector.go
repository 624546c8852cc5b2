// Package ports finds and deletes the Neutron ports that a provider made and nothing uses any longer.
// Balancers and housekeeping share it.
package ports

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/stored"
)

type OVN interface {
	Read(func(ovn.View))
	Refresh() error
}

type Neutron interface {
	Port(ctx context.Context, id string) (messages.Port, error)
	PortsNamed(ctx context.Context, names ...string) ([]messages.Port, error)
	DeletePort(ctx context.Context, id string) error
	Project(ctx context.Context) (string, error)
}

// History hears of each deletion.
type History interface {
	Did(format string, arguments ...any)
}

type Collector struct {
	OVN     OVN
	Neutron Neutron
	// MinAge is how old a VIP port must be before its create counts as refused.
	MinAge time.Duration

	subnets subnetLocks
}

// StrayVIPPorts finds VIP ports that no row uses and whose load balancer has no rows, by that load
// balancer. Octavia makes the port before it validates a create, and never says that it refused.
// A port without a load balancer's device id may be a user's, so it counts only if unmarked is set.
func StrayVIPPorts(view ovn.View, unmarked bool) map[string][]string {
	strays := map[string][]string{}
	for _, port := range view.ProviderPorts() {
		id, named := messages.VIPPortOf(port.Name)
		if named && (port.Marked || unmarked && !port.HasDevice) && !port.Used && view.Stored(id).Origin == stored.Absent {
			strays[id] = append(strays[id], port.ID)
		}
	}
	return strays
}

// ConfirmStrays returns those ports that Neutron shows to be a provider's, and old enough.
func (c *Collector) ConfirmStrays(ctx context.Context, loadBalancerID string, portIDs []string) (leaked []messages.Port, err error) {
	for _, id := range portIDs {
		port, err := c.Neutron.Port(ctx, id)
		if err != nil && !errors.Is(err, messages.ErrNotFound) {
			return nil, err
		}
		if err == nil && port.MadeFor(loadBalancerID) && time.Since(port.CreatedAt) >= c.MinAge {
			leaked = append(leaked, port)
		}
	}
	return leaked, nil
}

// Delete stops at the first port that it cannot delete.
func (c *Collector) Delete(ctx context.Context, ports []messages.Port) error {
	for _, port := range ports {
		if err := c.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
	}
	return nil
}

// DeleteVIPPorts goes by name, so that it needs no rows and spares users' ports. Octavia 19 does not
// mention additional VIPs in a deletion, so besides the VIPs given it counts the ports that OVN has.
func (c *Collector) DeleteVIPPorts(ctx context.Context, loadBalancerID string, vips int) error {
	var cached []ovn.ProviderPort
	c.OVN.Read(func(view ovn.View) {
		for position, name := range messages.VIPPortNames(loadBalancerID, 1+messages.MaxAdditionalVIPs) {
			if ports := view.ProviderPorts(name); len(ports) > 0 {
				vips, cached = max(vips, position+1), append(cached, ports...)
			}
		}
	})
	named, err := c.Neutron.PortsNamed(ctx, messages.VIPPortNames(loadBalancerID, max(vips, 1))...)
	if err != nil {
		return err
	}
	// A port that a wrong listing left behind would be kept as one that has served.
	for _, known := range cached {
		if slices.ContainsFunc(named, func(port messages.Port) bool { return port.ID == known.ID }) {
			continue
		}
		if port, err := c.Neutron.Port(ctx, known.ID); err == nil {
			named = append(named, port)
		} else if !errors.Is(err, messages.ErrNotFound) {
			return err
		}
	}
	return c.Delete(ctx, slices.DeleteFunc(named, func(port messages.Port) bool { return !port.MadeFor(loadBalancerID) }))
}

// KeepProbePorts holds off the deletion of these subnets' probe ports, which must be in order.
func (c *Collector) KeepProbePorts(subnetIDs []string) (release func()) {
	return sync.OnceFunc(c.subnets.share(subnetIDs))
}

// DeleteUnusedProbePorts deletes a subnet's probe ports that no load balancer uses, or only the one with this id.
func (c *Collector) DeleteUnusedProbePorts(ctx context.Context, history History, subnetID, portID string) error {
	unused := func() (ids []string) {
		c.OVN.Read(func(view ovn.View) {
			for _, port := range view.ProviderPorts(messages.ProbePortName(subnetID)) {
				_, probes := messages.ProbePortOf(port.Name, port.Owner)
				if probes && !port.Used && port.ID == cmp.Or(portID, port.ID) {
					ids = append(ids, port.ID)
				}
			}
		})
		return ids
	}
	if len(unused()) == 0 {
		return nil
	}
	defer c.subnets.exclude(subnetID)()
	if err := c.OVN.Refresh(); err != nil {
		return err
	}
	for _, id := range unused() {
		if err := c.Neutron.DeletePort(ctx, id); err != nil {
			return err
		}
		history.Did("deleted the unused probe port %s", id)
	}
	return c.OVN.Refresh() // so that the next user of the subnet sees that the port is gone
}
