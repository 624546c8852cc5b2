package lb

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// Topology is the topology around a load balancer that is not Stamped. Only a difference
// between two of them moves its attachments, so the first look at it changes no traffic.
type Topology struct {
	attachments
	nats []string
	// overlooked holds the members that were down in a way that the incumbent does not notice. It is
	// nil until this daemon has judged the rows.
	overlooked map[string]bool
}

// Follow derives the goal for rows whose intent is not ours to trust. It keeps them as they are,
// except for health, floating IPs, and whatever has come or gone since the earlier topology.
func Follow(state State, stored Stored, earlier *Topology, world World) (Goal, *Topology) {
	intent := stored.Intent
	floating := floatingIPs(intent.VIPs, world)
	now := topologyOf(state, intent, len(floating.all()) > 0, world)
	earlier = cmp.Or(earlier, now)
	look := healthLook{stored: stored, facts: world, earlier: earlier.overlooked, now: map[string]bool{}}
	if world.Judge {
		now.overlooked = look.now
	}
	// Filters cannot be derived from altered rows, so nothing new may be exposed meanwhile.
	frozen := len(state.Filters) > 0 ||
		slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return len(l.AllowedCIDRs) > 0 })

	goal := Goal{State: State{ID: state.ID, Filters: state.Filters, Sets: state.Sets}, Centralise: without(now.nats, earlier.nats)}
	if !world.RollingBack() {
		goal.Auxiliary = state.Auxiliary
	}
	health := map[string]messages.Operating{}
	maps.Copy(health, stored.Health)
	for _, row := range state.Rows {
		row.ExternalIDs, row.Mappings = maps.Clone(row.ExternalIDs), bracketMappings(row.Mappings)
		if world.Judge {
			look.follow(&row, health)
		}
		if !frozen {
			followFloatingIPs(&row, intent.VIPs, floating)
			followRouters(&row, earlier.attachments, now.attachments)
		}
		goal.Rows = append(goal.Rows, row)
	}
	goal.Tree = stored.tree(health)
	return goal, now
}

func topologyOf(state State, intent Intent, exposed bool, facts Facts) *Topology {
	sites, members := []site{}, guessMemberSites(state.Rows, intent)
	for _, vip := range intent.VIPs {
		if port, ok := facts.Port(vip.PortID); ok {
			sites = append(sites, site{port.NetworkID, vip.Address})
		}
	}
	s := &Topology{attachments: attachmentsOf(append(sites, members...), intent.VIPs, facts)}
	if exposed {
		s.nats = distributedNATs(members, facts)
	}
	return s
}

// guessMemberSites pairs each member with each network in ls_refs, since foreign rows do not say
// which is whose. A wrong pair matches no port and no router.
func guessMemberSites(rows []Row, intent Intent) (sites []site) {
	for _, networkID := range countedNetworks(rows) {
		for _, member := range intent.memberSites() {
			sites = append(sites, site{networkID, member.address})
		}
	}
	return sites
}

func countedNetworks(rows []Row) (networkIDs []string) {
	for _, row := range rows {
		var counts map[string]int
		_ = json.Unmarshal([]byte(row.ExternalIDs[keySwitches]), &counts) // absent on a provider network
		for name := range counts {
			networkIDs = append(networkIDs, NetworkOf(name))
		}
	}
	return sorted(networkIDs)
}

// healthLook is one look at the members of rows that are not Stamped.
type healthLook struct {
	stored       Stored
	facts        Facts
	earlier, now map[string]bool
}

// news returns a member's status, or nothing if the row is to stay as it is. A member that was
// already overlooked at the first look is left alone, because that look must write nothing that the
// incumbent would not have written.
func (l healthLook) news(memberID string, w witnesses) messages.Operating {
	was := l.stored.verdictOf(memberID)
	if was.down && (l.earlier == nil || l.earlier[memberID]) {
		was.reason = reasonHostSilent // foreign rows store no reason, and a host that is late may be the cause
	}
	switch v := w.judge(was, 0); {
	case v.overlooked():
		l.now[memberID] = true
		if w.probe.Verdict != messages.Down && (l.earlier == nil || l.earlier[memberID]) {
			return ""
		}
		return messages.Down
	case v.down:
		return messages.Down
	case v.reason == reasonPassing || l.earlier[memberID]:
		return messages.Online
	}
	return ""
}

// follow stores a status only where it contradicts the row.
func (l healthLook) follow(row *Row, health map[string]messages.Operating) {
	changed := map[string]messages.Operating{}
	for _, pool := range l.stored.Intent.Pools {
		if pool.Monitor == nil || pool.Protocol != cmp.Or(row.Protocol, messages.TCP) {
			continue
		}
		for _, member := range pool.Members {
			mapping := row.Mappings[bracketed(member.Address)]
			if mapping == "" || member.Disabled || health[member.ID] == messages.Offline {
				continue
			}
			status := l.news(member.ID, witnessesOf(member, pool.Protocol, mapping, l.facts))
			if status != "" && (status == messages.Down) != (health[member.ID] == messages.Down) {
				changed[member.ID] = status
			}
		}
	}
	if len(changed) > 0 {
		stored, _ := parseHealth(row.ExternalIDs[keyMemberStatus]) // rows that do not parse are not followed
		own := map[string]messages.Operating{}
		maps.Copy(own, stored)
		maps.Copy(own, changed)
		maps.Copy(health, changed)
		row.ExternalIDs[keyMemberStatus] = formatJSON("", own)
	}
}

// followFloatingIPs gives a new floating IP the entries and checks of its VIP, and removes an old one's.
func followFloatingIPs(row *Row, vips []messages.VIP, due floating) {
	had := row.FloatingIPs()
	wanted := splitList(joinAddresses(due.all()))
	if slices.Equal(sorted(had), sorted(wanted)) {
		return
	}
	due.store(row.ExternalIDs, row.ExternalIDs)
	entries, checks := map[string]string{}, slices.Clone(row.Checks)
	maps.Copy(entries, row.VIPs)
	for _, address := range append(had, wanted...) {
		if slices.Contains(had, address) && slices.Contains(wanted, address) {
			continue
		}
		maps.DeleteFunc(entries, func(key, _ string) bool { return strings.HasPrefix(key, address+":") })
		checks = slices.DeleteFunc(checks, func(check Check) bool { return check.isFor(address) })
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
			if check.isFor(vip) {
				ids := map[string]string{}
				maps.Copy(ids, check.ExternalIDs)
				ids[keyCheckAddress] = fip
				checks = append(checks, Check{VIP: strings.Replace(check.VIP, vip, fip, 1), Options: check.Options, ExternalIDs: ids})
			}
		}
	}
	row.VIPs, row.Checks = entries, checks
}

func (c Check) isFor(address string) bool {
	if c.VIP == "" {
		return c.ExternalIDs[keyCheckAddress] == address
	}
	return c.VIP == address || strings.HasPrefix(c.VIP, address+":")
}

func followRouters(row *Row, earlier, now attachments) {
	shift := func(names, earlier, now []string) []string {
		return sorted(append(without(names, without(earlier, now)), without(now, earlier)...))
	}
	row.Switches = shift(row.Switches, earlier.switches, now.switches)
	row.Routers = shift(row.Routers, earlier.routers, now.routers)
	if listed := row.ExternalIDs[keyRouters]; !slices.Equal(earlier.routers, now.routers) {
		setKey(row.ExternalIDs, keyRouters, formatList(listed, shift(splitList(listed), earlier.routers, now.routers)))
	}
}

// bracketMappings mends the IPv6 mappings of providers 5 and 6, which OVN ignores.
func bracketMappings(old map[string]string) map[string]string {
	mended := maps.Clone(old)
	for key, value := range old {
		address, _ := netip.ParseAddr(key)
		if portID, source := parseMapping(value); address.Is6() && source.IsValid() {
			delete(mended, key)
			mended[bracketed(address)] = cmp.Or(old[bracketed(address)], portID+":"+bracketed(source))
		}
	}
	return mended
}
