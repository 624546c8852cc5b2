package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// maintenanceEvery spaces the rounds in units of the sweep interval: ten minutes by default.
const maintenanceEvery = 20

// maintenance brings ports made by older providers up to date. It finds them in the cache, so a
// cloud with none costs no call. The incumbent's third task, bracketing IPv6 mappings, is part
// of following and rendering rows.
type maintenance struct {
	*System
	worker *worker
	next   time.Time
	// ownersWorked is whether VIP ports could have an owner at the last round.
	ownersWorked bool
	// foreign holds ports that turned out not to be ours to change.
	foreign map[string]bool
}

func newMaintenance(s *System) *maintenance {
	m := &maintenance{System: s, foreign: map[string]bool{}}
	m.worker = newWorker(s.supervisor, "maintenance", "maintenance", m.pass)
	return m
}

func (m *maintenance) pass(ctx context.Context) error {
	if !m.role().keeper { // gaining the lock is a poke
		return nil
	}
	defer func() { m.worker.pokeAt(m.next) }()
	var ownersWork bool
	m.OVN.Read(func(view ovn.View) { ownersWork = view.OwnedVIPPortsWork() })
	if time.Now().Before(m.next) && ownersWork == m.ownersWorked {
		return nil
	}
	m.next, m.ownersWorked = time.Now().Add(maintenanceEvery*m.config.SweepInterval), ownersWork
	m.worker.enter("updating ports")
	var ports []ovn.ProviderPort
	m.OVN.Read(func(view ovn.View) { ports = view.ProviderPorts() })
	err := errors.Join(m.reownProbePorts(ctx, ports), m.claimVIPPorts(ctx, ports, ownersWork))
	if err != nil {
		m.next = time.Now().Add(m.config.SweepInterval)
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
		if err := m.Neutron.SetPortDevice(ctx, port.ID, messages.ProbeOwner, port.Name); err != nil {
			return err
		}
		local := m.OVN.Refresh() == nil
		m.OVN.Read(func(view ovn.View) {
			local = local && slices.ContainsFunc(view.ProviderPorts(port.Name), func(now ovn.ProviderPort) bool {
				return now.ID == port.ID && now.Owner == messages.ProbeOwner && now.Local
			})
		})
		if !local {
			return m.Neutron.SetPortDevice(ctx, port.ID, messages.LegacyProbeOwner, "")
		}
		m.worker.did("gave the probe port %s its own owner", port.ID)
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
		port, err := m.Neutron.Port(ctx, cached.ID)
		if err != nil && !errors.Is(err, messages.ErrRefused) {
			return err
		}
		_, stored := m.read(id)
		ours := slices.ContainsFunc(stored.Intent.VIPs, func(vip messages.VIP) bool { return vip.PortID == port.ID })
		if err != nil {
			continue
		}
		if !ours || !port.MadeFor(id) {
			m.foreign[cached.ID] = true
			continue
		}
		if err := m.Neutron.SetPortDevice(ctx, port.ID, dueOwner(port.DeviceOwner, ownersWork), messages.VIPDeviceID(id)); err != nil {
			return err
		}
		m.worker.did("marked the VIP port %s as its load balancer's", port.ID)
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
