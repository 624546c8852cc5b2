package migration

import (
	"maps"
	"slices"

	"ovnlb/messages"
)

func (s Situation) start() Step {
	m := s.Standing.Migration
	if m.Phase == messages.Preparing {
		if step, waits := s.awaitProxies(); waits {
			return step
		}
	}
	switch {
	case s.Source.Provider != messages.ProviderOVNLB || slices.ContainsFunc(s.Source.Amphorae, func(a messages.SourceAmphora) bool { return !a.Parked }):
		return Step{Action: Switch}
	case m.Phase == messages.Moved:
		return Step{Action: Unlock}
	case !m.FromAmphora():
		return enter(messages.Moved)
	case m.Phase == messages.Preparing:
		return enter(messages.Diverting)
	case !s.Standing.Announced:
		return s.await(s.Timeout, GoBack, "no host agent has announced its addresses")
	case m.Phase == messages.Diverting && !m.Held:
		return Step{Action: Enter, Phase: messages.Announcing, Delay: announcementTime}
	case m.Learning() && s.Waited < s.Idle && s.mayHaveConnections():
		return Step{Action: Wait, Reason: "the gateway would take an idle connection through the floating IP for a new one"}
	case m.Phase != messages.Moving:
		return Step{Action: Enter, Phase: messages.Moving, Delay: announcementTime}
	case s.Standing.Awaited != "":
		return s.await(min(s.Timeout, max(s.Watch, heartbeatPatience)), GoBack, "%s", s.Standing.Awaited)
	}
	return s.watch()
}

// mayHaveConnections goes by the last heartbeat, once there has been time for one.
func (s Situation) mayHaveConnections() bool {
	return s.Waited < heartbeatInterval || s.sum(func(t messages.SourceTraffic) uint64 { return t.AmphoraOpen }) > 0
}

func (s Situation) awaitProxies() (_ Step, waits bool) {
	switch {
	case s.Standing.Hopeless:
		return Step{Action: GoBack, Reason: s.Standing.Awaited}, true
	case s.Standing.Awaited != "":
		return s.await(s.Timeout, GoBack, "%s", s.Standing.Awaited), true
	}
	for _, id := range s.Source.Online {
		if endpoint, unproven := s.Standing.Unproven[id]; unproven && s.Standing.Migration.FromAmphora() {
			return s.await(s.Timeout, GoBack, "member %s is healthy for the amphora, and not for the proxies", endpoint), true
		}
	}
	used := s.sum(func(t messages.SourceTraffic) uint64 { return t.AmphoraTotal }) > 0
	if used && s.Watch > 0 && !s.switched() && len(s.Rises) == 0 && s.Waited < heartbeatInterval {
		return Step{Action: Wait, Reason: "the amphora has yet to say how busy it is"}, true
	}
	return Step{}, false
}

// watch compares each listener with its own past. One that had no clients, or a single burst, proves nothing.
func (s Situation) watch() Step {
	arrived, missing, lost := false, false, ""
	for _, id := range slices.Sorted(maps.Keys(s.Source.Traffic)) {
		now, earlier := s.Source.Traffic[id], s.Earlier[id].AmphoraTotal
		switch {
		case now.ProxiesTotal > 0:
			arrived = true
		case now.AmphoraTotal >= earlier+steadyTraffic && s.Rises[id] > 1:
			missing, lost = true, id
		case now.AmphoraTotal > earlier:
			missing = true
		}
	}
	switch {
	case s.Watch == 0 || arrived && !missing:
	case s.Waited < s.Watch || lost != "" && s.Waited < statisticsLag:
		return Step{Action: Wait, Reason: "no client has reached the proxies yet"}
	case lost != "":
		return Step{Action: GoBack, Reason: "the clients of listener " + lost + " have not reached the proxies"}
	}
	return enter(messages.Moved)
}
