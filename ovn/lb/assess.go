package lb

import (
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
)

// enforcement says who keeps connections away from the members of a pool that fail their probes.
type enforcement int

const (
	// byOVN is the usual case: the main row has the health checks.
	byOVN enforcement = iota
	// onTrial means that an auxiliary row probes until every member has had time to pass. OVN can
	// take healthy members for dead at first, and checks in the main row would then drop their traffic.
	onTrial
	// byDaemon means that an auxiliary row probes for good. OVN after 26.03 sends nothing to a
	// checked member before it has passed a probe, and this pool has one that cannot be probed.
	byDaemon
	// byAgents means that OVN does not probe at all: host agents do, and the daemon edits vips.
	byAgents
)

// trialSlack is the time allowed for a probe's result to travel from its chassis to the cache.
const trialSlack = 3 * time.Second

// assessment is a pool together with the verdicts on its members.
type assessment struct {
	messages.Pool
	// open means that some listener sends the pool traffic.
	open bool
	// probed is what the function of that name says, which has to look at every member.
	probed      bool
	enforcement enforcement
	// These have an entry for each member. They are zero for a member that is not probed.
	witnesses []witnesses
	verdicts  []verdict
	listed    []bool
	// backends holds the listed members in their order in vips, by whether they are IPv4.
	backends map[bool][]messages.Member
}

// probed reports whether anything probes the pool. OVN ignores the checks of an SCTP row.
func probed(pool messages.Pool) bool {
	return pool.Monitored() && (pool.Protocol != messages.SCTP || pool.ProbedByAgents())
}

// trialTime is enough for a second probe, in case the first is lost.
func trialTime(monitor *messages.Monitor) time.Duration {
	return time.Duration(monitor.Interval+monitor.Timeout)*time.Second + trialSlack
}

// assess judges the members of a pool, and notes their statuses in health.
func (r renderer) assess(pool messages.Pool, row, old Row, health map[string]messages.Operating) assessment {
	a := assessment{Pool: pool, probed: probed(pool), verdicts: make([]verdict, len(pool.Members))}
	a.open = slices.ContainsFunc(r.intent.Listeners, func(l messages.Listener) bool { return r.serves(l, pool) })
	if pool.Monitored() {
		a.witnesses = make([]witnesses, len(pool.Members))
		agents := pool.ProbedByAgents()
		for i, member := range pool.Members {
			if agents {
				a.witnesses[i] = agentWitnesses(member, pool, r.intent, r.world)
			} else if !member.Disabled {
				a.witnesses[i] = witnessesOf(member, pool.Protocol, row.Mappings[bracketed(member.Address)], r.world)
			}
		}
		a.enforcement = r.enforcementOf(a, row, old)
	}
	off := switchedOff(r.intent.LoadBalancer, pool)
	for i, member := range pool.Members {
		switch {
		case member.Disabled:
			health[member.ID] = messages.Offline
		case !pool.Monitored():
			health[member.ID] = messages.NoMonitor
		case drained(member, r.world.Features):
			health[member.ID] = messages.Draining
		default:
			key := bracketed(member.Address)
			a.verdicts[i], health[member.ID] = r.memberHealth(a, i, off, row.Mappings[key] != old.Mappings[key])
		}
	}
	return a
}

// memberHealth returns the verdict on an enabled member of a monitored pool, and the status to store.
func (r renderer) memberHealth(a assessment, i int, off, remapped bool) (verdict, messages.Operating) {
	id, w := a.Members[i].ID, a.witnesses[i]
	was, status := r.stored.verdictOf(id), r.stored.Health[id]
	settled := w.mapped && !w.port.Disabled && !remapped
	if !r.world.Judge && settled && (status == messages.Online || status == messages.Down) {
		return was, status
	}
	if off || !a.probed { // nothing would come of knowing that such a member is down
		w.port.Link, w.host = LinkUnknown, Host{}
		if w.byAgents {
			w = witnesses{mapped: true}
		}
	}
	var trial time.Duration
	if a.enforcement == onTrial {
		trial = trialTime(a.Monitor)
	}
	switch v := w.judge(was, trial); {
	case v.down:
		return v, messages.Down
	case off && (w.probe.Verdict == "" || !r.world.Judge && status == messages.NoMonitor):
		// OFFLINE is what Octavia is told, but stored it would mean "disabled" to the incumbent.
		return v, messages.NoMonitor
	default:
		return v, messages.Online
	}
}

// enforcementOf needs no stored state. A trial ends by putting the checks into the main row, and
// for a pool that has them only a change of its members begins one. So daemons cannot undo each other.
func (r renderer) enforcementOf(a assessment, row, old Row) enforcement {
	if a.ProbedByAgents() {
		return byAgents
	}
	if !a.open || !a.probed || r.world.RollingBack() {
		return byOVN
	}
	awaited, stranded := false, false
	for i, member := range a.Members {
		w := a.witnesses[i]
		if !w.mapped || drained(member, r.world.Features) || !r.hasFrontendFor(member) {
			continue
		}
		awaited = awaited || w.awaited(trialTime(a.Monitor)) && !r.stored.verdictOf(member.ID).down
		stranded = stranded || w.port.Unprobeable && w.probe.Verdict == messages.Down
	}
	switch {
	case awaited && (!r.checkedAlready(a.Pool, old) || r.hasNewLocalSource(a, row, old)):
		return onTrial
	case stranded:
		return byDaemon
	}
	return byOVN
}

// hasNewLocalSource reports whether a running member is about to get the pool's first probe from a localport.
func (r renderer) hasNewLocalSource(a assessment, row, old Row) bool {
	used, due := map[netip.Addr]bool{}, map[netip.Addr]string{}
	for i, member := range a.Members {
		key := bracketed(member.Address)
		_, source := parseMapping(row.Mappings[key])
		if w := a.witnesses[i]; w.probe.Exists || row.Mappings[key] == old.Mappings[key] {
			used[source] = true
		} else if w.port.Link == LinkUp {
			due[source] = w.port.NetworkID
		}
	}
	for source, networkID := range due {
		if origin, cached := r.world.PortAt(networkID, source); !used[source] && (origin.Local || !cached) {
			return true
		}
	}
	return false
}

func (r renderer) hasFrontendFor(member messages.Member) bool {
	return slices.ContainsFunc(r.frontendIPs, func(ip netip.Addr) bool { return ip.Is4() == member.Address.Is4() })
}

// checkedAlready reports whether a row lists some member of the pool under a health check.
func (r renderer) checkedAlready(pool messages.Pool, row Row) bool {
	checked := map[string]bool{}
	for _, check := range row.Checks {
		if id := check.ExternalIDs[keyCheckPool]; id == pool.ID || id == "" {
			for _, backend := range splitList(row.VIPs[check.VIP]) {
				checked[backend] = true
			}
		}
	}
	return slices.ContainsFunc(pool.Members, func(m messages.Member) bool {
		return !m.Disabled && checked[m.Endpoint().String()]
	})
}

// choose decides which members of each family belong in vips. In a row that pins clients to
// members, OVN's own skipping does not move a client that is already on a failed member.
func (a *assessment) choose(pinning bool, world World) {
	a.listed, a.backends = make([]bool, len(a.Members)), map[bool][]messages.Member{}
	for _, ipv4 := range []bool{true, false} {
		chosen := candidates(a.Pool, ipv4, a.verdicts, world.Features)
		has := func(test func(verdict) bool) bool {
			return slices.ContainsFunc(chosen, func(i int) bool { return test(a.verdicts[i]) })
		}
		healthy := has(func(v verdict) bool { return !v.down })
		// A host whose ovn-controller has stopped looks dead, but still forwards.
		hopeful := healthy || has(func(v verdict) bool { return v.reason == reasonHostSilent })
		backends := make([]messages.Member, 0, len(chosen))
		for _, i := range chosen {
			switch v := a.verdicts[i]; {
			case !v.down || !a.probed || world.RollingBack() && a.enforcement != byAgents:
				a.listed[i] = true
			case v.overlooked():
				a.listed[i] = (v.reason == reasonHostSilent || v.reason == reasonAgentsUnanswered) && !healthy
			default: // where it can stay, it returns without the help of any daemon
				a.listed[i] = !hopeful || !pinning && a.enforcement == byOVN
			}
			if a.listed[i] {
				backends = append(backends, a.Members[i])
			}
		}
		a.backends[ipv4] = backends
	}
}

// members returns those of one family whose position passes the test.
func (a assessment) members(ipv4 bool, test func(i int) bool) []messages.Member {
	var members []messages.Member
	for i, member := range a.Members {
		if member.Address.Is4() == ipv4 && test(i) {
			members = append(members, member)
		}
	}
	return members
}

// overlookedReasons collects what ovnlb:down must hold.
func overlookedReasons(pools []assessment) (reasons map[string]reason) {
	for _, a := range pools {
		for i, v := range a.verdicts {
			if !v.overlooked() {
				continue
			}
			if reasons == nil {
				reasons = map[string]reason{}
			}
			reasons[a.Members[i].ID] = v.reason
		}
	}
	return reasons
}
