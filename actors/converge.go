package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/ovsdb"
)

// maxReplans bounds the attempts made at once while others keep changing the rows.
const maxReplans = 8

var errVIPSwitchMissing = fmt.Errorf("%w: the VIP's network has no switch in OVN", messages.ErrRefused)

// draft is one attempt to take a load balancer's rows to an intent. Requests, recoveries and
// wake-ups all go through it.
type draft struct {
	state   lb.State
	stored  lb.Stored
	intent  lb.Intent
	sources map[string]netip.Addr
	goal    lb.Goal
	// facts is the revision of the cache's facts from before anything was derived from them.
	facts uint64
}

// newDraft starts from the rows as they are.
func (b *balancer) newDraft() (*draft, error) {
	if status := b.OVN.Status().Northbound; !status.Connected {
		return nil, fmt.Errorf("waiting for the Northbound database: %s", status.Problem)
	}
	d := &draft{}
	b.OVN.Read(func(view ovn.View) { d.state, d.stored, d.facts = view.State(b.id), view.Stored(b.id), view.Revision() })
	d.intent = d.stored.Intent
	return d, nil
}

// replanning repeats an attempt whose guard failed.
func (b *balancer) replanning(attempt func() error) (err error) {
	for range maxReplans {
		if err = attempt(); !errors.Is(err, ovsdb.ErrStale) {
			break
		}
		b.metrics.conflicts.Inc()
	}
	return err
}

// learnSubnets asks Neutron for the subnets that the rows do not remember. Neutron also answers
// "not found" to a user who lacks the right to see a subnet, so that answer is never stored.
func (b *balancer) learnSubnets(ctx context.Context, d *draft) error {
	if errors.Is(d.stored.Problem, lb.ErrNewerRecord) {
		return d.stored.Problem
	}
	for _, id := range d.intent.UnknownSubnets() {
		b.worker.enter("asking Neutron")
		switch subnet, err := b.Neutron.Subnet(ctx, id); {
		case err == nil:
			d.intent = d.intent.WithSubnet(id, subnet)
		case !errors.Is(err, messages.ErrNotFound):
			return err
		case b.hasVIPPortIn(d.intent, id):
			return fmt.Errorf("%w: Neutron does not show subnet %s, although OVN has the VIP's port in it: "+
				"the [neutron] user must be able to read every project", messages.ErrDenied, id)
		default:
			b.worker.failed(fmt.Errorf("keeping every attachment until Neutron shows the subnet: %w", err))
		}
	}
	return nil
}

func (b *balancer) hasVIPPortIn(intent lb.Intent, subnetID string) (has bool) {
	b.OVN.Read(func(view ovn.View) {
		has = slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
			_, exists := view.Port(vip.PortID)
			return exists && vip.SubnetID == subnetID
		})
	})
	return has
}

// inherit keeps the attachments of foreign rows that the intent does not explain.
func (b *balancer) inherit(d *draft) {
	if d.stored.Origin == lb.Foreign {
		b.OVN.Read(func(view ovn.View) { d.intent.Inherited = lb.Inheritance(d.state, d.intent, view) })
	}
}

// found prepares a load balancer that has no rows. Only a fresh read proves that it has no switch.
func (b *balancer) found(d *draft) error {
	if d.stored.Origin != lb.Absent {
		return nil
	}
	d.intent.Created = time.Now().Unix()
	homeless := func() (is bool) {
		b.OVN.Read(func(view ovn.View) { is = lb.VIPSwitchMissing(d.intent, view) })
		return is
	}
	if !homeless() {
		return nil
	}
	if err := b.OVN.Refresh(); err != nil || !homeless() {
		return err
	}
	return errVIPSwitchMissing
}

func (b *balancer) unprobed(d *draft) (subnetIDs []string) {
	b.OVN.Read(func(view ovn.View) { subnetIDs = lb.MissingProbePorts(d.intent, lb.World{Facts: view}) })
	return subnetIDs
}

// ensureProbePorts returns the subnets in which Neutron refused one.
func (b *balancer) ensureProbePorts(ctx context.Context, d *draft) (refused []string, err error) {
	d.sources = map[string]netip.Addr{}
	for _, id := range b.unprobed(d) {
		b.worker.enter("asking Neutron")
		var projectID string
		b.OVN.Read(func(view ovn.View) { projectID = lb.ProbeProject(d.intent, id, view) })
		switch source, err := b.Neutron.EnsureProbePort(ctx, id, d.intent.Subnets[id].NetworkID, projectID); {
		case errors.Is(err, messages.ErrRefused):
			b.worker.failed(err)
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
func (b *balancer) startProbing(ctx context.Context, d *draft, outcome lb.Outcome) error {
	refused, err := b.ensureProbePorts(ctx, d)
	if len(refused) > 0 {
		var failed []messages.Object
		d.intent, failed = lb.Withdraw(d.stored.Intent, d.intent, refused)
		outcome.Mark(messages.Failed, failed...)
	}
	return err
}

func (s *System) world(view ovn.View, judge bool) lb.World {
	return lb.World{Facts: view, Features: s.config.Features, Judge: judge}
}

func (b *balancer) render(d *draft, judge bool) {
	b.OVN.Read(func(view ovn.View) {
		world := b.world(view, judge)
		world.Sources = d.sources
		d.goal = lb.Render(d.state, d.stored, d.intent, world)
	})
}

// commit writes the plan, or with an empty one makes sure that the cache was not behind. Status
// changes are noted first, since afterwards the rows no longer show them.
func (b *balancer) commit(d *draft, plan lb.Plan) error {
	if changed := lb.Changed(d.stored.Tree(), d.goal.Tree); len(changed) > 0 {
		b.flag()
		if b.unreported == nil {
			b.unreported = map[messages.Object]bool{}
		}
		for _, object := range changed {
			b.unreported[object] = true
		}
	}
	b.worker.enter("committing")
	if err := b.OVN.Commit(plan); err != nil {
		return err
	}
	b.rows = len(d.goal.Rows)
	return nil
}

// flag makes sure that a restarted daemon compares this load balancer with Octavia.
func (b *balancer) flag() {
	var flagged bool
	if b.locked(func() { flagged = b.flagged }); flagged {
		return
	}
	// A full disk must not keep traffic from following health. The sweeper is the fallback.
	if err := b.Journal.Flag(b.id); err != nil {
		b.worker.failed(err)
		return
	}
	b.locked(func() { b.flagged = true })
}

// takeUnreported hands over the objects whose new status must be sent.
func (b *balancer) takeUnreported() []messages.Object {
	objects := slices.Collect(maps.Keys(b.unreported))
	b.unreported = nil
	return objects
}

// deleteVIPPorts goes by name, so that it needs no rows and spares users' ports. Octavia 19 does not
// mention additional VIPs in a deletion, so it also counts the ports that OVN has.
func (b *balancer) deleteVIPPorts(ctx context.Context, count int) error {
	b.worker.enter("asking Neutron")
	b.OVN.Read(func(view ovn.View) {
		for position, name := range messages.VIPPortNames(b.id, 1+messages.MaxAdditionalVIPs) {
			if len(view.ProviderPorts(name)) > 0 {
				count = max(count, position+1)
			}
		}
	})
	ports, err := b.Neutron.PortsNamed(ctx, messages.VIPPortNames(b.id, max(count, 1))...)
	for _, port := range ports {
		if err == nil && port.MadeFor(b.id) {
			err = b.Neutron.DeletePort(ctx, port.ID)
		}
	}
	return err
}
