package paths

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// Entry compares the clients that can reach the VIP with those that a member's port admits. A member sees each
// client's own address, so a rule for the load balancer's subnet is not enough.
type Entry struct {
	Admission
	// Inside and Outside are the clients' ranges. They are set only if the port filters by rules that are understood.
	Inside, Outside []netip.Prefix
	// Obstacle is empty if the groups admit some of the clients, since they may shut the others out on purpose.
	Obstacle Obstacle
}

func (p Pool) EntryTo(member messages.Member, groups observed.SecurityGroups) Entry {
	e := Entry{Admission: Admit(groups, p.Protocol, member.Endpoint())}
	if !e.Filtered || len(e.Obscure) > 0 || slices.Contains(e.Prefixes, Everywhere(member.Address)) {
		return e
	}
	e.Inside, e.Outside = p.clients(member.Address)
	admitsOutside := func(admitted netip.Prefix) bool {
		return p.reachesOutside(admitted, e.Inside) && slices.ContainsFunc(e.Outside, admitted.Overlaps)
	}
	switch {
	case len(e.Prefixes)+len(e.Groups) == 0:
		e.Obstacle = GroupAdmitsNobody
	case len(e.Outside) > 0 && !slices.ContainsFunc(e.Prefixes, admitsOutside):
		e.Obstacle = GroupAdmitsNobodyOutside
	}
	return e
}

// clients returns the ranges of one family from which the pool's listeners can be reached.
func (p Pool) clients(like netip.Addr) (inside, outside []netip.Prefix) {
	exposed := false
	for _, vip := range p.VIPsFor(like) {
		port, _ := p.Facts.Port(vip.PortID)
		_, provider := p.Facts.Switch(port.NetworkID)
		exposed = exposed || provider || port.FloatingIP.IsValid() && like.Is4()
	}
	for _, port := range p.routerPorts() {
		// IPv6 has no floating IPs: a gateway of that family is the way in.
		exposed = exposed || port.Gateway && like.Is6() && slices.ContainsFunc(port.Prefixes, isGlobalIPv6)
		for _, prefix := range port.Prefixes {
			if !port.Gateway && prefix.Addr().Is4() == like.Is4() && !slices.Contains(inside, prefix) {
				inside = append(inside, p.Allowed(prefix)...)
			}
		}
	}
	if exposed {
		outside = slices.DeleteFunc(p.Allowed(Everywhere(like)), func(prefix netip.Prefix) bool {
			return !p.reachesOutside(prefix, inside)
		})
	}
	slices.SortFunc(inside, netip.Prefix.Compare)
	return slices.Compact(inside), outside
}

func isGlobalIPv6(prefix netip.Prefix) bool {
	return prefix.Addr().Is6() && prefix.Addr().IsGlobalUnicast()
}

func (p Pool) routerPorts() (ports []observed.RouterPort) {
	for _, router := range p.Routers {
		ports = append(ports, p.Facts.RouterPorts(router)...)
	}
	return ports
}

// reachesOutside reports whether a range holds addresses of an external network or of the internet.
func (p Pool) reachesOutside(prefix netip.Prefix, inside []netip.Prefix) bool {
	external := slices.ContainsFunc(p.routerPorts(), func(port observed.RouterPort) bool {
		return port.Gateway && slices.ContainsFunc(port.Prefixes, prefix.Overlaps)
	})
	return external || !prefix.Addr().IsPrivate() && !sets.Covers(inside, prefix)
}

// Allowed returns the parts of a range that the allowed_cidrs of the pool's listeners let through.
func (p Pool) Allowed(clients netip.Prefix) (parts []netip.Prefix) {
	for _, listener := range p.LoadBalancer.Listeners {
		if listener.PoolID != p.ID || listener.Disabled {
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
