package explain

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// securityGroups compares the clients that can reach the VIP with those that the member's port admits.
// A member sees each client's own address, so a rule for the load balancer's subnet is not enough.
func (e *explainer) securityGroups(member messages.Member, port observed.Port) {
	groups, read := e.evidence.Ports[port.ID]
	if !read {
		e.note(port.ID != "" && len(e.evidence.Ports) > 0,
			"its security groups were not checked, because there are so many members: explain it by its own id")
		return
	}
	a := packet{e.pool.Protocol, member.Endpoint()}.admission(groups.Rules, e.evidence.AddressSets)
	if len(a.obscure) > 0 {
		e.note(true, "its security groups were not checked, because of the rule %#q", a.obscure[0])
		return
	}
	e.checked("its security groups")
	if !a.filtered {
		return
	}
	e.note(a.stateless, "its security group is stateless, so the replies need an egress rule of their own")
	inside, outside := e.clients(member.Address)
	subject := describeGroups(groups.IDs)
	service := fmt.Sprintf("%s port %d", strings.ToUpper(string(e.pool.Protocol)), member.Port)
	if len(a.prefixes)+len(a.groups) == 0 {
		e.blocked(true, "%s no client on %s", subject, service)
		if len(outside) > 0 || len(inside) == 0 {
			inside = append(inside[:0], e.allowed(everywhere(member.Address))...)
		}
		e.admit(member, port, groups.IDs, inside)
		return
	}
	shut := slices.DeleteFunc(slices.Clone(inside), func(client netip.Prefix) bool {
		return len(a.groups) > 0 || slices.ContainsFunc(a.prefixes, client.Overlaps)
	})
	shutOutside := len(outside) > 0 && !slices.ContainsFunc(a.prefixes, func(admitted netip.Prefix) bool {
		return e.reachesOutside(admitted, inside) && slices.ContainsFunc(outside, admitted.Overlaps)
	})
	limit := fmt.Sprintf("%s only %s on %s", subject, a.sources, service)
	const shutsOut = "%s, which shuts out the clients %s: members see each client's own address"
	switch {
	case shutOutside:
		e.hindered(true, shutsOut, limit, "outside the cloud")
		e.admit(member, port, groups.IDs, outside)
	case len(shut) > 0:
		e.hindered(true, shutsOut, limit, "in "+sets.Braced(shut))
		e.admit(member, port, groups.IDs, shut)
	default:
		e.note(slices.ContainsFunc(slices.Concat(inside, outside), func(client netip.Prefix) bool {
			return !sets.Covers(a.prefixes, client)
		}), "%s", limit)
	}
}

func describeGroups(ids []string) string {
	switch len(ids) {
	case 0:
		return "its port has port security and no security group, and so admits"
	case 1:
		return "its security group " + ids[0] + " admits"
	}
	return "its security groups " + strings.Join(ids, ", ") + " admit"
}

func (s sources) String() string {
	var parts []string
	for _, prefix := range s.prefixes {
		parts = append(parts, prefix.String())
	}
	for _, group := range s.groups {
		parts = append(parts, "the ports of group "+group)
	}
	return strings.Join(sets.Sorted(parts), ", ")
}

// clients returns the ranges of one family from which the pool's listeners can be reached.
func (e *explainer) clients(like netip.Addr) (inside, outside []netip.Prefix) {
	exposed := false
	for _, vip := range e.vipsFor(like) {
		port, _ := e.world.Port(vip.PortID)
		_, provider := e.world.Switch(port.NetworkID)
		exposed = exposed || provider || port.FloatingIP.IsValid() && like.Is4()
	}
	for _, port := range e.routerPorts() {
		// IPv6 has no floating IPs: a gateway of that family is the way in.
		exposed = exposed || port.Gateway && like.Is6() && slices.ContainsFunc(port.Prefixes, isGlobalIPv6)
		for _, prefix := range port.Prefixes {
			if !port.Gateway && prefix.Addr().Is4() == like.Is4() && !slices.Contains(inside, prefix) {
				inside = append(inside, e.allowed(prefix)...)
			}
		}
	}
	if exposed {
		outside = slices.DeleteFunc(e.allowed(everywhere(like)), func(p netip.Prefix) bool {
			return !e.reachesOutside(p, inside)
		})
	}
	slices.SortFunc(inside, netip.Prefix.Compare)
	return slices.Compact(inside), outside
}

func isGlobalIPv6(prefix netip.Prefix) bool {
	return prefix.Addr().Is6() && prefix.Addr().IsGlobalUnicast()
}

func (e *explainer) routerPorts() (ports []observed.RouterPort) {
	for _, router := range e.row.Routers {
		ports = append(ports, e.world.RouterPorts(router)...)
	}
	return ports
}

// reachesOutside reports whether a range holds addresses of an external network or of the internet.
func (e *explainer) reachesOutside(prefix netip.Prefix, inside []netip.Prefix) bool {
	external := slices.ContainsFunc(e.routerPorts(), func(port observed.RouterPort) bool {
		return port.Gateway && slices.ContainsFunc(port.Prefixes, prefix.Overlaps)
	})
	return external || !prefix.Addr().IsPrivate() && !sets.Covers(inside, prefix)
}

// allowed returns the parts of a range that the allowed_cidrs of the pool's listeners let through.
func (e *explainer) allowed(clients netip.Prefix) (parts []netip.Prefix) {
	for _, listener := range e.stored.Intent.Listeners {
		if listener.PoolID != e.pool.ID || listener.Disabled {
			continue
		}
		if len(listener.AllowedCIDRs) == 0 || sets.Covers(listener.AllowedCIDRs, clients) {
			return []netip.Prefix{clients}
		}
		for _, prefix := range listener.AllowedCIDRs {
			if prefix.Overlaps(clients) && !slices.Contains(parts, prefix) {
				parts = append(parts, prefix)
			}
		}
	}
	return parts
}

// admit adds the commands that let the clients in. An id that is not safe in a command is left out.
func (e *explainer) admit(member messages.Member, port observed.Port, groupIDs []string, clients []netip.Prefix) {
	group := "GROUP"
	if len(groupIDs) > 0 && messages.ValidID(groupIDs[0]) {
		group = groupIDs[0]
	} else if len(groupIDs) == 0 && messages.ValidID(port.ID) {
		e.Remedies = append(e.Remedies, "openstack port set --security-group GROUP "+port.ID)
	}
	ethertype := "IPv4"
	if member.Address.Is6() {
		ethertype = "IPv6"
	}
	for _, prefix := range clients {
		e.Remedies = append(e.Remedies, "openstack security group rule create "+fmt.Sprintf(
			"--ingress --ethertype %s --protocol %s --dst-port %d --remote-ip %s %s",
			ethertype, e.pool.Protocol, member.Port, prefix, group))
	}
}
