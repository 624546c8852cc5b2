package lb

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

const (
	// filterPriority is above Neutron's security groups, which use 1001 and 1002.
	filterPriority = 2000
	// maxInline bounds the ranges that are spelled out in matches, which repeat for each switch.
	// The complement of a list has at most as many ranges as the list has bits of prefix.
	maxInline = 512
)

// SourceSet is an Address_Set of the sources that some listeners deny.
type SourceSet struct {
	// Name follows from the load balancer and the contents.
	Name string `json:"name"`
	// Damaged means that its addresses are no longer those that it was made with.
	Damaged bool `json:"damaged,omitzero"`

	within  netip.Prefix
	allowed []netip.Prefix
}

// Addresses yields the contents of a set that is to be made.
func (s SourceSet) Addresses() iter.Seq[netip.Prefix] { return complement(s.within, s.allowed) }

type family struct {
	field string
	all   netip.Prefix
}

var families = []family{{"ip4", netip.MustParsePrefix("0.0.0.0/0")}, {"ip6", netip.MustParsePrefix("::/0")}}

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
func filters(lb messages.LoadBalancer, frontendIPs []netip.Addr, h attachments, facts Facts) (due []Filter, sets []SourceSet, closed bool) {
	ranges, length := 0, 0
	for _, listener := range lb.Listeners {
		for _, prefix := range listener.AllowedCIDRs {
			ranges, length = ranges+1, length+prefix.Bits()
		}
	}
	if ranges == 0 {
		return nil, nil, false
	}
	var matches []string
	for _, listener := range lb.Listeners {
		for _, family := range families {
			match, set := denial(lb.ID, listener, family, frontendIPs, length <= maxInline)
			if match != "" {
				matches = append(matches, match)
			}
			if set.Name != "" && !slices.ContainsFunc(sets, func(other SourceSet) bool { return other.Name == set.Name }) {
				sets = append(sets, set)
			}
		}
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
	return due, sets, !complete
}

// denial matches a listener's unwanted packets of one family, if there can be any. It may need a set.
//
// Open vSwitch gives a fragment the port 0 until connection tracking has reassembled it, which on a
// provider network happens only in the router, after the filter. So the match includes that port.
func denial(id string, listener messages.Listener, f family, frontendIPs []netip.Addr, inline bool) (match string, set SourceSet) {
	targets := slices.DeleteFunc(slices.Clone(frontendIPs), func(address netip.Addr) bool { return !f.all.Contains(address) })
	if len(targets) == 0 || len(listener.AllowedCIDRs) == 0 {
		return "", set
	}
	denied := complement(f.all, listener.AllowedCIDRs)
	for first := range denied {
		match = fmt.Sprintf("%s.dst == %s && %s.dst == {0, %d}", f.field, braced(targets), listener.Protocol, listener.Port)
		switch {
		case first == f.all:
			return match, set
		case inline:
			return fmt.Sprintf("%s && %s.src == %s", match, f.field, braced(slices.Collect(denied))), set
		}
		name := fmt.Sprintf("ovnlb_%.12x", sha256.Sum256([]byte(id+f.field+braced(listener.AllowedCIDRs))))
		return fmt.Sprintf("%s && %s.src == $%s", match, f.field, name), SourceSet{Name: name, within: f.all, allowed: listener.AllowedCIDRs}
	}
	return "", set
}

// complement covers what is in the range but not allowed. OVN's own != multiplies out, so its
// cost grows exponentially with the number of ranges; this list grows linearly. Rules that allow the
// listed sources would be shorter, but they would override the tenants' own security groups.
func complement(within netip.Prefix, allowed []netip.Prefix) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) { yieldComplement(within, allowed, yield) }
}

// covers reports whether the ranges together hold every address of the prefix.
func covers(ranges []netip.Prefix, prefix netip.Prefix) bool {
	for range complement(prefix, ranges) {
		return false
	}
	return true
}

func yieldComplement(within netip.Prefix, allowed []netip.Prefix, yield func(netip.Prefix) bool) bool {
	var inside []netip.Prefix
	for _, prefix := range allowed {
		if prefix.Overlaps(within) {
			if prefix.Bits() <= within.Bits() {
				return true
			}
			inside = append(inside, prefix)
		}
	}
	if len(inside) == 0 {
		return yield(within)
	}
	bits, raw := within.Bits(), within.Addr().AsSlice()
	raw[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(raw)
	return yieldComplement(netip.PrefixFrom(within.Addr(), bits+1), inside, yield) &&
		yieldComplement(netip.PrefixFrom(upper, bits+1), inside, yield)
}

func braced[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return "{" + strings.Join(texts, ", ") + "}"
}
