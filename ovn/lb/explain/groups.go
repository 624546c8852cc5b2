package explain

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
)

// securityGroups puts into words whom the member's port admits.
func (e *explainer) securityGroups(member messages.Member, port observed.Port) {
	groups, read := e.evidence.Ports[port.ID]
	if !read && health.Probed(e.pool) { // The cache has those that the status depends on.
		groups, read = e.world.SecurityGroups(port.ID)
		read = read && len(groups.Rules) > 0
	}
	if !read {
		e.note(port.ID != "" && len(e.evidence.Ports) > 0,
			"its security groups were not checked, because there are so many members: explain it by its own id")
		return
	}
	a := e.paths.EntryTo(member, groups)
	if len(a.Obscure) > 0 {
		e.note(true, "its security groups were not checked, because of the rule %#q", a.Obscure[0])
		return
	}
	e.checked("its security groups")
	if !a.Filtered {
		return
	}
	e.note(a.Stateless, "its security group is stateless, so the replies need an egress rule of their own")
	inside, outside := a.Inside, a.Outside
	subject := describeGroups(groups.IDs)
	service := fmt.Sprintf("%s port %d", strings.ToUpper(string(e.pool.Protocol)), member.Port)
	if a.Obstacle == paths.GroupAdmitsNobody {
		e.blocked(true, "%s no client on %s", subject, service)
		if len(outside) > 0 || len(inside) == 0 {
			inside = e.paths.Allowed(paths.Everywhere(member.Address))
		}
		e.admit(e.pool.Protocol, member.Endpoint(), port.ID, groups.IDs, inside)
		return
	}
	shut := slices.DeleteFunc(slices.Clone(inside), func(client netip.Prefix) bool {
		return len(a.Groups) > 0 || slices.ContainsFunc(a.Prefixes, client.Overlaps)
	})
	limit := fmt.Sprintf("%s only %s on %s", subject, a.Sources, service)
	const shutsOut = "%s, which shuts out the clients %s: members see each client's own address"
	switch {
	case a.Obstacle == paths.GroupAdmitsNobodyOutside:
		e.hindered(true, shutsOut, limit, "outside the cloud")
		e.admit(e.pool.Protocol, member.Endpoint(), port.ID, groups.IDs, outside)
	case len(shut) > 0:
		e.hindered(true, shutsOut, limit, "in "+sets.Braced(shut))
		e.admit(e.pool.Protocol, member.Endpoint(), port.ID, groups.IDs, shut)
	default:
		e.note(slices.ContainsFunc(slices.Concat(inside, outside), func(client netip.Prefix) bool {
			return !sets.Covers(a.Prefixes, client)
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

// admit adds the commands that let the clients in. An id that is not safe in a command is left out.
func (e *explainer) admit(protocol messages.Protocol, target netip.AddrPort, portID string, groupIDs []string, clients []netip.Prefix) {
	group := "GROUP"
	if len(groupIDs) > 0 && messages.ValidID(groupIDs[0]) {
		group = groupIDs[0]
	} else if len(groupIDs) == 0 && messages.ValidID(portID) {
		e.Remedies = append(e.Remedies, "openstack port set --security-group GROUP "+portID)
	}
	ethertype := "IPv4"
	if target.Addr().Is6() {
		ethertype = "IPv6"
	}
	for _, prefix := range clients {
		e.Remedies = append(e.Remedies, "openstack security group rule create "+fmt.Sprintf(
			"--ingress --ethertype %s --protocol %s --dst-port %d --remote-ip %s %s",
			ethertype, protocol, target.Port(), prefix, group))
	}
}
