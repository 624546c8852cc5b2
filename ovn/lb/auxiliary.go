package lb

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

const (
	// arpDelay is the time that a chassis gets to install the flow that answers ARP for a probe's source, if nobody asks it to confirm that.
	arpDelay = 2 * time.Second
	// lateARPDelay is the time for a chassis that has been asked, and has not confirmed it.
	lateARPDelay = 10 * time.Second
)

var purposes = []string{
	stored.PurposeProbe, stored.PurposeTrial, stored.PurposeDrain, stored.PurposeFlush, stored.PurposeReply, stored.PurposeRouter,
	stored.PurposeAnchor, stored.PurposeOutside,
}

// newAuxiliary includes the VIP, without which the incumbent fails on any row of a switch that joins a router.
func (r *renderer) newAuxiliary(purpose string, protocol messages.Protocol) stored.Row {
	return stored.Row{
		Role: purpose + "-" + string(protocol), Protocol: protocol,
		VIPs: map[string]string{}, Mappings: map[string]string{},
		ExternalIDs: map[string]string{stored.KeyVIP: r.frontendIPs[0].String()},
	}
}

// withAuxiliaries returns a main row as it must be written, and the auxiliary rows that it needs.
func (r *renderer) withAuxiliaries(main, old stored.Row, pools []assessment) (stored.Row, []stored.Row) {
	if r.world.RollingBack() {
		return r.handOver(main, nil)
	}
	main, rows := r.handOver(main, slices.Concat(r.probeRows(main, pools), r.routerRows(main), r.drainRows(main, pools), r.replyRows(main, pools)))
	return main, append(rows, r.flushRows(main, old)...)
}

// loopback is the address of keys that no client is meant to reach.
func loopback(ipv4 bool) netip.Addr {
	if ipv4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func (r *renderer) probeRows(main stored.Row, pools []assessment) (rows []stored.Row) {
	// The keys are numbered, and Octavia and the rows do not list pools in the same order.
	byID := func(a, b assessment) int { return strings.Compare(a.ID, b.ID) }
	for _, a := range slices.SortedFunc(slices.Values(pools), byID) {
		if !a.open || !a.probed || a.enforcement == byAgents {
			continue
		}
		purpose := stored.PurposeProbe
		if a.enforcement == onTrial {
			purpose = stored.PurposeTrial
		}
		for _, kind := range []struct{ ipv4, first bool }{{true, false}, {false, false}, {true, true}, {false, true}} {
			members := a.members(kind.ipv4, func(i int) bool {
				// One pass is enough for a member that has never failed.
				first := a.enforcement == onTrial || a.isUnproven(i)
				return a.witnesses[i].Mapped && (!a.listed[i] || a.enforcement != byOVN) && first == kind.first
			})
			if len(members) == 0 {
				continue
			}
			i := slices.IndexFunc(rows, func(row stored.Row) bool { return row.Purpose() == purpose })
			if i < 0 {
				i, rows = len(rows), append(rows, r.newAuxiliary(purpose, main.Protocol))
			}
			options := checkOptions(a.Monitor)
			if kind.first {
				options[stored.OptionRise] = "1"
			}
			r.addProbes(&rows[i], members, main.Mappings, options)
		}
	}
	return rows
}

// addProbes lists members of one family under a checked key. No client can reach the key, because
// the row is attached to nothing.
func (r *renderer) addProbes(row *stored.Row, members []messages.Member, mappings, options map[string]string) {
	var backends []string
	for _, member := range members {
		target, mapping := member.Endpoint(), mappings[stored.Bracketed(member.Address)]
		if row.OnTrial() {
			target, mapping = r.firstTarget(member, row.Protocol, mapping)
		}
		if target.IsValid() {
			backends = append(backends, target.String())
			row.Mappings[stored.Bracketed(target.Addr())] = mapping
		}
	}
	if len(backends) == 0 {
		return
	}
	key := netip.AddrPortFrom(loopback(members[0].Address.Is4()), uint16(1+len(row.VIPs))).String()
	row.VIPs[key] = strings.Join(sets.Sorted(backends), ",")
	row.Checks = append(row.Checks, stored.Check{VIP: key, Options: options})
}

// firstTarget returns what a trial lists for a member, with its mapping. OVN sends a first probe
// before it has installed the flow that answers ARP for the probe's source. If the source is a
// localport, the switch then answers with that port's own MAC address, and the member sends its
// replies astray for up to a minute. So the trial first lists the localport itself: that installs the
// flow, and no chassis probes a localport.
func (r *renderer) firstTarget(
	member messages.Member, protocol messages.Protocol, mapping string,
) (netip.AddrPort, string) {
	portID, source := stored.ParseMapping(mapping)
	port, _ := r.world.Port(portID)
	if r.world.Probe(observed.Backend{PortID: portID, Endpoint: member.Endpoint(), Protocol: protocol}).Exists {
		return member.Endpoint(), mapping
	}
	origin, cached := r.world.PortAt(port.NetworkID, source)
	primer := netip.AddrPortFrom(source, stored.PrimerPort)
	switch {
	case !cached && r.world.Sources[r.intent.SubnetOf(member)] == source: // Neutron has only just made the port
		return netip.AddrPort{}, ""
	case origin.Local && !installed(r.world.Probe(observed.Backend{PortID: origin.ID, Endpoint: primer, Protocol: protocol}), r.world.Host(portID)):
		return primer, origin.ID + ":" + stored.Bracketed(source)
	}
	return member.Endpoint(), mapping
}

// installed reports whether the host can be taken to have the flows of a primer.
func installed(primer observed.Probe, host observed.Host) bool {
	switch {
	case primer.Rise > 0 && host.Confirmed >= primer.Rise:
		return true
	case host.State == observed.HostLate:
		return primer.Age >= lateARPDelay
	}
	return primer.Age >= arpDelay
}

// drainRows lists the members that may still have connections under a port that no listener uses.
// A router translates a member's replies back only while some row on it lists that member. The key's
// check has no mappings, so OVN drops new connections to it. OVN ignores the checks of an SCTP row,
// so there the key has a loopback address instead of the VIP.
func (r *renderer) drainRows(main stored.Row, pools []assessment) []stored.Row {
	if main.Protocol == messages.UDP { // UDP flows are meant to move
		return nil
	}
	var idle []messages.Member
	for _, a := range pools {
		for i, member := range a.Members {
			if a.open && !a.listed[i] {
				idle = append(idle, member)
			}
		}
	}
	// Without a gateway only switches translate, and they do so for as long as they have any key.
	lastKeyGone := len(main.VIPs) == 0 && len(main.Routers) > 0
	if len(idle) == 0 || !lastKeyGone && !slices.ContainsFunc(main.Routers, r.hasGateway) {
		return nil
	}
	port := r.unusedPort(65535)
	row := r.newAuxiliary(stored.PurposeDrain, main.Protocol)
	row.Switches, row.Routers = main.Switches, main.Routers
	for _, frontendIP := range r.frontendIPs {
		var backends []string
		for _, member := range idle {
			if member.Address.Is4() == frontendIP.Is4() {
				backends = append(backends, member.Endpoint().String())
			}
		}
		switch key := netip.AddrPortFrom(frontendIP, port).String(); {
		case len(backends) == 0:
		case main.Protocol == messages.SCTP:
			row.VIPs[netip.AddrPortFrom(loopback(frontendIP.Is4()), port).String()] = strings.Join(sets.Sorted(backends), ",")
		default:
			row.VIPs[key] = strings.Join(sets.Sorted(backends), ",")
			row.Checks = append(row.Checks, stored.Check{VIP: key})
		}
	}
	if len(row.VIPs) == 0 {
		return nil
	}
	return []stored.Row{row}
}

func (r *renderer) unusedPort(highest uint16) uint16 {
	for highest > 1 && slices.ContainsFunc(r.intent.Listeners, func(l messages.Listener) bool { return l.Port == highest }) {
		highest--
	}
	return highest
}

// replyRows lists the members' addresses without ports. A gateway recognises a member's reply by its
// source address and port, but Open vSwitch sees no port in a fragment, so a large reply would leave
// with the member's own address. A key without a port makes the gateway go by the address alone.
//
// All that a listed member sends out then passes the gateway's chassis, which would break a distributed
// floating IP. So IPv4 members are listed only while their floating IPs are centralised anyway.
func (r *renderer) replyRows(main stored.Row, pools []assessment) []stored.Row {
	if main.Protocol == messages.TCP { // TCP makes its segments fit the path
		return nil
	}
	row := r.newAuxiliary(stored.PurposeReply, main.Protocol)
	for _, ipv4 := range []bool{true, false} {
		var addresses []string
		for _, a := range pools {
			for _, member := range a.Members {
				if a.open && member.Address.Is4() == ipv4 && r.hasFrontendFor(member) {
					addresses = append(addresses, member.Address.String())
				}
			}
		}
		if len(addresses) > 0 && (!ipv4 || r.centralises()) {
			row.VIPs[loopback(ipv4).String()] = strings.Join(sets.Sorted(addresses), ",")
		}
	}
	idle := slices.DeleteFunc(slices.Clone(r.conflicts), func(conflict arpConflict) bool { return conflict.needed })
	for _, router := range withoutConflicts(r.attachments.Routers, idle) {
		if r.hasGateway(router) {
			row.Routers = append(row.Routers, router)
		}
	}
	if len(row.VIPs) == 0 || len(row.Routers) == 0 {
		return nil
	}
	return []stored.Row{row}
}

func (r *renderer) hasGateway(router string) bool {
	return slices.ContainsFunc(r.world.RouterPorts(router), func(port observed.RouterPort) bool { return port.Gateway })
}

// identify gives the due auxiliary rows and their checks the uuids of the present ones. It keeps the
// rows that only a later version knows the purpose of.
func identify(due, present []stored.Row, facts observed.Facts) []stored.Row {
	for i := range due {
		at := slices.IndexFunc(present, func(old stored.Row) bool { return old.Role == due[i].Role })
		if at < 0 {
			continue
		}
		due[i].UUID = present[at].UUID
		for j, check := range due[i].Checks {
			if k := slices.IndexFunc(present[at].Checks, check.Means); k >= 0 {
				due[i].Checks[j] = present[at].Checks[k]
			}
		}
	}
	for _, old := range present {
		if !slices.Contains(purposes, old.Purpose()) && !facts.RollingBack() {
			due = append(due, old)
		}
	}
	return due
}

// routerRows gives each conflicting router that has a VIP of its own a copy of the main row, less the
// floating IPs of other routers.
func (r *renderer) routerRows(main stored.Row) (rows []stored.Row) {
	for _, conflict := range r.conflicts {
		if !conflict.needed || len(main.VIPs) == 0 {
			continue
		}
		row := r.copyWithout(stored.PurposeRouter, main, conflict.foreign)
		row.Role, row.Routers = row.Role+"-"+conflict.router, []string{conflict.router}
		rows = append(rows, row)
	}
	return rows
}

// copyWithout returns an unattached row that balances as another does, except at some addresses.
func (r *renderer) copyWithout(purpose string, original stored.Row, addresses []netip.Addr) stored.Row {
	row := r.newAuxiliary(purpose, original.Protocol)
	row.Options, row.Mappings, row.SelectionFields = original.Options, original.Mappings, original.SelectionFields
	for key, backends := range original.VIPs {
		if front, _ := netip.ParseAddrPort(key); !slices.Contains(addresses, front.Addr()) {
			row.VIPs[key] = backends
		}
	}
	for _, check := range original.Checks {
		if row.VIPs[check.VIP] != "" {
			row.Checks = append(row.Checks, stored.Check{VIP: check.VIP, Options: check.Options})
		}
	}
	return row
}
