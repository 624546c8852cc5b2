package balancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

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
