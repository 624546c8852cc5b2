package lb

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// While a load balancer comes from an amphora, its open IPv4 connections must keep reaching that. The router is made
// to answer for the VIP and to pass packets on. Only then do the rows balance, and only on the switches, where
// connection tracking can tell an open connection from a new one. The router could not.

// handOver attaches a main row and its auxiliary rows as far as the migration's phase allows.
func (r *renderer) handOver(main stored.Row, auxiliary []stored.Row) (stored.Row, []stored.Row) {
	m, whole := r.migration, main
	if !m.FromAmphora() || m.Phase == messages.Finishing {
		return main, auxiliary
	}
	passedOn := onlyIPv4(m.VIPs)
	if main.Protocol == messages.UDP && r.mutesAmphorae() {
		passedOn = nil
	}
	if m.Phase.ProxiesServe() {
		for i, row := range auxiliary {
			if row.Purpose() == stored.PurposeRouter {
				auxiliary[i] = r.copyWithout(stored.PurposeRouter, row, passedOn)
				auxiliary[i].Role, auxiliary[i].Routers = row.Role, row.Routers
			}
		}
	} else { // OVN probes the proxies even for rows that are attached to nothing.
		auxiliary = slices.DeleteFunc(auxiliary, func(row stored.Row) bool { return len(row.Switches)+len(row.Routers) > 0 })
	}
	var outside stored.Row
	switch main.Routers = nil; {
	case m.Phase.ProxiesServe():
		outside = r.copyWithout(stored.PurposeOutside, main, passedOn)
	case m.Phase == messages.Returning && main.Protocol == messages.UDP:
		// A busy flow leaves a proxy only through a flush row, and that needs its key to stay attached.
		main.VIPs, main.Checks = r.toAmphora(main.VIPs), nil
		// With this option the rows' removal would flush the amphora's flows, and its replies would then be stray.
		main.Options = maps.Clone(main.Options)
		delete(main.Options, optionFlush)
		outside = r.copyWithout(stored.PurposeOutside, main, passedOn)
	default:
		main.Switches, outside = nil, r.learningRow(main)
	}
	if outside.Routers = whole.Routers; len(outside.VIPs) > 0 {
		auxiliary = append(auxiliary, outside)
	}
	if anchor := r.anchorRow(whole); m.Phase.Diverted() && len(anchor.VIPs) > 0 {
		auxiliary = append(auxiliary, anchor)
	}
	return main, auxiliary
}

// learningRow leads a floating IP that was distributed to the amphora. Its NAT is stateless just now, so this is what has the
// gateway remember each connection, and not give it to a proxy later. A UDP flow is remembered until its flush.
func (r *renderer) learningRow(main stored.Row) stored.Row {
	row := r.newAuxiliary(stored.PurposeOutside, main.Protocol)
	// The row also sends the amphora's packets to the gateway, which cannot translate them while the floating IP is distributed.
	if !r.migration.Learning() || r.world.HasDistributedVIP(r.migration) {
		return row
	}
	row.VIPs = r.toAmphora(main.VIPs)
	maps.DeleteFunc(row.VIPs, func(key, backend string) bool { return key == backend })
	return row
}

// toAmphora gives each key, as its one backend, the address at which the amphora listens for it.
func (r *renderer) toAmphora(vips map[string]string) map[string]string {
	led := map[string]string{}
	for key := range vips {
		vip, _ := r.behindFloatingIP(key)
		led[key] = cmp.Or(vip, key)
	}
	return led
}

// anchorRow lists the proxies under a port that no listener uses, as a drain row does. That makes the router answer for
// the VIPs, and the switches track connections. On the way back it also keeps the connections that the proxies have.
func (r *renderer) anchorRow(main stored.Row) stored.Row {
	row, port := r.newAuxiliary(stored.PurposeAnchor, main.Protocol), r.unusedPort(r.unusedPort(65535)-1)
	row.Switches, row.Routers = main.Switches, main.Routers
	backends := map[netip.Addr][]string{}
	for key, listed := range main.VIPs {
		if front, _ := netip.ParseAddrPort(key); slices.Contains(r.migration.VIPs, front.Addr()) || r.migration.Phase == messages.Returning {
			backends[front.Addr()] = append(backends[front.Addr()], strings.Split(listed, ",")...)
		}
	}
	for _, address := range r.frontendIPs {
		if key := netip.AddrPortFrom(address, port).String(); len(backends[address]) > 0 {
			row.VIPs[key], row.Checks = strings.Join(sets.Sorted(backends[address]), ","), append(row.Checks, stored.Check{VIP: key})
		}
	}
	return row
}

// amphoraFilters keep the amphorae from claiming the VIPs, and from serving what the tenant has since closed.
func (r *renderer) amphoraFilters() (due []stored.Filter) {
	m := r.migration
	if !m.Phase.Diverted() || len(m.Amphorae) == 0 {
		return nil
	}
	add := func(direction, action string, priority int, match string) {
		due = append(due, stored.Filter{Switch: observed.SwitchName(m.NetworkID), Direction: direction, Action: action, Priority: priority, Match: match})
	}
	for _, vip := range m.VIPs {
		if vip.Is6() { // No ACL can stop neighbour discovery, so the amphorae's ports lose the address instead.
			continue
		}
		// The rule names who may claim the address, since a failover makes amphorae that the record does not know yet.
		if claim, ours := r.claims(vip); ours != "" {
			add("from-lport", "allow", filterPriority-1, claim+" && "+ours)
			add("from-lport", "drop", filterPriority-2, claim)
		}
		if m.Phase.ProxiesServe() {
			add("to-lport", "drop", filterPriority, fmt.Sprintf("outport == %s && ip4.dst == %s && (%s)", amphoraPorts(m), vip, r.closedPorts()))
		}
	}
	return due
}

func onlyIPv4(addresses []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addresses), netip.Addr.Is6)
}

func amphoraPorts(m messages.Migration) string {
	var ports []string
	for _, amphora := range m.Amphorae {
		ports = append(ports, strconv.Quote(amphora.PortID))
	}
	return "{" + strings.Join(ports, ", ") + "}"
}

// claims returns a match for the ARP packets that claim a VIP, and one for those of them that are ours.
func (r *renderer) claims(vip netip.Addr) (claim, ours string) {
	var own []string
	claim = fmt.Sprintf("arp.spa == %s && (arp.op == 2 || arp.tpa == %[1]s)", vip)
	if !r.migration.Held {
		for _, port := range r.world.Interfaces(r.migration.NetworkID) {
			own = append(own, "arp.sha == "+port.MAC)
		}
	} else {
		if len(proxies.Carriers(r.asked)) == 0 { // The amphora must answer until a proxy does.
			claim = fmt.Sprintf("arp.spa == %s && arp.tpa == %[1]s", vip)
		}
		for _, proxy := range r.asked.Registered {
			for _, port := range proxy.Ports {
				own = append(own, "inport == "+strconv.Quote(port.ID))
			}
		}
	}
	if len(own) == 0 {
		return claim, ""
	}
	return claim, "(" + strings.Join(sets.Sorted(own), " || ") + ")"
}

// closedPorts matches all that no enabled listener takes.
func (r *renderer) closedPorts() string {
	listeners, _ := r.asked.ProxiedObjects()
	var terms []string
	for _, protocol := range messages.Protocols {
		var open []string
		for _, listener := range listeners {
			if listener.Protocol == protocol {
				open = append(open, strconv.Itoa(int(listener.Port)))
			}
		}
		if len(open) == 0 {
			terms = append(terms, string(protocol))
		} else { // Open vSwitch gives a fragment the port 0.
			terms = append(terms, fmt.Sprintf("%s.dst != {0, %s}", protocol, strings.Join(sets.Sorted(open), ", ")))
		}
	}
	return strings.Join(terms, " || ")
}
