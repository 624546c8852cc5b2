package housekeeping

import (
	"context"
	"errors"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/stored"
)

// maintenanceEvery spaces the rounds in units of the sweep interval: ten minutes by default.
const maintenanceEvery = 20

// Maintenance configures the actor that brings ports made by older providers up to date. It finds
// them in the cache, so a cloud with none costs no call. The incumbent's third task, bracketing
// IPv6 mappings, is part of following and rendering rows.
type Maintenance struct {
	SweepInterval time.Duration
	OVN           OVN
	Neutron       interface {
		Port(ctx context.Context, id string) (messages.Port, error)
		SetPortDevice(ctx context.Context, id, owner, deviceID string) error
	}
}

// VIPOwnersChanged says that it has become safe, or unsafe, for a VIP port to have an owner.
type VIPOwnersChanged struct{}

type maintenance struct {
	config   Maintenance
	self     *supervisor.Ref
	schedule schedule
	// ownersWorked is whether VIP ports could have an owner at the last round.
	ownersWorked bool
	// foreign holds ports that turned out not to be ours to change.
	foreign map[string]bool
}

// Produce is a supervisor.Producer.
func (c Maintenance) Produce(self *supervisor.Ref) supervisor.Actor {
	return &maintenance{config: c, self: self, schedule: schedule{self: self, ovn: c.OVN}, foreign: map[string]bool{}}
}

func (m *maintenance) Receive(message any) {
	switch message.(type) {
	case supervisor.Started, supervisor.Tick, messages.RoleChanged, VIPOwnersChanged:
		m.config.OVN.Read(func(view ovn.View) {
			if view.OwnedVIPPortsWork() != m.ownersWorked {
				m.schedule.next = time.Time{}
			}
		})
		m.schedule.runIfDue(maintenanceEvery*m.config.SweepInterval, "updating ports", m.updatePorts)
	}
}

func (m *maintenance) updatePorts(ctx context.Context) error {
	var ports []ovn.ProviderPort
	m.config.OVN.Read(func(view ovn.View) { ports, m.ownersWorked = view.ProviderPorts(), view.OwnedVIPPortsWork() })
	err := errors.Join(m.reownProbePorts(ctx, ports), m.claimVIPPorts(ctx, ports, m.ownersWorked))
	if err != nil {
		m.schedule.next = time.Now().Add(m.config.SweepInterval)
		m.self.SetTimer(m.schedule.next)
	}
	return err
}

// reownProbePorts moves probe ports away from the owner of Neutron's metadata port. Before
// release 24 that turns a localport into an ordinary one, so the first is watched and put back.
func (m *maintenance) reownProbePorts(ctx context.Context, ports []ovn.ProviderPort) error {
	for _, port := range ports {
		if _, probes := messages.ProbePortOf(port.Name, port.Owner); !probes || port.Owner != messages.LegacyProbeOwner {
			continue
		}
		if err := m.config.Neutron.SetPortDevice(ctx, port.ID, messages.ProbeOwner, port.Name); err != nil {
			return err
		}
		local := m.config.OVN.Refresh() == nil
		m.config.OVN.Read(func(view ovn.View) {
			local = local && slices.ContainsFunc(view.ProviderPorts(port.Name), func(now ovn.ProviderPort) bool {
				return now.ID == port.ID && now.Owner == messages.ProbeOwner && now.Local
			})
		})
		if !local {
			return m.config.Neutron.SetPortDevice(ctx, port.ID, messages.LegacyProbeOwner, "")
		}
		m.self.Did("gave the probe port %s its own owner", port.ID)
	}
	return nil
}

// claimVIPPorts sets the device id, which keeps Nova from attaching a VIP port. It sets the owner
// while that is safe, and removes it while it would cut off the clients on the VIP's network.
func (m *maintenance) claimVIPPorts(ctx context.Context, ports []ovn.ProviderPort, ownersWork bool) error {
	for _, cached := range ports {
		id, isVIP := messages.VIPPortOf(cached.Name)
		if !isVIP || !cached.Used || m.foreign[cached.ID] || cached.HasDevice && dueOwner(cached.Owner, ownersWork) == cached.Owner {
			continue
		}
		port, err := m.config.Neutron.Port(ctx, cached.ID)
		if err != nil && !errors.Is(err, messages.ErrRefused) {
			return err
		}
		var stored stored.Stored
		m.config.OVN.Read(func(view ovn.View) { stored = view.Stored(id) })
		ours := slices.ContainsFunc(stored.Intent.VIPs, func(vip messages.VIP) bool { return vip.PortID == port.ID })
		if err != nil {
			continue
		}
		if !ours || !port.MadeFor(id) {
			m.foreign[cached.ID] = true
			continue
		}
		if err := m.config.Neutron.SetPortDevice(ctx, port.ID, dueOwner(port.DeviceOwner, ownersWork), messages.VIPDeviceID(id)); err != nil {
			return err
		}
		m.self.Did("marked the VIP port %s as its load balancer's", port.ID)
	}
	return nil
}

// dueOwner leaves alone an owner that someone else has given a VIP port.
func dueOwner(owner string, ownersWork bool) string {
	switch {
	case owner == "" && ownersWork:
		return messages.VIPOwner
	case owner == messages.VIPOwner && !ownersWork:
		return ""
	}
	return owner
}
