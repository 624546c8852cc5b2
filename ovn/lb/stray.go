package lb

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// A UDP reply of the amphora is stray if it arrives where its flow is not known, as happens just after a flush. Connection
// tracking takes such a reply for the start of a flow, and the client's datagrams for replies, which OVN never balances
// and no flush row can name. The client then gets no answer, at once or when the amphora is gone, until it pauses.

// muteLead is how long before the flush the amphorae are muted, so that no reply is on its way then.
const muteLead = time.Second

// strayReplyFilters drop stray replies on the clients' switches.
func (r *renderer) strayReplyFilters() (due []stored.Filter) {
	if !r.migration.FromAmphora() || !r.migration.Phase.Diverted() {
		return nil
	}
	var ports []string
	for _, listener := range r.asked.Listeners {
		if listener.Protocol == messages.UDP {
			ports = append(ports, strconv.Itoa(int(listener.Port)))
		}
	}
	sources := onlyIPv4(r.frontendIPs)
	if len(ports) == 0 || len(sources) == 0 {
		return nil
	}
	// A stateless group's flows are never tracked, so all their replies look new. Its rules must win while the amphora serves.
	priority := belowSecurityGroups
	if r.migration.Phase.ProxiesServe() {
		priority = filterPriority
	}
	// A member's request that OVN turns back to that member also comes from the VIP. A fragment has the port 0.
	match := fmt.Sprintf("ct.new && !flags.loopback && ip4.src == %s && udp.src == {0, %s}", sets.Braced(sources), strings.Join(sets.Sorted(ports), ", "))
	for _, name := range r.attachments.Switches {
		due = append(due, stored.Filter{Switch: name, Direction: "to-lport", Action: "drop", Priority: priority, Match: match})
		// A routed reply leaves for the client's VLAN on a chassis that has not seen the request there.
		for _, port := range r.world.Localnets(observed.NetworkOf(name)) {
			due = append(due, stored.Filter{
				Switch: name, Direction: "to-lport", Action: "allow", Priority: priority + 1, Match: fmt.Sprintf("outport == %q && %s", port, match),
			})
		}
	}
	return due
}

// mutesAmphorae reports whether they must stop answering UDP altogether. A gateway tracks a stray reply as it translates
// that to the floating IP, and no ACL there comes first. The routers then balance UDP for the VIP too, or their other
// clients would get no answer.
func (r *renderer) mutesAmphorae() bool {
	m := r.migration
	return m.FromAmphora() && m.Phase.ProxiesServe() && !m.Held && len(m.Amphorae) > 0 &&
		len(r.floating.All()) > 0 && slices.ContainsFunc(m.VIPs, netip.Addr.Is4)
}

// muteFilters leave steady flows with the amphorae until just before their flush. They then stay, since a member may go on sending.
func (r *renderer) muteFilters(present []stored.Filter) []stored.Filter {
	if !r.mutesAmphorae() {
		return nil
	}
	m := r.migration
	name, amphorae, vips := observed.SwitchName(m.NetworkID), amphoraPorts(m), sets.Braced(onlyIPv4(m.VIPs))
	drop := func(direction, match string) stored.Filter {
		return stored.Filter{Switch: name, Direction: direction, Action: "drop", Priority: filterPriority, Match: match}
	}
	// OVN lets a tracked flow's replies pass any rule, until one of its requests has been dropped.
	requests := drop("to-lport", fmt.Sprintf("outport == %s && udp && ip4.dst == %s", amphorae, vips))
	replies := drop("from-lport", fmt.Sprintf("inport == %s && udp && ip4.src == %s", amphorae, vips))
	muted := slices.ContainsFunc(present, func(f stored.Filter) bool { return f.Match == requests.Match })
	aboutToFlush := slices.ContainsFunc(r.present, func(row stored.Row) bool {
		return row.Flushes() && row.Options[optionFlush] != "" && row.Age >= flushNotice-muteLead
	})
	if !muted && !aboutToFlush {
		return nil
	}
	return []stored.Filter{requests, replies}
}
