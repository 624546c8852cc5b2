package life

import (
	"net/netip"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

// maxMemberTimeout bounds how long a member can hold one of the agent's sockets.
const maxMemberTimeout = 5 * time.Minute

// probes follows the members that HAProxy does not check: those under a PING monitor, and those of forwarded pools.
type probes struct {
	members map[string]*probedMember
	// dueAt is no later than the next probe of any of them. It spares each Step a look at them all.
	dueAt time.Time
}

type probedMember struct {
	haproxy.Monitored
	tally probe.Tally
	// probe is the number of the one that is under way, or zero, and began is when the last one did.
	probe int
	began time.Time
}

func (p *probedMember) interval() time.Duration {
	return time.Duration(max(p.Monitor.Interval, 1)) * time.Second
}

func forwarded(monitored haproxy.Monitored) bool { return len(monitored.Backends) == 0 }

func targetOf(kind messages.MonitorType, at netip.AddrPort) Target {
	return Target{messages.Check{Type: kind}, at}
}

// chooseProbes keeps the tally of each member that is probed as before.
func (m *Machine) chooseProbes() {
	old, chosen := m.members.probes.members, map[string]*probedMember{}
	for id, monitored := range m.members.monitored {
		if was := old[id]; was != nil && was.Monitor == monitored.Monitor && was.Target == monitored.Target {
			chosen[id] = was
		} else if monitored.Monitor.Type == messages.MonitorPing || forwarded(monitored) {
			chosen[id] = &probedMember{Monitored: monitored}
		}
	}
	m.members.probes = probes{members: chosen}
}

func (m *Machine) advanceProbes() {
	p := &m.members.probes
	if m.retired() {
		*p, m.members.digest = probes{}, ""
	}
	if len(p.members) == 0 || !m.network.open || !m.due(p.dueAt) {
		return
	}
	p.dueAt = m.now.Add(maxMemberTimeout)
	for _, id := range m.members.ids {
		member := p.members[id]
		if member == nil || member.probe != 0 {
			continue
		}
		if m.since(member.began) < member.interval() {
			m.scheduleProbe(member)
			continue
		}
		m.lastProbe++
		member.probe, member.began = m.lastProbe, m.now
		timeout := min(time.Duration(max(member.Monitor.Timeout, 1))*time.Second, maxMemberTimeout)
		if member.Monitor.Type == messages.MonitorUDP { // Silence is a pass, which the amphora waits a second for.
			timeout = time.Second
		}
		m.emit(ProbeMember{Probe: member.probe, MemberID: id, Target: Target{member.Monitor.Check, member.Target}, Timeout: timeout})
	}
	m.due(p.dueAt)
}

func (m *Machine) scheduleProbe(member *probedMember) {
	if at := member.began.Add(member.interval()); at.Before(m.members.probes.dueAt) {
		m.members.probes.dueAt = at
	}
}

func (m *Machine) memberProbed(e MemberProbed) {
	member, outcome := m.members.probes.members[e.MemberID], e.Outcome
	if member == nil || member.probe != e.Probe {
		return
	}
	if outcome.State == messages.ProbeUnanswered && m.warmingUp(member.began) {
		outcome.State = ""
	}
	// A member sends few errors a second. If clients have used those up, a closed port is silent towards the probe.
	if member.Monitor.Type == messages.MonitorUDP && m.refusesClients(e.MemberID) {
		outcome = probe.Outcome{State: messages.ProbeFailing, Detail: "answers clients with \"port unreachable\""}
	}
	monitor, known := member.Monitor, m.members.health[e.MemberID].State
	if forwarded(member.Monitored) && !decided(known) { // As in HAProxy, the first check decides.
		monitor.Rise, monitor.Fall = 1, 1
	}
	member.probe, member.tally = 0, member.tally.Add(outcome.State, monitor)
	m.scheduleProbe(member)
	if state := member.tally.State(); state == outcome.State {
		if state != known {
			m.forwarding.stale = true
			m.pollSoon() // The poll finds that HAProxy must be told.
		}
		m.setHealth(e.MemberID, state, outcome.Detail)
	}
}
