package balancer

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
)

func (t *task) missingProbePorts(d *draft) (subnetIDs []string) {
	t.env.OVN.Read(func(view ovn.View) { subnetIDs = lb.MissingProbePorts(d.intent, observed.World{Facts: view}) })
	return subnetIDs
}

// ensureProbePorts returns the subnets in which one was refused.
func (t *task) ensureProbePorts(ctx context.Context, d *draft) (refused []string, err error) {
	d.sources = map[string]netip.Addr{}
	for _, id := range t.missingProbePorts(d) {
		t.enter(askingNeutron)
		var source netip.Addr
		if err = t.env.Rights.RequirePort(ctx, d.intent, id); err == nil {
			var request messages.ProbePortRequest
			t.env.OVN.Read(func(view ovn.View) { request = lb.ProbePortRequest(d.state, d.intent, id, view) })
			source, err = t.env.Neutron.EnsureProbePort(ctx, request)
		}
		switch {
		case errors.Is(err, messages.ErrRefused):
			t.trace.Failed(err)
			refused = append(refused, id)
		case err != nil:
			return nil, err
		default:
			d.sources[id] = source
		}
	}
	return refused, nil
}

// startProbing gets the probe ports, and takes back the monitors that cannot have theirs.
func (t *task) startProbing(ctx context.Context, d *draft, outcome intent.Outcome) error {
	refused, err := t.ensureProbePorts(ctx, d)
	if len(refused) > 0 {
		var failed []messages.Object
		d.intent, failed = intent.Withdraw(d.stored.Intent, d.intent, refused)
		outcome.Mark(messages.Failed, failed...)
	}
	return err
}

// releaseProbePorts deletes, ahead of the status, the probe ports that a change has left unused.
// A user may delete the network as soon as the status is in, and such a port would make that fail.
func (t *task) releaseProbePorts(ctx context.Context, subnetIDs []string) error {
	for _, id := range subnetIDs {
		t.enter(askingNeutron)
		if err := t.env.Ports.DeleteUnusedProbePorts(ctx, t.trace, id, ""); errors.Is(err, messages.ErrRefused) {
			t.trace.Failed(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *task) agentSubnets(intent intent.Intent) (subnetIDs []string) {
	if intent.Provider == messages.ProviderOVNLB {
		ours := intent // Only this copy goes to the heap, and so only for this provider.
		t.env.OVN.Read(func(view ovn.View) { subnetIDs = slices.Collect(maps.Keys(health.AgentProbes(ours, view))) })
	}
	return subnetIDs
}

// releaseProberPorts does the same for the ports of host agents. After a failure the placer deletes them.
func (t *task) releaseProberPorts(ctx context.Context, before []string, now intent.Intent) {
	kept := t.agentSubnets(now)
	left := slices.DeleteFunc(slices.Clone(before), func(id string) bool { return slices.Contains(kept, id) })
	if err := t.env.Ports.DeleteUnusedProberPorts(ctx, t.trace, left); err != nil {
		t.trace.Failed(err)
	}
}

func (t *task) deleteVIPPorts(ctx context.Context, vips int) error {
	t.enter(askingNeutron)
	return t.env.Ports.DeleteVIPPorts(ctx, t.id, vips)
}

// disconnectAmphorae comes before the rows of a load balancer that has moved are deleted. Its amphorae would otherwise
// serve again, with their old configuration, and their ports would keep the tenant from deleting its networks.
func (t *task) disconnectAmphorae(ctx context.Context) error {
	m := t.migration()
	if m.Phase != messages.Moved && m.Phase != messages.Rebuilding || !m.FromAmphora() {
		return nil
	}
	t.enter(askingNeutron)
	if err := t.env.Neutron.DeleteAmphoraPorts(ctx, m.Amphorae); err != nil {
		return err
	}
	m.Phase = ""
	return t.env.OVN.Divert(m)
}
