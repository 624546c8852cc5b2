package lb

import (
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// enforcement says who keeps connections away from the members of a pool that fail their probes.
type enforcement int

const (
	// byOVN is the usual case: the main row has the health checks.
	byOVN enforcement = iota
	// onTrial means that an auxiliary row probes until every member has had time to pass. OVN can
	// take healthy members for dead at first, and checks in the main row would then drop their traffic.
	onTrial
	// byDaemon means that an auxiliary row probes for good, because this pool has a member that cannot be probed.
	// Under a check OVN sends nothing to one without a port, nor after 26.03 to one that has not passed a probe.
	byDaemon
	// byAgents means that OVN does not probe at all: host agents do, and the daemon edits vips.
	byAgents
)

// assessment is a pool together with the verdicts on its members.
type assessment struct {
	messages.Pool
	// open means that some listener sends the pool traffic.
	open bool
	// probed saves calling health.Probed again, which has to look at every member.
	probed      bool
	enforcement enforcement
	// These have an entry for each member. They are zero for a member that is not probed.
	witnesses []health.Witnesses
	verdicts  []health.Verdict
	listed    []bool
	// unproven marks the members that must pass a check first. It is nil if there are none.
	unproven []bool
	// backends has the listed members as a value of vips, by whether they are IPv4.
	backends map[bool]string
}

// assess judges the members of a pool, and notes their statuses in health.
func (r *renderer) assess(pool messages.Pool, row, old stored.Row, statuses map[string]messages.Operating) assessment {
	a := assessment{Pool: pool, probed: health.Probed(pool), verdicts: make([]health.Verdict, len(pool.Members))}
	a.open = slices.ContainsFunc(r.intent.Listeners, func(l messages.Listener) bool { return r.serves(l, pool) })
	if pool.Monitored() {
		a.witnesses = make([]health.Witnesses, len(pool.Members))
		agents := pool.ProbedByAgents()
		for i, member := range pool.Members {
			if agents {
				a.witnesses[i] = health.AgentWitnesses(member, pool, r.intent, r.world)
			} else if !member.Disabled {
				portID := stored.MappedPort(row.Mappings[stored.Bracketed(member.Address)])
				a.witnesses[i] = health.WitnessesOf(member, pool.Protocol, portID, r.world)
				a.witnesses[i].Beyond = !a.witnesses[i].Mapped && locate.Beyond(r.intent, member, r.world)
				if proxies.VouchedFor(r.asked, portID, r.world) {
					a.witnesses[i].Host = observed.Host{}
				}
			}
		}
		a.enforcement = r.enforcementOf(a, row, old)
	}
	off := intent.SwitchedOff(r.intent.LoadBalancer, pool)
	for i, member := range pool.Members {
		switch {
		case member.Disabled:
			statuses[member.ID] = messages.Offline
		case !pool.Monitored():
			statuses[member.ID] = messages.NoMonitor
		case Drained(member):
			statuses[member.ID] = messages.Draining
		default:
			key := stored.Bracketed(member.Address)
			a.verdicts[i], statuses[member.ID] = r.memberHealth(a, i, off, row.Mappings[key] != old.Mappings[key])
		}
	}
	if (a.open || pool.Proxied() && !off) && a.probed && !proxies.IsRelay(pool) && !r.world.RollingBack() {
		a.unproven = r.holdBack(a, statuses)
	}
	return a
}

// memberHealth returns the verdict on an enabled member of a monitored pool, and the status to store.
func (r *renderer) memberHealth(a assessment, i int, off, remapped bool) (health.Verdict, messages.Operating) {
	id, w := a.Members[i].ID, a.witnesses[i]
	was, status := r.stored.VerdictOf(id), r.stored.Health[id]
	sameTarget := w.Mapped && !w.Port.Disabled && !remapped
	if !r.world.Judge && sameTarget && (status == messages.Online || status == messages.Down) {
		return was, status
	}
	if !r.world.Judge && sameTarget && status == health.Unproven {
		return health.Verdict{Reason: health.ReasonUnprobed}, messages.Online // holdBack decides whether it still waits.
	}
	if off || !a.probed { // nothing would come of knowing that such a member is down
		w.Port.Link, w.Host = observed.LinkUnknown, observed.Host{}
		if w.ByAgents {
			w = health.Witnesses{Mapped: true}
		}
	}
	var trial time.Duration
	if a.enforcement == onTrial {
		trial = health.TrialTime(a.Monitor)
	}
	probed := was
	if was.Obstructed() { // Its probes have not been failing.
		probed = health.Verdict{}
	}
	v := w.Judge(probed, trial)
	if !v.Down && a.open && a.probed {
		v = r.judgePath(a, i, v, was)
	}
	switch {
	case v.Down:
		return v, messages.Down
	case a.probed && !off && (v.Reason == health.ReasonUnprobeable || !a.Proxied() && w.Unattended() && status != messages.Online):
		return v, health.Unchecked
	case off && (w.Probe.Status == "" || !r.world.Judge && status == messages.NoMonitor):
		// OFFLINE is what Octavia is told, but stored it would mean "disabled" to the incumbent.
		return v, messages.NoMonitor
	default:
		return v, messages.Online
	}
}

// judgePath overrules the verdict on a running member that its clients cannot reach.
func (r *renderer) judgePath(a assessment, i int, v, was health.Verdict) health.Verdict {
	port := a.witnesses[i].Port
	if a.Proxied() || proxies.IsRelay(a.Pool) || port.Link != observed.LinkUp {
		return v
	}
	pool := paths.Pool{Pool: a.Pool, LoadBalancer: r.intent.LoadBalancer, Routers: r.attachments.Routers, Facts: r.world}
	switch obstacle, sure := pool.ObstacleTo(a.Members[i], port); {
	case !sure && was.Obstructed():
		return was
	case sure && obstacle != "":
		return health.Verdict{Down: true, Reason: health.Reason(obstacle)}
	}
	return v
}

// holdBack finds the new and returning members that have yet to pass a check, while another member serves their clients.
func (r *renderer) holdBack(a assessment, statuses map[string]messages.Operating) (unproven []bool) {
	served := func(id string) bool { // Until its monitor came, a member served as NO_MONITOR.
		return slices.Contains([]messages.Operating{messages.Online, messages.NoMonitor, health.Unchecked}, r.stored.Health[id])
	}
	healthy := map[bool]bool{} // by whether the clients are IPv4
	for i, member := range a.Members {
		if v := a.verdicts[i]; !member.Disabled && !Drained(member) && !v.Down && (served(member.ID) || v.Reason == health.ReasonPassing && r.stored.Health[member.ID] != "") {
			healthy[a.Proxied() || member.Address.Is4()] = true
		}
	}
	for i, member := range a.Members {
		w := a.witnesses[i]
		awaited := a.verdicts[i].Reason == health.ReasonUnprobed && (w.ByAgents || w.Port.Link == observed.LinkUp)
		if awaited && !served(member.ID) && healthy[a.Proxied() || member.Address.Is4()] {
			if unproven == nil {
				unproven = make([]bool, len(a.Members))
			}
			unproven[i], statuses[member.ID] = true, health.Unproven
		}
	}
	return unproven
}

func (a assessment) isUnproven(i int) bool { return a.unproven != nil && a.unproven[i] }

// enforcementOf needs no stored state. A trial ends by putting the checks into the main row, and
// for a pool that has them only a change of its members begins one. So daemons cannot undo each other.
func (r *renderer) enforcementOf(a assessment, row, old stored.Row) enforcement {
	if a.ProbedByAgents() {
		return byAgents
	}
	if !a.open || !a.probed || r.world.RollingBack() {
		return byOVN
	}
	awaited, stranded := false, false
	for i, member := range a.Members {
		w := a.witnesses[i]
		if !w.Mapped && !w.Beyond || Drained(member) || !r.hasFrontendFor(member) {
			continue
		}
		awaited = awaited || w.Awaited(health.TrialTime(a.Monitor)) && !r.stored.VerdictOf(member.ID).Down
		stranded = stranded || w.Beyond || w.Port.Unprobeable && w.Probe.Status == messages.Down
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
func (r *renderer) hasNewLocalSource(a assessment, row, old stored.Row) bool {
	used, due := map[netip.Addr]bool{}, map[netip.Addr]string{}
	for i, member := range a.Members {
		key := stored.Bracketed(member.Address)
		_, source := stored.ParseMapping(row.Mappings[key])
		if w := a.witnesses[i]; w.Probe.Exists || row.Mappings[key] == old.Mappings[key] {
			used[source] = true
		} else if w.Port.Link == observed.LinkUp {
			due[source] = w.Port.NetworkID
		}
	}
	for source, networkID := range due {
		if origin, cached := r.world.PortAt(networkID, source); !used[source] && (origin.Local || !cached) {
			return true
		}
	}
	return false
}

func (r *renderer) hasFrontendFor(member messages.Member) bool {
	return slices.ContainsFunc(r.frontendIPs, func(ip netip.Addr) bool { return ip.Is4() == member.Address.Is4() })
}

// checkedAlready reports whether a row lists some member of the pool under a health check.
func (r *renderer) checkedAlready(pool messages.Pool, row stored.Row) bool {
	checked := map[string]bool{}
	for _, check := range row.Checks {
		if id := check.ExternalIDs[stored.KeyCheckPool]; id == pool.ID || id == "" {
			for _, backend := range stored.SplitList(row.VIPs[check.VIP]) {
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
func (a *assessment) choose(pinning bool, world observed.World) {
	a.listed, a.backends = make([]bool, len(a.Members)), map[bool]string{}
	serving := a.verdicts
	if a.unproven != nil { // A backup goes on serving until a new primary member has passed.
		serving = slices.Clone(serving)
		for i := range serving {
			serving[i].Down = serving[i].Down || a.unproven[i]
		}
	}
	for _, ipv4 := range []bool{true, false} {
		chosen := slices.DeleteFunc(Candidates(a.Pool, ipv4, serving), a.isUnproven)
		has := func(test func(health.Verdict) bool) bool {
			return slices.ContainsFunc(chosen, func(i int) bool { return test(a.verdicts[i]) })
		}
		healthy := has(func(v health.Verdict) bool { return !v.Down })
		// A host whose ovn-controller has stopped looks dead, but still forwards.
		hopeful := healthy || has(func(v health.Verdict) bool { return v.Reason == health.ReasonHostSilent })
		backends := make([]messages.Member, 0, len(chosen))
		for _, i := range chosen {
			switch v := a.verdicts[i]; {
			case !v.Down || !a.probed || world.RollingBack() && a.enforcement != byAgents:
				a.listed[i] = true
			case v.Overlooked():
				a.listed[i] = v.Doubtful() && !healthy
			default: // where it can stay, it returns without the help of any daemon
				a.listed[i] = !hopeful || !pinning && a.enforcement == byOVN
			}
			if a.listed[i] {
				backends = append(backends, a.Members[i])
			}
		}
		a.backends[ipv4] = formatBackends(backends)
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
func overlookedReasons(pools []assessment) (reasons map[string]health.Reason) {
	for _, a := range pools {
		for i, v := range a.verdicts {
			if !v.Overlooked() {
				continue
			}
			if reasons == nil {
				reasons = map[string]health.Reason{}
			}
			reasons[a.Members[i].ID] = v.Reason
		}
	}
	return reasons
}
