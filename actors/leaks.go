package actors

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

// strayVIPPorts finds VIP ports that no row uses and whose load balancer has no rows, by that load
// balancer. Octavia makes the port before it validates a create, and never says that it refused.
// A port without a load balancer's device id may be a user's, so it counts only if unmarked is set.
func strayVIPPorts(view ovn.View, unmarked bool) map[string][]string {
	strays := map[string][]string{}
	for _, port := range view.ProviderPorts() {
		id, named := messages.VIPPortOf(port.Name)
		if named && (port.Marked || unmarked && !port.HasDevice) && !port.Used && view.Stored(id).Origin == lb.Absent {
			strays[id] = append(strays[id], port.ID)
		}
	}
	return strays
}

// leakedVIPPorts returns those ports that Neutron confirms to be a provider's, and old enough.
func (s *System) leakedVIPPorts(ctx context.Context, loadBalancerID string, portIDs []string) (leaked []messages.Port, err error) {
	for _, id := range portIDs {
		port, err := s.Neutron.Port(ctx, id)
		if err != nil && !errors.Is(err, messages.ErrNotFound) {
			return nil, err
		}
		if err == nil && port.MadeFor(loadBalancerID) && time.Since(port.CreatedAt) >= s.config.PendingGrace {
			leaked = append(leaked, port)
		}
	}
	return leaked, nil
}

// deleteUnusedProbePorts deletes a subnet's probe ports that no load balancer uses, or only the one with this id.
func (s *System) deleteUnusedProbePorts(ctx context.Context, w *worker, subnetID, portID string) error {
	unused := func() (ids []string) {
		s.OVN.Read(func(view ovn.View) {
			for _, port := range view.ProviderPorts(messages.ProbePortName(subnetID)) {
				if _, probes := messages.ProbePortOf(port.Name, port.Owner); probes && !port.Used && port.ID == cmp.Or(portID, port.ID) {
					ids = append(ids, port.ID)
				}
			}
		})
		return ids
	}
	if len(unused()) == 0 {
		return nil
	}
	defer s.subnets.exclude(subnetID)()
	if err := s.OVN.Refresh(); err != nil {
		return err
	}
	for _, id := range unused() {
		if err := s.Neutron.DeletePort(ctx, id); err != nil {
			return err
		}
		w.did("deleted the unused probe port %s", id)
	}
	return s.OVN.Refresh() // so that the next user of the subnet sees that the port is gone
}

// releaseProbePorts deletes, ahead of the status, the probe ports that a change has left unused.
// A user may delete the network as soon as the status is in, and such a port would make that fail.
func (b *balancer) releaseProbePorts(ctx context.Context, subnetIDs []string) error {
	for _, id := range subnetIDs {
		if err := b.deleteUnusedProbePorts(ctx, b.worker, id, ""); errors.Is(err, messages.ErrRefused) {
			b.worker.failed(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
