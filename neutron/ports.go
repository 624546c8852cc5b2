package neutron

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// proxiedMark is the description of a port that we have made, or a tag on one that a user has.
const proxiedMark = "ovnlb:proxied"

func (c *Client) Port(ctx context.Context, id string) (port messages.Port, err error) {
	err = c.call(ctx, "reading port "+id, func(client *gophercloud.ServiceClient) error {
		found, err := ports.Get(ctx, client, id).Extract()
		if err == nil {
			port = convert(*found)
		}
		return err
	})
	return port, err
}

// byName selects ports with any of several names, which ports.ListOpts cannot.
type byName []string

func (names byName) ToPortListQuery() (string, error) {
	return "?" + url.Values{"name": names}.Encode(), nil
}

// PortsNamed returns the ports with any of these names, lowest id first.
func (c *Client) PortsNamed(ctx context.Context, names ...string) (found []messages.Port, err error) {
	listed, err := c.listPorts(ctx, "ports", byName(names))
	for _, port := range listed {
		if slices.Contains(names, port.Name) { // MySQL compares without regard to case
			found = append(found, convert(port))
		}
	}
	slices.SortFunc(found, func(a, b messages.Port) int { return strings.Compare(a.ID, b.ID) })
	return found, err
}

func (c *Client) listPorts(ctx context.Context, what string, filter ports.ListOptsBuilder) (listed []ports.Port, err error) {
	err = c.call(ctx, "listing "+what, func(client *gophercloud.ServiceClient) error {
		pages, err := ports.List(client, filter).AllPages(ctx)
		if err == nil {
			listed, err = ports.ExtractPorts(pages)
		}
		return err
	})
	if errors.Is(err, messages.ErrNotFound) { // a list is at worst empty, so this is a fault that may pass
		return nil, errors.New(err.Error())
	}
	return listed, err
}

// CreatePort makes a port. The caller looks for it by name first.
func (c *Client) CreatePort(ctx context.Context, port messages.Port) (messages.Port, error) {
	return c.create(ctx, port, nil)
}

func (c *Client) create(ctx context.Context, port messages.Port, security *bool) (created messages.Port, err error) {
	options := ports.CreateOpts{
		Name: port.Name, NetworkID: port.NetworkID, ProjectID: port.ProjectID,
		DeviceID: port.DeviceID, DeviceOwner: port.DeviceOwner, AdminStateUp: new(true),
	}
	if port.ProxiedByDefault {
		options.Description = proxiedMark
	}
	var addresses []map[string]string
	for _, fixed := range port.FixedIPs {
		request := map[string]string{}
		if fixed.SubnetID != "" {
			request["subnet_id"] = fixed.SubnetID
		}
		if fixed.Address.IsValid() {
			request["ip_address"] = fixed.Address.String()
		}
		if len(request) > 0 {
			addresses = append(addresses, request)
		}
	}
	if len(addresses) > 0 {
		options.FixedIPs = addresses
	}
	err = c.call(ctx, "creating port "+port.Name, func(client *gophercloud.ServiceClient) error {
		made, err := ports.Create(ctx, client, portsecurity.PortCreateOptsExt{CreateOptsBuilder: options, PortSecurityEnabled: security}).Extract()
		if err == nil {
			created = convert(*made)
		}
		return err
	})
	return created, err
}

// MarkProxied sets ProxiedByDefault on a user's port, and leaves the rest of it alone.
func (c *Client) MarkProxied(ctx context.Context, id string) error {
	return c.call(ctx, "tagging port "+id, func(client *gophercloud.ServiceClient) error {
		return attributestags.Add(ctx, client, "ports", id, proxiedMark).Err
	})
}

// SetPortDevice changes who a port belongs to.
func (c *Client) SetPortDevice(ctx context.Context, id, owner, deviceID string) error {
	return unlessGone(c.call(ctx, "updating port "+id, func(client *gophercloud.ServiceClient) error {
		return ports.Update(ctx, client, id, ports.UpdateOpts{DeviceOwner: &owner, DeviceID: &deviceID}).Err
	}))
}

func (c *Client) DeletePort(ctx context.Context, id string) error {
	return unlessGone(c.call(ctx, "deleting port "+id, func(client *gophercloud.ServiceClient) error {
		return ports.Delete(ctx, client, id).Err
	}))
}

// EnsureProbePort returns the address of a subnet's probe port, which it makes if there is none.
// Two daemons may each make one; the lowest id then wins, and the other is collected.
func (c *Client) EnsureProbePort(ctx context.Context, request messages.ProbePortRequest) (netip.Addr, error) {
	subnetID := request.SubnetID
	address, err, _ := c.probePorts.Do(subnetID, func() (any, error) {
		name := messages.ProbePortName(subnetID)
		candidates, err := c.PortsNamed(ctx, name)
		if err != nil {
			return netip.Addr{}, err
		}
		if address, ok := probeAddress(subnetID, candidates...); ok {
			return address, nil
		}
		subnet, err := c.subnet(ctx, subnetID)
		if err != nil {
			return netip.Addr{}, err
		}
		create := func(address netip.Addr) (messages.Port, error) {
			return c.create(ctx, messages.Port{
				Name: name, NetworkID: subnet.NetworkID, ProjectID: request.Project(subnet.ownerID), DeviceID: name, DeviceOwner: messages.ProbeOwner,
				FixedIPs: []messages.FixedIP{{SubnetID: subnetID, Address: address}},
			}, new(false))
		}
		port, err := create(request.Address)
		if request.Address.IsValid() && errors.Is(err, messages.ErrRefused) {
			port, err = create(netip.Addr{})
		}
		address, ok := probeAddress(subnetID, port)
		if err == nil && !ok {
			err = fmt.Errorf("port %s got no address: %w", name, messages.ErrRefused)
		}
		return address, err
	})
	return address.(netip.Addr), err
}

func probeAddress(subnetID string, candidates ...messages.Port) (netip.Addr, bool) {
	for _, port := range candidates {
		_, genuine := messages.ProbePortOf(port.Name, port.DeviceOwner)
		if fixed, ok := port.AddressIn(subnetID); genuine && ok {
			return fixed.Address, true
		}
	}
	return netip.Addr{}, false
}

func convert(port ports.Port) messages.Port {
	converted := messages.Port{
		ID: port.ID, Name: port.Name, NetworkID: port.NetworkID, ProjectID: port.ProjectID,
		DeviceID: port.DeviceID, DeviceOwner: port.DeviceOwner, CreatedAt: port.CreatedAt, MAC: port.MACAddress, GroupIDs: port.SecurityGroups,
		ProxiedByDefault: port.Description == proxiedMark || slices.Contains(port.Tags, proxiedMark),
	}
	for _, fixed := range port.FixedIPs {
		if address, err := netip.ParseAddr(fixed.IPAddress); err == nil {
			converted.FixedIPs = append(converted.FixedIPs, messages.FixedIP{SubnetID: fixed.SubnetID, Address: address})
		}
	}
	return converted
}
