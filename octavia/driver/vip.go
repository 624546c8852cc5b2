package driver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// cleanupTimeout bounds the removal of a failed call's ports. The sweeper collects what is left.
const cleanupTimeout = 10 * time.Second

// createVIPPorts is create_vip_port: it finds or makes the port of each VIP.
func (d Driver) createVIPPorts(ctx context.Context, args arguments) (any, error) {
	var id, projectID string
	var main struct {
		Address   string `json:"vip_address"`
		PortID    string `json:"vip_port_id"`
		SubnetID  string `json:"vip_subnet_id"`
		NetworkID string `json:"vip_network_id"`
	}
	var secured struct {
		Groups []string `json:"vip_sg_ids"`
	}
	var given map[string]any
	var additional []models.VIP
	err := cmp.Or(args.read(&id, &projectID, &main), args.read(nil, nil, &given), args.read(nil, nil, &secured))
	if err == nil && len(args) > 3 {
		err = args.read(nil, nil, nil, &additional)
	}
	vips := append([]models.VIP{models.VIP(main)}, additional...)
	err = cmp.Or(err, models.CheckID("load balancer id", id), models.AtMost("additional_vips", len(additional), messages.MaxAdditionalVIPs), d.admitSecurityGroups(secured.Groups, nil))
	for i := range vips {
		vips[i].NetworkID = cmp.Or(vips[i].NetworkID, main.NetworkID)
		err = cmp.Or(err, checkVIP(vips[i]))
	}
	if err != nil {
		return nil, err
	}
	for _, vip := range vips {
		if err := d.admitVIPAddress(ctx, projectID, vip); err != nil {
			return nil, err
		}
	}
	if err := d.allocate(ctx, id, projectID, vips); err != nil {
		return nil, err
	}
	result := map[string]any{}
	maps.Copy(result, given)
	maps.Copy(result, map[string]any{
		"vip_address": vips[0].Address, "vip_port_id": vips[0].PortID,
		"vip_subnet_id": vips[0].SubnetID, "vip_network_id": vips[0].NetworkID,
	})
	return []any{result, vips[1:]}, nil
}

func checkVIP(m models.VIP) error {
	if _, err := messages.ParseAddress(m.Address); m.Address != "" && err != nil {
		return messages.Invalid("VIP address: %v", err)
	}
	if m.PortID != "" {
		return models.CheckID("VIP port id", m.PortID)
	}
	return cmp.Or(models.CheckID("VIP network id", m.NetworkID), models.CheckOptionalID("VIP subnet id", m.SubnetID))
}

// allocate fills in each VIP from its port. If one fails, the ports made so far are removed.
func (d Driver) allocate(ctx context.Context, id, projectID string, vips []models.VIP) error {
	existing, err := d.Neutron.PortsNamed(ctx, messages.VIPPortNames(id, len(vips))...)
	if err != nil {
		return err
	}
	template := messages.Port{ProjectID: projectID, DeviceID: messages.VIPDeviceID(id), ProxiedByDefault: d.provider == messages.ProviderOVNLB}
	if d.Cache.OwnedVIPPortsWork(ctx) {
		template.DeviceOwner = messages.VIPOwner
	}
	for i := range vips {
		template.Name = messages.VIPPortName(id, i)
		if err := d.allocateOne(ctx, id, template, existing, &vips[i]); err != nil {
			d.removeVIPPorts(ctx, id, i+1, existing)
			return err
		}
	}
	return nil
}

func (d Driver) allocateOne(ctx context.Context, id string, port messages.Port, existing []messages.Port, vip *models.VIP) (err error) {
	wanted, _ := netip.ParseAddr(vip.Address)
	earlier := slices.IndexFunc(existing, func(p messages.Port) bool {
		return p.Name == port.Name && p.NetworkID == vip.NetworkID && p.MadeFor(id)
	})
	switch {
	case vip.PortID != "":
		template := port
		if port, err = d.Neutron.Port(ctx, vip.PortID); err == nil {
			err = d.admitVIPPort(ctx, template.ProjectID, port)
		}
		if err == nil && template.ProxiedByDefault && !port.ProxiedByDefault {
			err = d.Neutron.MarkProxied(ctx, port.ID)
		}
	case earlier >= 0:
		port = existing[earlier]
	default:
		port.NetworkID, port.FixedIPs = vip.NetworkID, []messages.FixedIP{{SubnetID: vip.SubnetID, Address: wanted}}
		port, err = d.Neutron.CreatePort(ctx, port)
	}
	if err != nil {
		return err
	}
	fixed, ok := port.AddressIn(vip.SubnetID)
	// Octavia keeps the subnet and the address that were asked for, so an equal address in another subnet proves nothing.
	asked := func(f messages.FixedIP) bool {
		return f.Address == wanted && f.SubnetID == cmp.Or(vip.SubnetID, f.SubnetID)
	}
	if i := slices.IndexFunc(port.FixedIPs, asked); i >= 0 {
		fixed, ok = port.FixedIPs[i], true
	}
	if !ok {
		return messages.Invalid("port %s has no address in the VIP's subnet", port.ID)
	}
	*vip = models.VIP{Address: fixed.Address.String(), PortID: port.ID, SubnetID: fixed.SubnetID, NetworkID: port.NetworkID}
	return nil
}

// abandonVIPPorts frees the addresses of a refused create at once, so that it can be tried again.
func (d Driver) abandonVIPPorts(ctx context.Context, args arguments) {
	var model struct {
		ID             string     `json:"loadbalancer_id"`
		AdditionalVIPs []struct{} `json:"additional_vips"`
	}
	if args.read(&model) != nil || !messages.ValidID(model.ID) {
		return
	}
	// The call could be a stray one about a load balancer that lives.
	if _, err := d.DriverAgent.LoadBalancer(ctx, model.ID); errors.Is(err, messages.ErrNotFound) {
		d.removeVIPPorts(ctx, model.ID, 1+min(len(model.AdditionalVIPs), messages.MaxAdditionalVIPs), nil)
	}
}

// removeVIPPorts goes by name, since Neutron may have made a port whose reply was lost.
func (d Driver) removeVIPPorts(ctx context.Context, id string, count int, keep []messages.Port) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	ports, err := d.Neutron.PortsNamed(ctx, messages.VIPPortNames(id, count)...)
	for _, port := range ports {
		if port.MadeFor(id) && !slices.ContainsFunc(keep, func(kept messages.Port) bool { return kept.ID == port.ID }) {
			err = errors.Join(err, d.Neutron.DeletePort(ctx, port.ID))
		}
	}
	if err != nil {
		d.Log.Warn().Err(err).Str("load_balancer", id).Msg("left a refused call's VIP ports to the sweeper")
	}
}
