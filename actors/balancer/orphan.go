package balancer

import (
	"context"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
)

// leakLifetime is the age by which a running daemon has long collected the port of a refused creation.
const leakLifetime = 24 * time.Hour

// planRemoval deals with what is left of a load balancer that Octavia does not know.
func (t *task) planRemoval(ctx context.Context, c *comparison, d *draft) (err error) {
	c.repair.draft, c.repair.plan, c.repair.vipPorts = d, lb.Diff(d.state, lb.Goal{}), len(d.intent.VIPs)
	if c.repair.strayPorts, err = t.env.Ports.ConfirmStrays(ctx, t.id, c.strayPorts); err != nil {
		return err
	}
	if len(d.state.Rows) == 0 {
		c.repair.loses = slices.ContainsFunc(c.repair.strayPorts, func(port messages.Port) bool { return t.mayHaveServed(port, c) })
		return nil
	}
	if t.relinquished() {
		c.repair.probedSubnets = d.intent.ProbedSubnets()
	}
	c.repair.loses = d.state.Unconfirmed()[t.id] != intent.Added
	return nil
}

func (t *task) relinquished() (is bool) {
	t.env.OVN.Read(func(view ovn.View) {
		is = view.Migration(t.id).Relinquished(func(id string) bool { _, exists := view.Port(id); return exists })
	})
	return is
}

// mayHaveServed tells the VIP port of a load balancer that both databases have lost from that of a refused creation.
func (t *task) mayHaveServed(port messages.Port, c *comparison) (may bool) {
	t.env.OVN.Read(func(view ovn.View) {
		cached, _ := view.Port(port.ID)
		may = cached.FloatingIP.IsValid()
	})
	return may || t.env.Journal.Generation(t.id) > 0 || c.octaviaEmpty && time.Since(port.CreatedAt) > leakLifetime
}
