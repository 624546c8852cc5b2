package model

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// filter is a drop ACL that names a load balancer.
type filter struct{ loadBalancerID, networkID, direction, match string }

// packet maps the fields of OVN's match language to values.
type packet map[string]string

func readFilters(c *cloud.Cloud) (filters []filter) {
	tables := c.NB.Read(ovsdb.Select("Logical_Switch", []string{"name", "acls"}), ovsdb.Select("ACL", nil, ovsdb.Equal("action", "drop")))
	for _, datapath := range tables[0] {
		networkID, acls := strings.TrimPrefix(datapath.Text("name"), cloud.OVNName("")), datapath.Set("acls")
		for _, acl := range tables[1] {
			if id := acl.Map("external_ids")["ovnlb:load_balancer"]; id != "" && slices.Contains(acls, acl.Text("_uuid")) {
				filters = append(filters, filter{id, networkID, acl.Text("direction"), acl.Text("match")})
			}
		}
	}
	return filters
}

// readCopies finds the filters in port groups, once for each switch that has one of the group's ports.
func readCopies(c *cloud.Cloud) (copies []filter) {
	tables := c.NB.Read(ovsdb.Select("Port_Group", nil), ovsdb.Select("Logical_Switch", []string{"name", "ports"}),
		ovsdb.Select("ACL", nil, ovsdb.Equal("action", "drop")))
	for _, group := range tables[0] {
		rest, ours := strings.CutPrefix(group.Text("name"), "ovnlb_filter_")
		_, id, _ := strings.Cut(strings.ReplaceAll(rest, "_", "-"), "-")
		for _, datapath := range tables[1] {
			applies := ours && slices.ContainsFunc(group.Set("ports"), func(port string) bool { return slices.Contains(datapath.Set("ports"), port) })
			for _, acl := range tables[2] {
				if applies && slices.Contains(group.Set("acls"), acl.Text("_uuid")) {
					copies = append(copies, filter{id, strings.TrimPrefix(datapath.Text("name"), cloud.OVNName("")), acl.Text("direction"), acl.Text("match")})
				}
			}
		}
	}
	return copies
}

// matches evaluates a conjunction of "field == value" and "field == {values}".
func (f filter) matches(p packet) bool {
	for term := range strings.SplitSeq(f.match, " && ") {
		field, values, _ := strings.Cut(term, " == ")
		holds := slices.ContainsFunc(strings.Split(strings.Trim(values, "{}"), ", "), func(value string) bool {
			if prefix, err := netip.ParsePrefix(value); err == nil {
				address, _ := netip.ParseAddr(p[field])
				return prefix.Contains(address)
			}
			return strings.Trim(value, `"`) == p[field]
		})
		if !holds {
			return false
		}
	}
	return true
}

// entrance is a place where a client's packet can reach a load balancer: its own networks, or a
// router's port on any other.
type entrance struct{ networkID, direction, routerPortID string }

func (w *world) entrances(lb *cloud.LoadBalancer) (found []entrance) {
	networks, routers := w.reach(lb)
	for _, id := range networks {
		found = append(found, entrance{id, "from-lport", ""})
	}
	for _, port := range w.ports {
		if slices.Contains(routers, port.DeviceID) && !slices.Contains(networks, port.NetworkID) {
			found = append(found, entrance{port.NetworkID, "to-lport", port.ID})
		}
	}
	return found
}

// auditFilters tries the switches' own filters, and then their copies alone wherever a router has a port.
func (w *world) auditFilters(lb *cloud.LoadBalancer) []Finding {
	_, routers := w.reach(lb)
	routed := slices.DeleteFunc(w.entrances(lb), func(e entrance) bool {
		return !slices.ContainsFunc(w.ports, func(p cloud.Port) bool { return p.NetworkID == e.networkID && slices.Contains(routers, p.DeviceID) })
	})
	return append(w.tryFilters(lb, w.filters, w.entrances(lb)), w.tryFilters(lb, w.copies, routed)...)
}

// tryFilters sends packets from inside and just outside each allowed range, through each entrance.
func (w *world) tryFilters(lb *cloud.LoadBalancer, filters []filter, entrances []entrance) (findings []Finding) {
	own := slices.DeleteFunc(slices.Clone(filters), func(f filter) bool { return f.loadBalancerID != lb.ID })
	for _, listener := range lb.Listeners {
		for _, front := range w.fronts(lb) {
			family := map[bool]string{false: "ip4", true: "ip6"}[isIPv6(front)]
			for source, allowed := range sources(listener, isIPv6(front)) {
				for _, e := range entrances {
					port := strings.ToLower(listener.Protocol) + ".dst"
					p := packet{family + ".src": source.String(), family + ".dst": front, "outport": e.routerPortID}
					dropped := func(number int) bool {
						p[port] = strconv.Itoa(number)
						return slices.ContainsFunc(own, func(f filter) bool {
							return f.networkID == e.networkID && f.direction == e.direction && f.matches(p)
						})
					}
					// A fragment shows the port 0.
					if dropped(listener.Port) == allowed || !allowed && !dropped(0) {
						findings = append(findings, Finding{WrongFilter, lb.ID, fmt.Sprintf("%v at %v: dropped is %t", p, e, allowed)})
					}
				}
			}
		}
	}
	return findings
}

// sources says for some addresses of one family whether the listener must accept them.
func sources(listener *cloud.Listener, ipv6 bool) map[netip.Addr]bool {
	addresses := []netip.Addr{netip.MustParseAddr("198.51.100.7"), netip.MustParseAddr("2001:db8:7::7")}
	var ranges []netip.Prefix
	for _, cidr := range listener.AllowedCIDRs {
		prefix := netip.MustParsePrefix(cidr)
		ranges, addresses = append(ranges, prefix), append(addresses, prefix.Addr(), prefix.Addr().Prev())
	}
	verdicts := map[netip.Addr]bool{}
	for _, address := range addresses {
		if address.IsValid() && address.Is6() == ipv6 {
			verdicts[address] = ranges == nil || slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
		}
	}
	return verdicts
}

// leakedFilters finds those that no load balancer needs where they are, and repeated ones.
func (w *world) leakedFilters() (findings []Finding) {
	type place struct{ loadBalancerID, networkID string }
	needed := map[place]bool{}
	for _, lb := range w.living {
		if slices.ContainsFunc(lb.Listeners, func(l *cloud.Listener) bool { return len(l.AllowedCIDRs) > 0 }) {
			for _, e := range w.entrances(lb) {
				needed[place{lb.ID, e.networkID}] = true
			}
		}
	}
	for _, filters := range [][]filter{w.filters, w.copies} {
		seen := map[filter]bool{}
		for _, f := range filters {
			if seen[f] || !needed[place{f.loadBalancerID, f.networkID}] {
				findings = append(findings, Finding{Leak, f.loadBalancerID, fmt.Sprintf("filter on %s: %s", f.networkID, f.match)})
			}
			seen[f] = true
		}
	}
	return findings
}
