package namespace

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"ovnlb/messages"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Exit is a device with the router of its subnet, if there is one.
type Exit struct {
	Device
	Gateway netip.Addr
	Routes  []messages.Route
	// Front means that clients from anywhere arrive through it. There is at most one in each family.
	Front bool
	// Held has the VIPs that a front device may come to have.
	Held []netip.Prefix
}

// frontTable is the routing table, and the priority of the rule, for replies from a front address.
const frontTable = 100

// FrontMark sends a forwarded reply the same way. It is routed before it gets the front address back.
const FrontMark = 1

// PrepareForServer sets what a namespace with several ports and an unprivileged server needs.
func (n *Namespace) PrepareForServer() error {
	return n.inside(func() error {
		return errors.Join(
			sysctl("ipv4/ip_unprivileged_port_start", "0"), sysctl("ipv4/tcp_tw_reuse", "1"),
			// HAProxy listens at a VIP before the proxy holds it.
			sysctl("ipv4/ip_nonlocal_bind", "1"), sysctl("ipv6/ip_nonlocal_bind", "1"),
			// A flow to a member in the front subnet leaves through the device that it came in by.
			sysctl("ipv4/conf/all/send_redirects", "0"), sysctl("ipv4/conf/default/send_redirects", "0"),
			// A client in a member's subnet arrives through the front port, which is not the way to that subnet.
			sysctl("ipv4/conf/all/rp_filter", "0"), sysctl("ipv4/conf/default/rp_filter", "0"),
			// Port security drops ARP packets in which one port speaks for another's address.
			sysctl("ipv4/conf/all/arp_ignore", "1"), sysctl("ipv4/conf/all/arp_announce", "2"))
	})
}

// Route adds the subnets' own routes, and makes the first gateway in each family the default. It also sends whatever comes from a front
// address out of the front device. A reply to a client in a member's subnet would otherwise take that
// subnet's device, where port security drops it.
func (n *Namespace) Route(exits []Exit) error {
	return n.inside(func() error {
		return errors.Join(route(unix.AF_INET, exits), route(unix.AF_INET6, exits))
	})
}

func route(family int, exits []Exit) error {
	var routes, defaults []netlink.Route
	var rules []*netlink.Rule
	for _, exit := range exits {
		address := exit.Address.Addr()
		if address.Is4() != (family == unix.AF_INET) {
			continue
		}
		link, err := netlink.LinkByName(exit.InnerName)
		if err != nil {
			return err
		}
		through := func(table int, destination netip.Prefix, hop netip.Addr) netlink.Route {
			route := netlink.Route{LinkIndex: link.Attrs().Index, Dst: network(destination.Masked()), Table: table}
			if hop.IsValid() {
				route.Gw, route.Flags = hop.AsSlice(), unix.RTNH_F_ONLINK
			}
			return route
		}
		everywhere := netip.PrefixFrom(address, 0)
		if exit.Front {
			for _, own := range append([]netip.Prefix{exit.Address}, exit.Held...) {
				routes, rules = append(routes, through(frontTable, own, netip.Addr{})), append(rules, frontRule(family, own.Addr()))
			}
			rules = append(rules, frontRule(family, netip.Addr{}))
		}
		// Replies to the clients of a floating IP must pass the router, even if the subnet has another default route.
		if exit.Front && exit.Gateway.IsValid() {
			routes = append(routes, through(frontTable, everywhere, exit.Gateway))
		}
		for _, own := range exit.Routes {
			if exit.Front {
				routes = append(routes, through(frontTable, own.Destination, own.NextHop))
			}
			if !slices.ContainsFunc(exits, func(e Exit) bool { return e.Address.Masked() == own.Destination }) {
				routes = append(routes, through(unix.RT_TABLE_MAIN, own.Destination, own.NextHop))
			}
		}
		if exit.Gateway.IsValid() {
			defaults = append(defaults, through(unix.RT_TABLE_MAIN, everywhere, exit.Gateway))
		}
	}
	routes = append(routes, defaults...)
	err := errors.Join(setRoutes(family, routes), setRules(family, rules))
	if len(routes) == 0 && errors.Is(err, unix.EAFNOSUPPORT) { // The host has IPv6 switched off.
		return nil
	}
	return err
}

func network(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// setRoutes replaces each route in one step, so that no packet finds it missing. Of two routes to one
// destination, it takes the first.
func setRoutes(family int, wanted []netlink.Route) error {
	present, err := netlink.RouteListFiltered(family, &netlink.Route{Protocol: unix.RTPROT_STATIC},
		netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE)
	for at, route := range wanted {
		same := func(r netlink.Route) bool { return r.Table == route.Table && r.Dst.String() == route.Dst.String() }
		if slices.ContainsFunc(wanted[:at], same) {
			continue
		}
		i := slices.IndexFunc(present, same)
		if i < 0 || present[i].LinkIndex != route.LinkIndex || !present[i].Gw.Equal(route.Gw) {
			route.Protocol = unix.RTPROT_STATIC
			err = errors.Join(err, netlink.RouteReplace(&route))
		}
		present = slices.DeleteFunc(present, same)
	}
	for _, route := range present {
		route.Flags = 0 // A listed route has flags that a request may not.
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	return err
}

// frontRule is for what comes from an address, or without one for what is marked.
func frontRule(family int, source netip.Addr) *netlink.Rule {
	rule := netlink.NewRule()
	if rule.Family, rule.Table, rule.Priority = family, frontTable, frontTable; source.IsValid() {
		rule.Src = network(netip.PrefixFrom(source, source.BitLen()))
	} else {
		rule.Mark = FrontMark
	}
	return rule
}

func setRules(family int, wanted []*netlink.Rule) error {
	present, err := netlink.RuleList(family)
	for _, rule := range present {
		if rule.Table != frontTable {
			continue
		}
		if i := slices.IndexFunc(wanted, func(other *netlink.Rule) bool { return other.Src.String() == rule.Src.String() }); i >= 0 {
			wanted = slices.Delete(wanted, i, i+1)
		} else {
			err = errors.Join(err, netlink.RuleDel(&rule))
		}
	}
	for _, rule := range wanted {
		err = errors.Join(err, netlink.RuleAdd(rule))
	}
	return err
}
