package lb

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// Topology is the topology around a load balancer that is not Stamped. Only a difference
// between two of them moves its attachments, so the first look at it changes no traffic.
type Topology struct {
	locate.Attachments
	nats []string
	// overlooked holds the members that were down in a way that the incumbent does not notice. It is
	// nil until this daemon has judged the rows.
	overlooked map[string]bool
}

// Follow derives the goal for rows whose intent is not ours to trust. It keeps them as they are,
// except for health, floating IPs, and whatever has come or gone since the earlier topology.
func Follow(state stored.State, decoded stored.Stored, earlier *Topology, world observed.World) (Goal, *Topology) {
	intent := decoded.Intent
	floating := locate.FloatingIPs(intent.VIPs, world)
	now := topologyOf(state, intent, len(floating.All()) > 0, world)
	earlier = cmp.Or(earlier, now)
	look := healthLook{stored: decoded, facts: world, earlier: earlier.overlooked, now: map[string]bool{}}
	if world.Judge {
		now.overlooked = look.now
	}
	// Filters cannot be derived from altered rows, so nothing new may be exposed meanwhile.
	frozen := len(state.Filters) > 0 || intent.Filtered()

	goal := Goal{State: stored.State{ID: state.ID, Filters: state.Filters, Sets: state.Sets}, Centralise: sets.Without(now.nats, earlier.nats)}
	if !world.RollingBack() {
		goal.Auxiliary, goal.Groups = state.Auxiliary, state.Groups
	}
	health := map[string]messages.Operating{}
	maps.Copy(health, decoded.Health)
	for _, row := range state.Rows {
		row.ExternalIDs, row.Mappings = maps.Clone(row.ExternalIDs), bracketMappings(row.Mappings)
		if world.Judge {
			look.follow(&row, health)
		}
		if !frozen {
			followFloatingIPs(&row, intent.VIPs, floating)
			followRouters(&row, earlier.Attachments, now.Attachments)
		}
		goal.Rows = append(goal.Rows, row)
	}
	goal.Tree = decoded.TreeWith(health)
	return goal, now
}

func topologyOf(state stored.State, intent intent.Intent, exposed bool, facts observed.Facts) *Topology {
	sites, members := []locate.Site{}, guessMemberSites(state.Rows, intent)
	for _, vip := range intent.VIPs {
		if port, ok := facts.Port(vip.PortID); ok {
			sites = append(sites, locate.Site{NetworkID: port.NetworkID, Address: vip.Address})
		}
	}
	s := &Topology{Attachments: locate.AttachmentsOf(append(sites, members...), intent.VIPs, facts)}
	if exposed {
		s.nats = locate.DistributedNATs(members, facts)
	}
	return s
}

// guessMemberSites pairs each member with each network in ls_refs, since foreign rows do not say
// which is whose. A wrong pair matches no port and no router.
func guessMemberSites(rows []stored.Row, intent intent.Intent) (sites []locate.Site) {
	for _, networkID := range stored.CountedNetworks(rows) {
		for _, member := range locate.MemberSites(intent) {
			sites = append(sites, locate.Site{NetworkID: networkID, Address: member.Address})
		}
	}
	return sites
}

// healthLook is one look at the members of rows that are not Stamped.
type healthLook struct {
	stored       stored.Stored
	facts        observed.Facts
	earlier, now map[string]bool
}

// news returns a member's status, or nothing if the row is to stay as it is. A member that was
// already overlooked at the first look is left alone, because that look must write nothing that the
// incumbent would not have written.
func (l healthLook) news(memberID string, w health.Witnesses) messages.Operating {
	was := l.stored.VerdictOf(memberID)
	if was.Down && (l.earlier == nil || l.earlier[memberID]) {
		was.Reason = health.ReasonHostSilent // foreign rows store no reason, and a host that is late may be the cause
	}
	switch v := w.Judge(was, 0); {
	case v.Overlooked():
		l.now[memberID] = true
		if w.Probe.Status != messages.Down && (l.earlier == nil || l.earlier[memberID]) {
			return ""
		}
		return messages.Down
	case v.Down:
		return messages.Down
	case v.Reason == health.ReasonPassing || l.earlier[memberID]:
		return messages.Online
	}
	return ""
}

// follow stores a status only where it contradicts the row.
func (l healthLook) follow(row *stored.Row, statuses map[string]messages.Operating) {
	changed := map[string]messages.Operating{}
	for _, pool := range l.stored.Intent.Pools {
		if pool.Monitor == nil || pool.Protocol != cmp.Or(row.Protocol, messages.TCP) {
			continue
		}
		for _, member := range pool.Members {
			mapping := row.Mappings[stored.Bracketed(member.Address)]
			if mapping == "" || member.Disabled || statuses[member.ID] == messages.Offline {
				continue
			}
			status := l.news(member.ID, health.WitnessesOf(member, pool.Protocol, stored.MappedPort(mapping), l.facts))
			if status != "" && (status == messages.Down) != (statuses[member.ID] == messages.Down) {
				changed[member.ID] = status
			}
		}
	}
	if len(changed) > 0 {
		maps.Copy(statuses, changed)
		stored.UpdateHealth(row.ExternalIDs, changed)
	}
}

// followFloatingIPs gives a new floating IP the entries and checks of its VIP, and removes an old one's.
func followFloatingIPs(row *stored.Row, vips []messages.VIP, due locate.Floating) {
	had := row.FloatingIPs()
	wanted := stored.SplitList(stored.JoinAddresses(due.All()))
	if slices.Equal(sets.Sorted(had), sets.Sorted(wanted)) {
		return
	}
	stored.SetFloatingIPs(due, row.ExternalIDs, row.ExternalIDs)
	entries, checks := map[string]string{}, slices.Clone(row.Checks)
	maps.Copy(entries, row.VIPs)
	for _, address := range append(had, wanted...) {
		if slices.Contains(had, address) && slices.Contains(wanted, address) {
			continue
		}
		maps.DeleteFunc(entries, func(key, _ string) bool { return strings.HasPrefix(key, address+":") })
		checks = slices.DeleteFunc(checks, func(check stored.Check) bool { return isFor(check, address) })
	}
	for i, address := range due {
		vip, fip := vips[i].Address.String(), address.String()
		if !address.IsValid() || slices.Contains(had, fip) {
			continue
		}
		for key, backends := range row.VIPs {
			if port, ok := strings.CutPrefix(key, vip+":"); ok {
				entries[fip+":"+port] = backends
			}
		}
		for _, check := range row.Checks {
			if isFor(check, vip) {
				ids := map[string]string{}
				maps.Copy(ids, check.ExternalIDs)
				ids[stored.KeyCheckAddress] = fip
				checks = append(checks, stored.Check{VIP: strings.Replace(check.VIP, vip, fip, 1), Options: check.Options, ExternalIDs: ids})
			}
		}
	}
	row.VIPs, row.Checks = entries, checks
}

func isFor(c stored.Check, address string) bool {
	if c.VIP == "" {
		return c.ExternalIDs[stored.KeyCheckAddress] == address
	}
	return c.VIP == address || strings.HasPrefix(c.VIP, address+":")
}

func followRouters(row *stored.Row, earlier, now locate.Attachments) {
	shift := func(names, earlier, now []string) []string {
		return sets.Sorted(append(sets.Without(names, sets.Without(earlier, now)), sets.Without(now, earlier)...))
	}
	row.Switches = shift(row.Switches, earlier.Switches, now.Switches)
	row.Routers = shift(row.Routers, earlier.Routers, now.Routers)
	if listed := row.ExternalIDs[stored.KeyRouters]; !slices.Equal(earlier.Routers, now.Routers) {
		stored.SetKey(row.ExternalIDs, stored.KeyRouters, stored.FormatList(listed, shift(stored.SplitList(listed), earlier.Routers, now.Routers)))
	}
}

// bracketMappings mends the IPv6 mappings of providers 5 and 6, which OVN ignores.
func bracketMappings(old map[string]string) map[string]string {
	mended := maps.Clone(old)
	for key, value := range old {
		address, _ := netip.ParseAddr(key)
		if portID, source := stored.ParseMapping(value); address.Is6() && source.IsValid() {
			delete(mended, key)
			mended[stored.Bracketed(address)] = cmp.Or(old[stored.Bracketed(address)], portID+":"+stored.Bracketed(source))
		}
	}
	return mended
}
