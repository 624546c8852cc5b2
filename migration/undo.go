package migration

import (
	"slices"

	"ovnlb/messages"
)

func (s Situation) undo() Step {
	m := s.Standing.Migration
	back := messages.Returning
	if m.Held { // The proxy's connections end with its hold on the address, so there is nothing to wait for.
		back = messages.Restoring
	}
	switch open := s.sum(func(t messages.SourceTraffic) uint64 { return t.ProxiesOpen }); {
	case m.Phase == messages.Moved && m.FromAmphora():
		return enter(messages.Rebuilding)
	case s.switched():
		return Step{Action: SwitchBack}
	case m.Phase == messages.Withdrawing:
		return s.withdraw()
	case m.Phase == messages.Preparing || !m.FromAmphora():
		return enter(messages.Withdrawing)
	case m.Phase == messages.Rebuilding && !s.replaced() && !s.heard():
		return Step{Action: Wait, Reason: "its amphorae have sent no heartbeat yet"}
	case m.Phase == messages.Rebuilding && !s.replaced() && s.unclaimed():
		return Step{Action: Wait, Reason: "neither amphora says that it has the VIP, so both will be rebuilt, unless you stop this and use a controller that reaches them"}
	case m.Phase == messages.Restoring && !s.Standing.Announced && s.Waited < heartbeatPatience:
		return Step{Action: Wait, Reason: "no host agent has announced the VIP"}
	case m.Phase == messages.Restoring:
		return Step{Action: Enter, Phase: messages.Withdrawing, Delay: announcementTime}
	case m.Phase != messages.Returning:
		return enter(back)
	case s.Waited < flushTime:
		return Step{Action: Wait, Reason: "steady UDP flows are leaving the proxies"}
	case s.Waited < s.Grace && (open > 0 || s.Waited < statisticsLag):
		return Step{Action: Wait, Reason: "the proxies' connections have until --grace to end"}
	}
	return enter(messages.Restoring)
}

func (s Situation) withdraw() Step {
	switch {
	case s.Standing.Remains && s.Standing.Migration.FromAmphora():
		return s.await(s.Timeout, Fail, "the proxies' ports have not been deleted")
	case s.locked():
		return Step{Action: Unlock}
	}
	return Step{Action: Forget}
}

// replaced reports whether a failover has rebuilt every amphora since the record was made.
func (s Situation) replaced() bool {
	return len(s.Source.Amphorae) > 0 && !slices.ContainsFunc(s.Source.Amphorae, func(now messages.SourceAmphora) bool {
		return !now.Ready || slices.ContainsFunc(s.Standing.Migration.Amphorae, func(old messages.Amphora) bool { return old.ID == now.ID })
	})
}

func (s Situation) heard() bool {
	return len(s.Source.Amphorae) > 0 && !slices.ContainsFunc(s.Source.Amphorae, func(a messages.SourceAmphora) bool { return !a.Heard })
}

// unclaimed reports whether a pair has been asked in vain. The VIP may then be with either amphora, or with none.
func (s Situation) unclaimed() bool {
	return s.Source.Asked && !slices.ContainsFunc(s.Source.Amphorae, func(a messages.SourceAmphora) bool { return a.Holds })
}

// stale reports whether the amphorae would serve something else than the tenant has asked for, or nothing.
func (s Situation) stale() bool {
	silent := (!s.heard() || s.unclaimed()) && s.Waited >= heartbeatPatience
	outdated := s.Source.Digest != s.Standing.Migration.Digest || s.FailedOver || silent ||
		slices.ContainsFunc(s.Source.Amphorae, func(a messages.SourceAmphora) bool { return a.Expired })
	return s.Source.Provisioning == messages.Failed || !s.replaced() && outdated
}

func (s Situation) rebuild() Step {
	switch {
	case s.busy():
		return s.await(failoverPatience, Fail, "Octavia is rebuilding its amphorae")
	case s.FailedOver && s.Source.Provisioning == messages.Active: // The tenant's changes would reach only the amphorae.
		return Step{Action: Stay}
	case s.FailedOver:
		return Step{Action: Fail, Reason: "Octavia could not rebuild its amphorae, so the proxies go on serving: run undo again, or start to keep them"}
	}
	return Step{Action: FailOver}
}
