package lb

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// filterPriority is above Neutron's security groups, which use 1001 and 1002.
const filterPriority = 2000

// Filterable reports whether every way to the load balancer crosses a switch that we can name.
func Filterable(state State, facts Facts) bool {
	for _, row := range state.Rows {
		if _, complete := entrances(attachments{row.Switches, row.Routers}, facts); !complete {
			return false
		}
	}
	return true
}

// entrances finds the ports through which packets that still carry the VIP enter the load
// balancer's routers, by switch.
func entrances(h attachments, facts Facts) (ports map[string][]string, complete bool) {
	ports, complete = map[string][]string{}, true
	for _, router := range h.routers {
		for _, port := range facts.RouterPorts(router) {
			name := SwitchName(port.NetworkID)
			if exists, _ := facts.Switch(port.NetworkID); !exists || !messages.ValidID(port.PortID) {
				complete = false
			} else if !slices.Contains(h.switches, name) {
				ports[name] = append(ports[name], strconv.Quote(port.PortID))
			}
		}
	}
	return ports, complete
}

// filters drops what allowed_cidrs does not allow, wherever the load balancer is applied. On its
// own switches that is on the way in. Any other switch of its routers may be shared with tenants
// who use the same addresses, so there the rule covers only what leaves for the router's port.
// If that is not enough, the filtered listeners must be closed.
func filters(listeners []messages.Listener, frontendIPs []netip.Addr, h attachments, facts Facts) (due []Filter, closed bool) {
	var matches []string
	filtered := false
	for _, listener := range listeners {
		if len(listener.AllowedCIDRs) > 0 {
			filtered = true
			matches = append(matches, denials(listener, frontendIPs)...)
		}
	}
	if !filtered {
		return nil, false
	}
	ports, complete := entrances(h, facts)
	add := func(name, direction, scope string) {
		for _, match := range matches {
			due = append(due, Filter{Switch: name, Direction: direction, Match: scope + match, Action: "drop", Priority: filterPriority})
		}
	}
	for _, name := range h.switches {
		add(name, "from-lport", "")
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		add(name, "to-lport", "outport == {"+strings.Join(sorted(ports[name]), ", ")+"} && ")
	}
	return due, !complete
}

// denials matches a listener's unwanted packets, one family at a time.
func denials(listener messages.Listener, frontendIPs []netip.Addr) (matches []string) {
	for _, family := range []struct {
		field string
		all   netip.Prefix
	}{{"ip4", netip.MustParsePrefix("0.0.0.0/0")}, {"ip6", netip.MustParsePrefix("::/0")}} {
		targets := slices.DeleteFunc(slices.Clone(frontendIPs), func(frontendIP netip.Addr) bool { return !family.all.Contains(frontendIP) })
		denied := complement(family.all, listener.AllowedCIDRs)
		if len(targets) == 0 || len(denied) == 0 {
			continue
		}
		match := fmt.Sprintf("%s.dst == %s && %s.dst == %d", family.field, braced(targets), listener.Protocol, listener.Port)
		if denied[0] != family.all {
			match += fmt.Sprintf(" && %s.src == %s", family.field, braced(denied))
		}
		matches = append(matches, match)
	}
	return matches
}

// complement covers what is in the range but not allowed. OVN's own != multiplies out, so its
// cost grows exponentially with the number of ranges; this list grows linearly.
func complement(within netip.Prefix, allowed []netip.Prefix) []netip.Prefix {
	var inside []netip.Prefix
	for _, prefix := range allowed {
		if prefix.Overlaps(within) {
			if prefix.Bits() <= within.Bits() {
				return nil
			}
			inside = append(inside, prefix)
		}
	}
	if len(inside) == 0 {
		return []netip.Prefix{within}
	}
	bits, raw := within.Bits(), within.Addr().AsSlice()
	raw[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(raw)
	return append(complement(netip.PrefixFrom(within.Addr(), bits+1), inside), complement(netip.PrefixFrom(upper, bits+1), inside)...)
}

func braced[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return "{" + strings.Join(texts, ", ") + "}"
}
