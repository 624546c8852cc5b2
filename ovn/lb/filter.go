package lb

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

const (
	// filterPriority is above Neutron's security groups, which use 1001 and 1002.
	filterPriority = 2000
	// belowSecurityGroups is the priority of a filter that is only for the ports without port security.
	belowSecurityGroups = 1000
	// maxInline bounds the ranges that are spelled out in matches, which repeat for each switch.
	// The complement of a list has at most as many ranges as the list has bits of prefix.
	maxInline = 512
)

type family struct {
	field string
	all   netip.Prefix
}

var families = []family{{"ip4", netip.MustParsePrefix("0.0.0.0/0")}, {"ip6", netip.MustParsePrefix("::/0")}}

// Filterable reports whether every way to the load balancer crosses a switch that we can name.
func Filterable(state stored.State, facts observed.Facts) bool {
	for _, row := range state.Rows {
		if _, complete := entrances(locate.Attachments{Switches: row.Switches, Routers: row.Routers}, facts); !complete {
			return false
		}
	}
	return true
}

// entrances finds the ports through which packets that still carry the VIP enter the load
// balancer's routers, by switch.
func entrances(h locate.Attachments, facts observed.Facts) (ports map[string][]string, complete bool) {
	ports, complete = map[string][]string{}, true
	for _, router := range h.Routers {
		for _, port := range facts.RouterPorts(router) {
			name := observed.SwitchName(port.NetworkID)
			if exists, _ := facts.Switch(port.NetworkID); !exists || !messages.ValidID(port.PortID) {
				complete = false
			} else if !slices.Contains(h.Switches, name) {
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
func filters(
	lb messages.LoadBalancer, frontendIPs []netip.Addr, h locate.Attachments, facts observed.Facts,
) (due []stored.Filter, addressSets []stored.SourceSet, closed bool) {
	ranges, length := 0, 0
	for _, listener := range lb.Listeners {
		for _, prefix := range listener.AllowedCIDRs {
			ranges, length = ranges+1, length+prefix.Bits()
		}
	}
	if ranges == 0 || len(frontendIPs) == 0 {
		return nil, nil, false
	}
	var matches []string
	for _, listener := range lb.Listeners {
		for _, family := range families {
			match, set := denial(lb.ID, listener, family, frontendIPs, length <= maxInline)
			if match != "" {
				matches = append(matches, match)
			}
			if set.Name != "" && !slices.ContainsFunc(addressSets, func(other stored.SourceSet) bool { return other.Name == set.Name }) {
				addressSets = append(addressSets, set)
			}
		}
	}
	ports, complete := entrances(h, facts)
	add := func(name, direction, scope string) {
		for _, match := range matches {
			due = append(due, stored.Filter{Switch: name, Direction: direction, Match: scope + match, Action: "drop", Priority: filterPriority})
		}
	}
	for _, name := range h.Switches {
		add(name, "from-lport", "")
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		add(name, "to-lport", "outport == {"+strings.Join(sets.Sorted(ports[name]), ", ")+"} && ")
	}
	return due, addressSets, !complete
}

// proxyFilters closes the listeners of the blocked proxies, which a neighbour could dial without the VIP.
func proxyFilters(wanted intent.Intent) (due []stored.Filter) {
	for _, p := range proxies.BlockedProxies(wanted) {
		ports := []string{"0"} // Open vSwitch gives a fragment that port.
		for _, port := range p.Protection.Ports {
			ports = append(ports, strconv.Itoa(int(port)))
		}
		listeners := fmt.Sprintf("tcp.dst == {%s}", strings.Join(ports, ", "))
		if p.Protection.Forwards {
			listeners = fmt.Sprintf("(%s || udp.dst == {%[2]s} || sctp.dst == {%[2]s})", listeners, strings.Join(ports, ", "))
		}
		for _, front := range p.Ports {
			subnet, known := wanted.Subnets[front.SubnetID]
			drop := func(direction, format string, arguments ...any) {
				if known && messages.ValidID(front.ID) {
					due = append(due, stored.Filter{
						Switch: observed.SwitchName(subnet.NetworkID), Direction: direction, Action: "drop", Priority: filterPriority,
						Match: fmt.Sprintf(format, arguments...),
					})
				}
			}
			drop("to-lport", "outport == %q && %s", front.ID, listeners)
			// Its agent cannot be told to let go of the VIPs, so it must not be heard claiming them.
			if wanted.Held() && front.Address.Is4() {
				drop("from-lport", "inport == %q && (ip.proto == 112 || arp.spa == %s)", front.ID,
					sets.Braced(slices.DeleteFunc(wanted.FrontSettings().Held, netip.Addr.Is6)))
			} else if wanted.Held() {
				drop("from-lport", "inport == %q && ip.proto == 112", front.ID)
			}
		}
	}
	return due
}

// denial matches a listener's unwanted packets of one family, if there can be any. It may need a set.
//
// Open vSwitch gives a fragment the port 0 until connection tracking has reassembled it, which on a
// provider network happens only in the router, after the filter. So the match includes that port.
func denial(id string, listener messages.Listener, f family, frontendIPs []netip.Addr, inline bool) (match string, set stored.SourceSet) {
	targets := slices.DeleteFunc(slices.Clone(frontendIPs), func(address netip.Addr) bool { return !f.all.Contains(address) })
	if len(targets) == 0 || len(listener.AllowedCIDRs) == 0 {
		return "", set
	}
	denied := sets.Complement(f.all, listener.AllowedCIDRs)
	for first := range denied {
		match = fmt.Sprintf("%s.dst == %s && %s.dst == {0, %d}", f.field, sets.Braced(targets), listener.Protocol, listener.Port)
		switch {
		case first == f.all:
			return match, set
		case inline:
			return fmt.Sprintf("%s && %s.src == %s", match, f.field, sets.Braced(slices.Collect(denied))), set
		}
		name := fmt.Sprintf("ovnlb_%.12x", sha256.Sum256([]byte(id+f.field+sets.Braced(listener.AllowedCIDRs))))
		return fmt.Sprintf("%s && %s.src == $%s", match, f.field, name), stored.SourceSet{Name: name, Within: f.all, Allowed: listener.AllowedCIDRs}
	}
	return "", set
}

// filterGroups copies the filters of allowed_cidrs into port groups. The routers' own ports tie a group to their
// switches. Those that lead into the load balancer's switches share one group, and the other entrances another.
func filterGroups(id string, due []stored.Filter, h locate.Attachments, facts observed.Facts) (groups []stored.FilterGroup) {
	if len(due) == 0 || facts.RollingBack() {
		return nil
	}
	for _, direction := range []string{"from-lport", "to-lport"} {
		var copies []stored.Filter
		var rows []string
		switches, seen := map[string]bool{}, map[string]bool{}
		for _, filter := range due {
			if filter.Direction == direction {
				if switches[filter.Switch] = true; !seen[filter.Match] {
					copies, seen[filter.Match] = append(copies, filter), true
				}
			}
		}
		for _, router := range h.Routers {
			for _, port := range facts.RouterPorts(router) {
				if port.PeerRow != "" && switches[observed.SwitchName(port.NetworkID)] {
					rows = append(rows, port.PeerRow)
				}
			}
		}
		if len(rows) > 0 {
			groups = append(groups, stored.NewFilterGroup(id, sets.Sorted(rows), copies))
		}
	}
	return groups
}
