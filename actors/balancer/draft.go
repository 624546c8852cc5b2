package balancer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// maxReplans bounds the attempts made at once while others keep changing the rows.
const maxReplans = 8

var (
	errVIPSwitchMissing = fmt.Errorf("%w: the VIP's network has no switch in OVN", messages.ErrRefused)
	errAwaitingSwitch   = errors.New("the VIP's network has no switch in OVN: run neutron-ovn-db-sync-util in repair mode")
	errUnreadable       = fmt.Errorf("%w: a newer ovnlb has written the rows, in a form that this one cannot read", messages.ErrRefused)
)

// draft is one attempt to take a load balancer's rows to an intent. Requests, comparisons and
// changed facts all go through it.
type draft struct {
	state   stored.State
	stored  stored.Stored
	intent  intent.Intent
	sources map[string]netip.Addr
	goal    lb.Goal
	// rendered means that the goal is what the intent and the facts call for.
	rendered bool
	// facts is the revision of the cache's facts from before anything was derived from them.
	facts uint64
	// echoes means that the cache's next notice is of this draft's commit, and need not be rendered again.
	echoes bool
}

// newDraft starts from the rows as they are.
func (t *task) newDraft() (*draft, error) {
	if status := t.env.OVN.Status().Northbound; !status.Connected {
		return nil, fmt.Errorf("waiting for the Northbound database: %w: %s", ovsdb.ErrDisconnected, status.Problem)
	}
	d := &draft{}
	t.env.OVN.Read(func(view ovn.View) { d.state, d.stored, d.facts = view.State(t.id), view.Stored(t.id), view.Revision() })
	d.intent = d.stored.Intent
	return d, nil
}

func (t *task) stored() (stored stored.Stored) {
	t.env.OVN.Read(func(view ovn.View) { stored = view.Stored(t.id) })
	return stored
}

// replanning repeats an attempt whose guard failed.
func (t *task) replanning(attempt func() error) (err error) {
	for range maxReplans {
		if err = attempt(); !errors.Is(err, ovsdb.ErrStale) {
			break
		}
		t.env.Metrics.Conflicts.Inc()
	}
	return err
}

// learnSubnets asks Neutron for the subnets that the rows do not remember. Neutron also answers
// "not found" to a user who lacks the right to see a subnet, so that answer is never stored.
func (t *task) learnSubnets(ctx context.Context, d *draft) error {
	if d.stored.Unreadable {
		return errUnreadable
	}
	for _, id := range d.intent.UnknownSubnets() {
		t.enter(askingNeutron)
		switch subnet, err := t.env.Neutron.Subnet(ctx, id); {
		case err == nil:
			d.intent = d.intent.WithSubnet(id, subnet)
		case !errors.Is(err, messages.ErrNotFound):
			return err
		case t.hasVIPPortIn(d.intent, id):
			return fmt.Errorf("%w: Neutron does not show subnet %s, although OVN has the VIP's port in it: "+
				"the [neutron] user must be able to read every project", messages.ErrDenied, id)
		default:
			t.trace.Failed(fmt.Errorf("keeping every attachment until Neutron shows the subnet: %w", err))
		}
	}
	t.locate(d)
	if err := t.forbid(ctx, d); err != nil {
		return err
	}
	return t.learnRoutes(ctx, d)
}

// learnRoutes asks about the subnets that are new to the proxies. The route watcher notices later changes.
func (t *task) learnRoutes(ctx context.Context, d *draft) error {
	subnetIDs := proxies.NewSubnets(d.stored.Intent, d.intent)
	if len(subnetIDs) == 0 {
		return nil
	}
	t.enter(askingNeutron)
	routes, err := t.env.Neutron.HostRoutes(ctx, subnetIDs)
	if err != nil {
		return err
	}
	for id, own := range d.intent.Routes {
		if _, asked := routes[id]; !asked {
			routes[id] = own
		}
	}
	d.intent.Routes = routes
	return nil
}

// learnPath is for Octavia's copy of a load balancer whose rows are lost. Octavia does not know whether it is
// older than the default of proxying everything, but its VIP's port does. The copy also only names its zone.
func (t *task) learnPath(ctx context.Context, decoded stored.Stored, copy messages.LoadBalancer, provider messages.Provider) (messages.LoadBalancer, error) {
	if provider != messages.ProviderOVNLB || decoded.Origin == stored.Stamped || len(copy.VIPs) == 0 || copy.VIPs[0].PortID == "" {
		return copy, nil
	}
	t.enter(askingNeutron)
	port, err := t.env.Neutron.Port(ctx, copy.VIPs[0].PortID)
	if port.ProxiedByDefault {
		copy = copy.ProxiedByDefault()
	}
	if errors.Is(err, messages.ErrNotFound) {
		err = nil
	}
	if err == nil && copy.ZoneName != "" {
		copy.Zones, err = t.env.API.Zones(ctx, copy.ZoneName)
	}
	return copy, err
}

// forbid marks the objects that the draft adds beyond the project's rights. The auditor looks after the rest.
func (t *task) forbid(ctx context.Context, d *draft) error {
	var checked intent.Intent
	if d.stored.Origin == stored.Stamped {
		checked = d.stored.Intent
	}
	rights, _, err := t.env.Rights.Review(ctx, checked, d.intent)
	if err == nil {
		t.env.OVN.Read(func(view ovn.View) { d.intent = permissions.Forbid(d.intent, rights, view) })
	}
	if len(d.intent.Forbidden)+len(d.stored.Intent.Forbidden) > 0 { // The proxies' fronts depend on what is forbidden.
		t.locate(d)
	}
	return err
}

// locate finds the members that are outside the subnet named for them, since probe ports go where they are.
func (t *task) locate(d *draft) {
	t.env.OVN.Read(func(view ovn.View) { d.intent = lb.Locate(d.intent, view) })
}

func (t *task) hasVIPPortIn(intent intent.Intent, subnetID string) (has bool) {
	_ = t.env.OVN.Refresh() // the port may be new, and without a connection nothing is written anyway
	t.env.OVN.Read(func(view ovn.View) {
		has = slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
			_, exists := view.Port(vip.PortID)
			return exists && vip.SubnetID == subnetID
		})
	})
	return has
}

// inherit keeps the attachments of foreign rows that the intent does not explain.
func (t *task) inherit(d *draft) {
	if d.stored.Origin == stored.Foreign {
		t.env.OVN.Read(func(view ovn.View) { d.intent.Inherited = lb.Inheritance(d.state, d.intent, view) })
	}
}

// initNew prepares a load balancer that has no rows. Only a fresh read proves that it has no switch.
// A create then fails. For any other, Northbound has been emptied if Neutron still has the network.
func (t *task) initNew(d *draft, creating bool) error {
	if d.stored.Origin != stored.Absent {
		return nil
	}
	d.intent.Created = time.Now().Unix()
	missing := func() (is bool) {
		t.env.OVN.Read(func(view ovn.View) { is = lb.VIPSwitchMissing(d.intent, view) })
		return is
	}
	if !missing() {
		return nil
	}
	if err := t.env.OVN.Refresh(); err != nil || !missing() {
		return err
	}
	if subnet, shown := d.intent.Subnets[d.intent.VIPs[0].SubnetID]; shown && !creating {
		t.awaited = subnet.NetworkID
		return errAwaitingSwitch
	}
	return errVIPSwitchMissing
}

func (t *task) world(view ovn.View, judge bool) observed.World {
	return observed.World{Facts: view, Judge: judge}
}

func (t *task) render(d *draft, judge bool) {
	t.env.OVN.Read(func(view ovn.View) {
		world := t.world(view, judge)
		world.Sources = d.sources
		d.goal, d.rendered = lb.Render(d.state, d.stored, d.intent, world), true
	})
}

// commit writes the plan, or with an empty one makes sure that the cache was not behind. Status
// changes are noted first, since afterwards the rows no longer show them.
func (t *task) commit(d *draft, plan lb.Plan) error {
	earlier := t.unreported
	if changed := health.Changed(d.stored.Tree(), d.goal.Tree); len(changed) > 0 {
		t.flag()
		t.unreported = append(t.unreported, changed...)
	}
	t.enter("committing")
	err := t.env.OVN.Commit(plan)
	if errors.Is(err, ovsdb.ErrStale) {
		t.unreported = earlier
	} else if err == nil {
		t.committed, d.echoes = d, !plan.Empty() && len(d.sources) == 0 && d.rendered
		t.remember(d)
	}
	return err
}

// remember lets this daemon recognise older rows, should Northbound be restored from a backup.
func (t *task) remember(d *draft) {
	switch before, after := d.state.Generation(), d.goal.Generation(); {
	case len(d.goal.Rows) == 0 && len(d.state.Rows) > 0:
		t.env.Journal.Remember(t.id, -max(before+1, time.Now().UnixMilli()))
	case d.goal.Unconfirmed()[t.id] == intent.Added: // A remembered load balancer counts as one that has served.
	case after > before || d.stored.Doubted && after > t.env.Journal.Generation(t.id):
		t.env.Journal.Remember(t.id, after)
	}
}

// rows describes a draft's state to the protocol.
func (d *draft) rows() protocol.Rows {
	return protocol.Rows{Exist: len(d.state.Rows) > 0, Generation: d.state.Generation(), Takeovers: d.state.Takeovers()}
}

// committedRows describes what the task's last commit left. A row that it removed may have held the
// count of takeovers, and a late look at that row must not pass for a new takeover.
func (t *task) committedRows() protocol.Rows {
	d := t.committed
	if d == nil {
		return protocol.Rows{}
	}
	return protocol.Rows{
		Exist: len(d.goal.Rows) > 0, Generation: d.goal.Generation(), Takeovers: max(d.state.Takeovers(), d.goal.Takeovers()),
	}
}

// flag makes sure that a restarted daemon compares this load balancer with Octavia.
func (t *task) flag() {
	if t.flagged {
		return
	}
	err := t.env.Journal.Flag(t.id)
	t.flagged = err == nil
	if err != nil { // a full disk must not keep traffic from following health, and the sweeper is the fallback
		t.trace.Failed(err)
	}
}

// takeUnreported hands over the objects whose new status must be sent.
func (t *task) takeUnreported() []messages.Object {
	objects := t.unreported
	t.unreported = nil
	return objects
}
