package life

import (
	"maps"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

// firstChecks is how long a new worker's first checks are waited for.
const firstChecks = 1500 * time.Millisecond

// members follows the health of the members.
type members struct {
	// monitored has the forwarded members, and those in checked, which is from the configuration with this digest.
	monitored, checked map[string]haproxy.Monitored
	digest             string
	// ids has the keys of monitored in order, so that the same events always lead to the same effects.
	ids []string
	// health begins with what an earlier run knew, so that no new worker forgets that a member is down.
	health map[string]messages.ProbeResult
	// reported has what this run has last said of each member.
	reported map[string]messages.ProbeResult
	// handshakes follows the requests of the members whose certificates are verified.
	handshakes map[string]handshakes
	// unsaved means that a member's state has changed since the last save.
	unsaved bool
	// corrections has the servers whose state in HAProxy must be changed.
	corrections []ServerHealth
	probes      probes
}

func newMembers(known map[string]messages.ProbeResult) members {
	health := map[string]messages.ProbeResult{}
	maps.Copy(health, known)
	return members{health: health, reported: map[string]messages.ProbeResult{}, handshakes: map[string]handshakes{}}
}

func decided(state messages.ProbeState) bool { return state != "" && state != messages.ProbePending }

// membersUp says in which state a new worker starts each member. One that it leaves out starts up.
func (m *Machine) membersUp(config haproxy.Config) map[string]bool {
	up, served := map[string]bool{}, m.members.servedPools(config.Monitored)
	for id, monitored := range config.Monitored {
		if state := m.members.health[id].State; decided(state) || served[monitored.Monitor.ID] {
			up[id] = state == messages.ProbePassing
		}
	}
	return up
}

// servedPools has the monitors of the pools with a healthy member. There, a new member must pass a check first.
func (ms *members) servedPools(all map[string]haproxy.Monitored) map[string]bool {
	served := map[string]bool{}
	for id, monitored := range all {
		if !monitored.Drained && ms.health[id].State == messages.ProbePassing {
			served[monitored.Monitor.ID] = true
		}
	}
	return served
}

func (m *Machine) advanceMembers() {
	ms, p := &m.members, m.process
	corrections := ms.corrections
	ms.corrections = nil
	if p != nil && p.digest != ms.digest {
		if plan, config := m.runningPlan(); plan != nil {
			ms.checked, ms.digest = config.Monitored, config.Digest
			m.monitor()
		}
	}
	if ms.unsaved {
		ms.unsaved = false
		m.emit(SaveMembers{maps.Clone(ms.health)})
	}
	if p != nil && len(corrections) > 0 {
		m.await(SetHealth{Worker: p.workers.Current, Servers: corrections})
	}
}

// monitor follows the members that are now served.
func (m *Machine) monitor() {
	ms := &m.members
	ms.monitored = m.forwardedMembers()
	if m.process == nil && !m.record.Wanted.NeedsHAProxy() {
		ms.checked = nil
	}
	maps.Copy(ms.monitored, ms.checked)
	// Until an HAProxy that was picked up has answered, it is not known which of the others it checks.
	complete := ms.digest != "" || !m.record.Wanted.NeedsHAProxy()
	for _, id := range slices.Sorted(maps.Keys(ms.health)) {
		if _, still := ms.monitored[id]; !still && complete {
			delete(ms.health, id)
			delete(ms.reported, id)
			delete(ms.handshakes, id)
			ms.unsaved = true
			m.emit(ReportMember{messages.ProbeResult{ProberID: m.config.ProxyID, MemberID: id}})
		}
	}
	ms.ids = slices.Sorted(maps.Keys(ms.monitored))
	for _, id := range ms.ids {
		if _, known := ms.health[id]; !known {
			m.setHealth(id, messages.ProbePending, "")
		} else if forwarded(ms.monitored[id]) {
			m.setHealth(id, ms.health[id].State, ms.health[id].Detail)
		}
	}
	m.chooseProbes()
	if len(ms.checked) > 0 { // An HAProxy that was picked up has results already.
		m.pollSoon()
	}
}

func (m *Machine) pollSoon() {
	if m.process != nil {
		m.process.poll.began = time.Time{}
	}
}

func (m *Machine) setHealth(id string, state messages.ProbeState, detail string) {
	ms, result := &m.members, messages.ProbeResult{ProberID: m.config.ProxyID, MemberID: id, State: state, Detail: detail}
	was := ms.health[id]
	if was.State != state && decided(state) && (decided(was.State) || state != messages.ProbePassing) {
		m.log("member %s at %s is %s: %s", id, ms.monitored[id].Target, state, detail)
	}
	ms.health[id], ms.unsaved = result, ms.unsaved || was.State != state
	if ms.handshakes[id].failing() { // This is only shown, or one client could take members out by asking for a wrong name.
		result.State, result.Detail = messages.ProbeFailing, handshakesFail
	}
	if ms.reported[id] != result {
		ms.reported[id] = result
		m.emit(ReportMember{result})
	}
}

// readChecks takes the members' health from HAProxy's checks, and corrects HAProxy where the agent knows better.
func (m *Machine) readChecks(stats master.Stats) {
	ms := &m.members
	if ms.digest != m.process.digest || m.process.draining {
		return
	}
	served := ms.servedPools(ms.monitored)
	for _, id := range ms.ids {
		known, monitored := ms.health[id], ms.monitored[id]
		var unconnected, answers uint64
		for i, backend := range monitored.Backends {
			server, listed := stats.Servers[haproxy.ServerKey{Backend: backend, MemberID: id}]
			unconnected, answers = unconnected+server.Unconnected, answers+server.Answers
			switch up := known.State == messages.ProbePassing; {
			case !listed:
			case monitored.Monitor.Type == messages.MonitorPing:
				if decided(known.State) && server.Down == up {
					ms.corrections = append(ms.corrections, ServerHealth{backend, id, up})
				}
			case i > 0: // Each backend checks for itself, and the first speaks for them all.
				if up && server.Down && server.Outcome == messages.ProbePassing {
					ms.corrections = append(ms.corrections, ServerHealth{backend, id, true})
				}
			case !decided(known.State) && server.Down && (server.Outcome == "" || server.Outcome == messages.ProbePassing ||
				server.Outcome == messages.ProbeUnanswered && m.warmingUp(m.now)):
				// It has never failed, so one pass is enough.
				if server.Outcome == messages.ProbePassing || !served[monitored.Monitor.ID] {
					ms.corrections = append(ms.corrections, ServerHealth{backend, id, true})
				}
			default:
				known.State, known.Detail = healthOf(server, known)
			}
		}
		if monitored.Verified {
			ms.handshakes[id] = ms.handshakes[id].add(m.now, unconnected, answers, known.State == messages.ProbePassing)
		} else {
			delete(ms.handshakes, id)
		}
		m.setHealth(id, known.State, known.Detail)
	}
}

// healthOf takes the outcome of a server's last check only if HAProxy's state of the server agrees with it.
// Otherwise the member has not been checked yet, or is on its way up or down.
func healthOf(server master.Server, known messages.ProbeResult) (messages.ProbeState, string) {
	switch passed := server.Outcome == messages.ProbePassing; {
	case server.Outcome == known.State && server.Detail == "" && passed != server.Down: // The next check is under way.
	case server.Outcome != "" && passed != server.Down:
		return server.Outcome, server.Detail
	case server.Down && known.State == messages.ProbePassing:
		return messages.ProbeFailing, "has not passed enough checks yet"
	case !server.Down && decided(known.State) && known.State != messages.ProbePassing:
		return messages.ProbePassing, ""
	}
	return known.State, known.Detail
}

func (m *Machine) anyUnchecked() bool {
	return slices.ContainsFunc(m.members.ids, func(id string) bool {
		return !decided(m.members.health[id].State) && m.members.probes.members[id] == nil
	})
}

// awaitingFirstChecks reports whether a worker that has just started has yet to check some member.
func (m *Machine) awaitingFirstChecks() bool {
	return m.anyUnchecked() && !m.due(m.loading.startedAt.Add(firstChecks))
}
