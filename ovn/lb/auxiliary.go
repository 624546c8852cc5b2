package lb

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
)

// Auxiliary rows do for a load balancer what its main rows cannot do while they keep the incumbent's
// shape. They hold no intent. The role of one is a purpose and a protocol, as in "probe-tcp".
const (
	// purposeProbe rows are attached to nothing, and make OVN probe members that no checked key lists.
	purposeProbe = "probe"
	// purposeTrial rows do the same for pools whose monitor is on trial.
	purposeTrial = "trial"
	// purposeDrain rows keep the connections of members that have left vips.
	purposeDrain = "drain"
	// purposeFlush rows move the UDP flows that have stayed on a member after it left vips.
	purposeFlush = "flush"
	// purposeReply rows make a gateway translate the replies that members send in fragments.
	purposeReply = "reply"
	// purposeRouter rows stand in for a main row on one router, whose name ends their role.
	purposeRouter = "router"

	auxiliaryPrefix = "ovnlb-"
	// arpDelay is the time that every chassis gets to install the flow that answers ARP for a probe's source.
	arpDelay = 2 * time.Second
)

var purposes = []string{purposeProbe, purposeTrial, purposeDrain, purposeFlush, purposeReply, purposeRouter}

// AuxiliaryName names an auxiliary row. Since no id has an underscore, the first release does not
// take the row for a load balancer.
func AuxiliaryName(id, role string) string { return auxiliaryPrefix + id + "_" + role }

// ParseAuxiliaryName is the inverse of AuxiliaryName.
func ParseAuxiliaryName(name string) (id, role string, ok bool) {
	rest, marked := strings.CutPrefix(name, auxiliaryPrefix)
	id, role, _ = strings.Cut(rest, "_")
	return id, role, marked && messages.ValidID(id) && role != ""
}

// OnTrial reports whether the row waits for time to pass, which no change in a database announces.
func (r Row) OnTrial() bool { return r.purpose() == purposeTrial }

func (r Row) purpose() string {
	purpose, _, _ := strings.Cut(r.Role, "-")
	return purpose
}

// newAuxiliary includes the VIP, without which the incumbent fails on any row of a switch that joins a router.
func (r renderer) newAuxiliary(purpose string, protocol messages.Protocol) Row {
	return Row{
		Role: purpose + "-" + string(protocol), Protocol: protocol,
		VIPs: map[string]string{}, Mappings: map[string]string{},
		ExternalIDs: map[string]string{keyVIP: r.frontendIPs[0].String()},
	}
}

// auxiliaries returns the auxiliary rows that one main row needs.
func (r renderer) auxiliaries(main, old Row, pools []assessment) (rows []Row) {
	if r.world.RollingBack() {
		return nil
	}
	return slices.Concat(r.probeRows(main, pools), r.routerRows(main), r.drainRows(main, pools),
		r.replyRows(main, pools), r.flushRows(main, old))
}

// loopback is the address of keys that no client is meant to reach.
func loopback(ipv4 bool) netip.Addr {
	if ipv4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func (r renderer) probeRows(main Row, pools []assessment) (rows []Row) {
	// The keys are numbered, and Octavia and the rows do not list pools in the same order.
	byID := func(a, b assessment) int { return strings.Compare(a.ID, b.ID) }
	for _, a := range slices.SortedFunc(slices.Values(pools), byID) {
		if !a.open || !a.probed || a.enforcement == byAgents {
			continue
		}
		purpose, options := purposeProbe, checkOptions(a.Monitor)
		if a.enforcement == onTrial {
			purpose = purposeTrial
			options[optionRise] = "1" // these members are already serving
		}
		for _, ipv4 := range []bool{true, false} {
			members := a.members(ipv4, func(i int) bool {
				return a.witnesses[i].mapped && (!a.listed[i] || a.enforcement != byOVN)
			})
			if len(members) == 0 {
				continue
			}
			i := slices.IndexFunc(rows, func(row Row) bool { return row.purpose() == purpose })
			if i < 0 {
				i, rows = len(rows), append(rows, r.newAuxiliary(purpose, main.Protocol))
			}
			r.addProbes(&rows[i], members, main.Mappings, options)
		}
	}
	return rows
}

// addProbes lists members of one family under a checked key. No client can reach the key, because
// the row is attached to nothing.
func (r renderer) addProbes(row *Row, members []messages.Member, mappings, options map[string]string) {
	var backends []string
	for _, member := range members {
		target, mapping := member.Endpoint(), mappings[bracketed(member.Address)]
		if row.OnTrial() {
			target, mapping = r.firstTarget(member, row.Protocol, mapping)
		}
		if target.IsValid() {
			backends = append(backends, target.String())
			row.Mappings[bracketed(target.Addr())] = mapping
		}
	}
	if len(backends) == 0 {
		return
	}
	key := netip.AddrPortFrom(loopback(members[0].Address.Is4()), uint16(1+len(row.VIPs))).String()
	row.VIPs[key] = strings.Join(sorted(backends), ",")
	row.Checks = append(row.Checks, Check{VIP: key, Options: options})
}

// firstTarget returns what a trial lists for a member, with its mapping. OVN sends a first probe
// before it has installed the flow that answers ARP for the probe's source. If the source is a
// localport, the switch then answers with that port's own MAC address, and the member sends its
// replies astray for up to a minute. So the trial first lists the localport itself: that installs the
// flow, and no chassis probes a localport.
func (r renderer) firstTarget(
	member messages.Member, protocol messages.Protocol, mapping string,
) (netip.AddrPort, string) {
	portID, source := parseMapping(mapping)
	port, _ := r.world.Port(portID)
	if r.world.Probe(Backend{portID, member.Endpoint(), protocol}).Exists {
		return member.Endpoint(), mapping
	}
	origin, cached := r.world.PortAt(port.NetworkID, source)
	primer := netip.AddrPortFrom(source, 1)
	switch {
	case !cached && r.world.Sources[r.intent.subnetOf(member)] == source: // Neutron has only just made the port
		return netip.AddrPort{}, ""
	case origin.Local && r.world.Probe(Backend{origin.ID, primer, protocol}).Age < arpDelay:
		return primer, origin.ID + ":" + bracketed(source)
	}
	return member.Endpoint(), mapping
}

// drainRows lists the members that may still have connections under a port that no listener uses.
// A router translates a member's replies back only while some row on it lists that member. The key's
// check has no mappings, so OVN drops new connections to it. OVN ignores the checks of an SCTP row,
// so there the key has a loopback address instead of the VIP.
func (r renderer) drainRows(main Row, pools []assessment) []Row {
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
	port := uint16(65535)
	for port > 1 && slices.ContainsFunc(r.intent.Listeners, func(l messages.Listener) bool { return l.Port == port }) {
		port--
	}
	row := r.newAuxiliary(purposeDrain, main.Protocol)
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
			row.VIPs[netip.AddrPortFrom(loopback(frontendIP.Is4()), port).String()] = strings.Join(sorted(backends), ",")
		default:
			row.VIPs[key] = strings.Join(sorted(backends), ",")
			row.Checks = append(row.Checks, Check{VIP: key})
		}
	}
	if len(row.VIPs) == 0 {
		return nil
	}
	return []Row{row}
}

// replyRows lists the members' addresses without ports. A gateway recognises a member's reply by its
// source address and port, but Open vSwitch sees no port in a fragment, so a large reply would leave
// with the member's own address. A key without a port makes the gateway go by the address alone.
//
// All that a listed member sends out then passes the gateway's chassis, which would break a distributed
// floating IP. So IPv4 members are listed only while their floating IPs are centralised anyway.
func (r renderer) replyRows(main Row, pools []assessment) []Row {
	if main.Protocol == messages.TCP { // TCP makes its segments fit the path
		return nil
	}
	row := r.newAuxiliary(purposeReply, main.Protocol)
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
			row.VIPs[loopback(ipv4).String()] = strings.Join(sorted(addresses), ",")
		}
	}
	idle := slices.DeleteFunc(slices.Clone(r.rivals), func(rival rival) bool { return rival.needed })
	for _, router := range withoutRivals(r.attachments.routers, idle) {
		if r.hasGateway(router) {
			row.Routers = append(row.Routers, router)
		}
	}
	if len(row.VIPs) == 0 || len(row.Routers) == 0 {
		return nil
	}
	return []Row{row}
}

func (r renderer) hasGateway(router string) bool {
	return slices.ContainsFunc(r.world.RouterPorts(router), func(port RouterPort) bool { return port.Gateway })
}

// identify gives the due auxiliary rows and their checks the uuids of the present ones. It keeps the
// rows that only a later version knows the purpose of.
func identify(due, present []Row, facts Facts) []Row {
	for i := range due {
		at := slices.IndexFunc(present, func(old Row) bool { return old.Role == due[i].Role })
		if at < 0 {
			continue
		}
		due[i].UUID = present[at].UUID
		for j, check := range due[i].Checks {
			if k := slices.IndexFunc(present[at].Checks, check.means); k >= 0 {
				due[i].Checks[j] = present[at].Checks[k]
			}
		}
	}
	for _, old := range present {
		if !slices.Contains(purposes, old.purpose()) && !facts.RollingBack() {
			due = append(due, old)
		}
	}
	return due
}

// formatRoles is the value of ovnlb:auxiliary. With it the guard on the main row's external_ids keeps
// two daemons from both inserting an auxiliary row.
func formatRoles(rows []Row) string {
	roles := make([]string, len(rows))
	for i, row := range rows {
		roles[i] = row.Role
	}
	return strings.Join(sorted(roles), ",")
}

// routerRows gives each rival router that has a VIP of its own a copy of the main row, less the
// floating IPs of other routers.
func (r renderer) routerRows(main Row) (rows []Row) {
	for _, rival := range r.rivals {
		if !rival.needed || len(main.VIPs) == 0 {
			continue
		}
		foreign := func(key string) bool {
			front, _ := netip.ParseAddrPort(key)
			return slices.Contains(rival.foreign, front.Addr())
		}
		row := r.newAuxiliary(purposeRouter, main.Protocol)
		row.Role += "-" + rival.router
		row.Routers, row.Options = []string{rival.router}, main.Options
		row.Mappings, row.SelectionFields = main.Mappings, main.SelectionFields
		maps.Copy(row.VIPs, main.VIPs)
		maps.DeleteFunc(row.VIPs, func(key, _ string) bool { return foreign(key) })
		for _, check := range main.Checks {
			if row.VIPs[check.VIP] != "" {
				row.Checks = append(row.Checks, Check{VIP: check.VIP, Options: check.Options})
			}
		}
		rows = append(rows, row)
	}
	return rows
}
