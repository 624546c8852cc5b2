package actors

import (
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

// deleteUnusedProbePorts deletes ports among these that still no load balancer uses.
func (s *System) deleteUnusedProbePorts(ctx context.Context, w *worker, name string, ripe func(portID string) bool) error {
	if err := s.OVN.Refresh(); err != nil {
		return err
	}
	var ports []ovn.ProviderPort
	s.OVN.Read(func(view ovn.View) { ports = view.ProviderPorts(name) })
	for _, port := range ports {
		if _, probes := messages.ProbePortOf(port.Name, port.Owner); !probes || port.Used || !ripe(port.ID) {
			continue
		}
		if err := s.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
		w.did("deleted the unused probe port %s", port.ID)
	}
	return nil
}
