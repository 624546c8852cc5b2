package life

import (
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

// maxPingTimeout bounds how long a member can hold one of the agent's sockets.
const maxPingTimeout = 5 * time.Minute

// pings follows the members under a PING monitor.
type pings struct {
	members map[string]*pingedMember
	// dueAt is no later than the next ping of any of them. It spares each Step a look at them all.
	dueAt time.Time
}

type pingedMember struct {
	haproxy.Monitored
	tally probe.Tally
	// probe is the number of the ping that is under way, or zero, and began is when the last one did.
	probe int
	began time.Time
}

func (p *pingedMember) interval() time.Duration {
	return time.Duration(max(p.Monitor.Interval, 1)) * time.Second
}

// choosePings keeps the tally of each member that is pinged as before.
func (m *Machine) choosePings() {
	old, chosen := m.members.pings.members, map[string]*pingedMember{}
	for id, monitored := range m.members.monitored {
		if was := old[id]; was != nil && was.Monitor == monitored.Monitor && was.Target == monitored.Target {
			chosen[id] = was
		} else if monitored.Monitor.Type == messages.MonitorPing {
			chosen[id] = &pingedMember{Monitored: monitored}
		}
	}
	m.members.pings = pings{members: chosen}
}

func (m *Machine) advancePings() {
	p := &m.members.pings
	if m.retired() {
		*p, m.members.digest = pings{}, ""
	}
	if len(p.members) == 0 || !m.network.open || !m.due(p.dueAt) {
		return
	}
	p.dueAt = m.now.Add(maxPingTimeout)
	for _, id := range m.members.ids {
		member := p.members[id]
		if member == nil || member.probe != 0 {
			continue
		}
		if m.since(member.began) < member.interval() {
			m.schedulePing(member)
			continue
		}
		m.lastProbe++
		member.probe, member.began = m.lastProbe, m.now
		timeout := min(time.Duration(max(member.Monitor.Timeout, 1))*time.Second, maxPingTimeout)
		m.emit(Ping{Probe: member.probe, MemberID: id, Target: Target{messages.MonitorPing, member.Target}, Timeout: timeout})
	}
	m.due(p.dueAt)
}

func (m *Machine) schedulePing(member *pingedMember) {
	if at := member.began.Add(member.interval()); at.Before(m.members.pings.dueAt) {
		m.members.pings.dueAt = at
	}
}

func (m *Machine) pinged(e Pinged) {
	member, outcome := m.members.pings.members[e.MemberID], e.Outcome
	if member == nil || member.probe != e.Probe {
		return
	}
	if outcome.State == messages.ProbeUnanswered && m.warmingUp(member.began) {
		outcome.State = ""
	}
	member.probe, member.tally = 0, member.tally.Add(outcome.State, member.Monitor)
	m.schedulePing(member)
	if state := member.tally.State(); state == outcome.State {
		if state != m.members.health[e.MemberID].State {
			m.pollSoon() // The poll finds that HAProxy must be told.
		}
		m.setHealth(e.MemberID, state, outcome.Detail)
	}
}
