package ovn

import (
	"context"
	"slices"
	"strings"

	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// A client in a stateless security group bypasses connection tracking, so its replies come from the member's address
// and not the VIP's. From 25.09 OVN has an option for such a switch. It also lets packets through that connection
// tracking finds invalid, so it is set only where some port is stateless anyway.
const (
	optionStateless = "enable-stateless-acl-with-lb"
	actionStateless = "allow-stateless"
	// statelessTicks is how often the ports are searched, as long as any group is stateless.
	statelessTicks = 10
)

func (d *Databases) serveStatelessClients(ctx context.Context) {
	count, done := 0, map[string]bool{}
	for range ticks(ctx) {
		if !d.Status().HoldsNorthLock() { // The database may have been restored meanwhile.
			clear(done)
			continue
		}
		if count++; count%statelessTicks != 0 {
			continue
		}
		var due []string
		d.Read(func(view View) { due = view.north.statelessSwitches() })
		for _, uuid := range due {
			if !done[uuid] {
				option := ovsdb.Mutation{"other_config", "insert", ovsdb.Map{optionStateless: "true"}}
				_, err := d.nb.Transact(ovsdb.Mutate(tableSwitch, ovsdb.Is(uuid), option))
				done[uuid] = err == nil
			}
		}
	}
}

// statelessSwitches lists those that carry a load balancer of ours, and have a port in a stateless group.
func (n *northbound) statelessSwitches() (uuids []string) {
	groups := map[string]bool{}
	for uuid := range n.stateless {
		if _, name, found := strings.Cut(n.acls[uuid].Match, "@pg_"); found {
			name, _, _ = strings.Cut(name, " ")
			groups[strings.ReplaceAll(name, "_", "-")] = true
		}
	}
	if len(groups) == 0 {
		return nil
	}
	switches := map[string]bool{}
	for _, p := range n.ports {
		for id := range strings.FieldsSeq(p.securityGroups) {
			if groups[id] {
				switches[p.switchName] = true
			}
		}
	}
	for _, b := range n.balancers {
		for _, row := range b.rowIDs {
			for _, holder := range n.holders[row] {
				if b.stored.Origin == stored.Stamped && !holder.router && switches[holder.name] {
					uuids = append(uuids, holder.uuid)
				}
			}
		}
	}
	slices.Sort(uuids)
	return slices.Compact(uuids)
}
