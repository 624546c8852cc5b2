package proxy

import (
	"context"
	"maps"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

const (
	membersFile = "members.json"
	// firstChecks is how long a new worker's first checks are waited for.
	firstChecks = 1500 * time.Millisecond
	// maxPingTimeout bounds how long a member can hold one of the agent's sockets.
	maxPingTimeout = 5 * time.Minute
)

// health is the part of the actor that follows the members.
type health struct {
	// monitored is from the configuration with the digest monitoredIn.
	monitored   map[string]haproxy.Monitored
	monitoredIn string
	// members has the last verdict on each, and savedStates those that the directory holds.
	members     map[string]messages.ProbeResult
	savedStates map[string]messages.ProbeState
	// pings has the members under a PING monitor, for which HAProxy has no check.
	pings map[string]*pingedMember
}

type pingedMember struct {
	id string
	haproxy.Monitored
	tally probe.Tally
	// stop cancels the timer or the ping that is under way.
	stop func()
}

type pingDue struct{ member *pingedMember }

type ping struct {
	member  *pingedMember
	began   time.Time
	outcome probe.Outcome
}

func decided(state messages.ProbeState) bool { return state != "" && state != messages.ProbePending }

// recallMembers takes up what an earlier run knew, so that no new worker forgets that a member is down.
func (a *actor) recallMembers() {
	err := a.directory.load(membersFile, &a.members)
	if a.failed(err); err != nil || a.members == nil {
		a.members = map[string]messages.ProbeResult{}
	}
	for _, result := range a.reports.Members(a.id) { // These are from before a crash of this actor.
		a.members[result.MemberID] = result
	}
}

func (a *actor) knownStates(config haproxy.Config) map[string]bool {
	up := map[string]bool{}
	for id := range config.Monitored {
		if state := a.members[id].State; decided(state) {
			up[id] = state == messages.ProbePassing
		}
	}
	return up
}

// monitor follows the members of the configuration that now runs.
func (a *actor) monitor(config haproxy.Config) {
	if a.monitoredIn == config.Digest {
		return
	}
	a.monitored, a.monitoredIn = config.Monitored, config.Digest
	for id := range a.members {
		if _, still := a.monitored[id]; !still {
			delete(a.members, id)
			a.reports.SetMember(messages.ProbeResult{PortID: a.id, MemberID: id})
		}
	}
	old := a.pings
	a.pings = map[string]*pingedMember{}
	for id, followed := range a.monitored {
		if _, known := a.members[id]; !known {
			a.conclude(id, messages.ProbePending, "")
		}
		if followed.Monitor.Type != messages.MonitorPing {
			continue
		}
		if member := old[id]; member != nil && member.Monitor == followed.Monitor && member.Target == followed.Target {
			member.Monitored, a.pings[id] = followed, member
			delete(old, id)
		} else {
			a.pings[id] = &pingedMember{id: id, Monitored: followed}
			a.ping(a.pings[id])
		}
	}
	for _, member := range old {
		member.stop()
	}
	a.saveMembers()
	a.self.Nudge(step{}) // An HAProxy that was picked up has results already.
}

func (a *actor) conclude(id string, state messages.ProbeState, detail string) {
	was := a.members[id].State
	if was != state && decided(state) && (decided(was) || state != messages.ProbePassing) {
		a.self.Did("member %s at %s is %s: %s", id, a.monitored[id].Target, state, detail)
	}
	a.members[id] = messages.ProbeResult{PortID: a.id, MemberID: id, State: state, Detail: detail}
	a.reports.SetMember(a.members[id])
}

func (a *actor) saveMembers() {
	states := map[string]messages.ProbeState{}
	for id, result := range a.members {
		states[id] = result.State
	}
	if !maps.Equal(states, a.savedStates) {
		a.savedStates = states
		a.failed(a.directory.save(membersFile, a.members))
	}
}

func (a *actor) readChecks(stats master.Stats) {
	if a.monitoredIn != a.running || a.draining {
		return
	}
	for id, followed := range a.monitored {
		known := a.members[id]
		for _, backend := range followed.Backends {
			server, listed := stats.Servers[[2]string{backend, id}]
			switch up := known.State == messages.ProbePassing; {
			case !listed:
			case followed.Monitor.Type == messages.MonitorPing:
				if decided(known.State) && server.Down == up {
					a.setHealth(backend, id, up)
				}
			case !decided(known.State) && server.Down && server.Outcome == messages.ProbeUnanswered && a.warmingUp():
				a.setHealth(backend, id, true) // The member's chassis may not have known of the new port yet.
			default:
				known.State, known.Detail = verdict(known, server)
			}
		}
		a.conclude(id, known.State, known.Detail)
	}
	a.saveMembers()
}

// verdict changes only when HAProxy's state of a server and its last check agree. Otherwise the
// member has not been checked yet, or is on its way up or down.
func verdict(known messages.ProbeResult, server master.Server) (messages.ProbeState, string) {
	switch passed := server.Outcome == messages.ProbePassing; {
	case server.Outcome != "" && passed != server.Down:
		return server.Outcome, server.Detail
	case server.Down && (!decided(known.State) || known.State == messages.ProbePassing):
		return messages.ProbeFailing, "has not passed enough checks yet"
	case !server.Down && decided(known.State) && known.State != messages.ProbePassing:
		return messages.ProbePassing, ""
	}
	return known.State, known.Detail
}

func (a *actor) setHealth(backend, id string, up bool) {
	a.failed(a.client().SetHealth(a.self.Context(), a.workers.Current, backend, id, up))
}

// checking reports whether a worker that has just started has yet to check some member.
func (a *actor) checking() bool {
	for _, result := range a.members {
		if !decided(result.State) && a.pings[result.MemberID] == nil && time.Since(a.startedAt) < firstChecks {
			return true
		}
	}
	return false
}

func (a *actor) ping(member *pingedMember) {
	if a.pings[member.id] != member {
		return
	}
	attempt, space, target := &ping{member: member, began: time.Now()}, a.space, member.Target
	timeout := min(time.Duration(max(member.Monitor.Timeout, 1))*time.Second, maxPingTimeout)
	member.stop = supervisor.Go(a.self, attempt, func(ctx context.Context) {
		attempt.outcome = ask(ctx, space, messages.MonitorPing, target, timeout)
	})
}

func (a *actor) pinged(attempt *ping) {
	member, outcome := attempt.member, attempt.outcome
	if a.pings[member.id] != member {
		return
	}
	if outcome.State == messages.ProbeUnanswered && attempt.began.Sub(a.boundAt) < warmUp {
		outcome.State = ""
	}
	member.tally = member.tally.Add(outcome.State, member.Monitor)
	if state := member.tally.State(); state == outcome.State {
		if state != a.members[member.id].State {
			a.self.Nudge(step{}) // That tells HAProxy.
		}
		a.conclude(member.id, state, outcome.Detail)
	}
	self := a.self
	delay := time.Duration(max(member.Monitor.Interval, 1))*time.Second - time.Since(attempt.began)
	timer := time.AfterFunc(delay, func() { self.Send(pingDue{member}) })
	member.stop = func() { timer.Stop() }
}

func (a *actor) stopPinging() {
	for _, member := range a.pings {
		member.stop()
	}
	a.pings, a.monitoredIn = nil, ""
}
