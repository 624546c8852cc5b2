// Package health gives the verdict on each monitored member, and derives the tree of operating statuses.
package health

import (
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
)

// Reason says why a monitored member has its verdict.
type Reason string

const (
	ReasonPassing     Reason = "passing"
	ReasonUnprobed    Reason = "unprobed"
	ReasonUnprobeable Reason = "unprobeable"

	// OVN itself stops sending new connections to a member that is down for one of these reasons.
	ReasonUnmapped     Reason = "unmapped"
	ReasonPortDisabled Reason = "port_disabled"
	ReasonProbeFailed  Reason = "probe_failed"

	// OVN goes on sending connections to these members. Their reasons are stored, so that every
	// daemon leaves the same members out of vips.
	ReasonPortDown   Reason = "port_down"
	ReasonHostSilent Reason = "host_silent"
)

// These two are statuses of members inside ovnlb only. Octavia is told OFFLINE and NO_MONITOR.
const (
	// Unproven members get no connections until they have passed a check, because another member serves.
	Unproven messages.Operating = "unproven"
	// Unchecked members get their share, because their monitor cannot probe them.
	Unchecked messages.Operating = "unchecked"
)

// Verdict is what is known about whether a monitored member can answer. It gives the member's
// status, its place in vips and its explanation.
type Verdict struct {
	Down   bool
	Reason Reason
}

// Overlooked reports whether the member is down in a way that OVN does not act on. That includes
// any reason that only a later version knows.
func (v Verdict) Overlooked() bool {
	return v.Down && v.Reason != ReasonUnmapped && v.Reason != ReasonPortDisabled && v.Reason != ReasonProbeFailed
}

// Obstructed reports whether the member is down because of the way to it, whatever its probes say.
func (v Verdict) Obstructed() bool {
	return v.Down && slices.Contains(paths.Obstacles, paths.Obstacle(v.Reason))
}

// Doubtful reports whether a member that is down may still answer some clients. It is better than no member.
func (v Verdict) Doubtful() bool {
	return v.Reason == ReasonHostSilent || v.Reason == ReasonAgentsUnanswered || v.Obstructed()
}

// Witnesses holds everything that can speak about one monitored member.
type Witnesses struct {
	// Mapped means that the member has a port and a source for its probes.
	Mapped bool
	// Beyond means that it cannot be probed, although traffic may reach it.
	Beyond bool
	Port   observed.Port
	Host   observed.Host
	Probe  observed.Probe
	// ByAgents means that the results of host agents take the place of OVN's probe.
	ByAgents bool
	Agents   []messages.AgentResult
}

// WitnessesOf collects what OVN knows about a member that it probes through the port given.
func WitnessesOf(member messages.Member, protocol messages.Protocol, portID string, facts observed.Facts) (w Witnesses) {
	if w.Port, w.Mapped = facts.Port(portID); w.Mapped {
		w.Host, w.Probe = facts.Host(portID), facts.Probe(observed.Backend{PortID: portID, Endpoint: member.Endpoint(), Protocol: protocol})
	}
	return w
}

// Judge turns the witnesses into a verdict. During a monitor's trial, a failed probe counts only
// once a healthy member would have passed one.
func (w Witnesses) Judge(was Verdict, trial time.Duration) Verdict {
	switch {
	case w.Beyond:
		return Verdict{false, ReasonUnprobeable}
	case w.ByAgents:
		return w.judgeByAgents(was)
	case !w.Mapped:
		return Verdict{true, ReasonUnmapped}
	case w.Port.Disabled:
		return Verdict{true, ReasonPortDisabled}
	case w.Port.Link == observed.LinkDown:
		return Verdict{true, ReasonPortDown}
	case w.Host.State == observed.HostSilent, w.Host.State == observed.HostLate && was.Reason == ReasonHostSilent:
		// A daemon that has just started does not know for how long a host has been late.
		return Verdict{true, ReasonHostSilent}
	case w.Port.Unprobeable:
		return Verdict{false, ReasonUnprobeable}
	case w.Probe.Status == messages.Online:
		return Verdict{false, ReasonPassing}
	case w.Probe.Status == messages.Down && (was.Down || !w.Awaited(trial)):
		return Verdict{true, ReasonProbeFailed}
	}
	return Verdict{false, ReasonUnprobed}
}

// Awaited reports whether the member runs, and may still pass its first probe within the time given.
func (w Witnesses) Awaited(trial time.Duration) bool {
	return w.Port.Link == observed.LinkUp && !w.Port.Disabled && !w.Probe.Passed && w.Probe.Age < trial
}

// trialSlack is the time allowed for a probe's result to travel from its chassis to the cache.
const trialSlack = 3 * time.Second

// TrialTime is enough for a second probe, in case the first is lost.
func TrialTime(monitor *messages.Monitor) time.Duration {
	return time.Duration(monitor.Interval+monitor.Timeout)*time.Second + trialSlack
}

// Probed reports whether anything probes the pool. OVN ignores the checks of an SCTP row.
func Probed(pool messages.Pool) bool {
	return pool.Monitored() && (pool.Protocol != messages.SCTP || pool.ProbedByAgents())
}
