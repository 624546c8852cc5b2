package lb

import (
	"maps"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
)

// reason says why a monitored member has its verdict.
type reason string

const (
	reasonPassing     reason = "passing"
	reasonUnprobed    reason = "unprobed"
	reasonUnprobeable reason = "unprobeable"

	// OVN itself stops sending new connections to a member that is down for one of these reasons.
	reasonUnmapped     reason = "unmapped"
	reasonPortDisabled reason = "port_disabled"
	reasonProbeFailed  reason = "probe_failed"

	// OVN goes on sending connections to these members. Their reasons are stored, so that every
	// daemon leaves the same members out of vips.
	reasonPortDown   reason = "port_down"
	reasonHostSilent reason = "host_silent"
)

// verdict is what is known about whether a monitored member can answer. It gives the member's
// status, its place in vips and its explanation.
type verdict struct {
	down   bool
	reason reason
}

// overlooked reports whether the member is down in a way that OVN does not act on. That includes
// any reason that only a later version knows.
func (v verdict) overlooked() bool {
	return v.down && v.reason != reasonUnmapped && v.reason != reasonPortDisabled && v.reason != reasonProbeFailed
}

// witnesses holds everything that can speak about one monitored member.
type witnesses struct {
	// mapped means that the member has a port and a source for its probes.
	mapped bool
	port   Port
	host   Host
	probe  Probe
	// byAgents means that the results of host agents take the place of OVN's probe.
	byAgents bool
	agents   []messages.AgentResult
}

func witnessesOf(member messages.Member, protocol messages.Protocol, mapping string, facts Facts) (w witnesses) {
	portID, _ := parseMapping(mapping)
	if w.port, w.mapped = facts.Port(portID); w.mapped {
		w.host, w.probe = facts.Host(portID), facts.Probe(Backend{portID, member.Endpoint(), protocol})
	}
	return w
}

// judge turns the witnesses into a verdict. During a monitor's trial, a failed probe counts only
// once a healthy member would have passed one.
func (w witnesses) judge(was verdict, trial time.Duration) verdict {
	switch {
	case w.byAgents:
		return w.judgeByAgents(was)
	case !w.mapped:
		return verdict{true, reasonUnmapped}
	case w.port.Disabled:
		return verdict{true, reasonPortDisabled}
	case w.port.Link == LinkDown:
		return verdict{true, reasonPortDown}
	case w.host.State == HostSilent, w.host.State == HostLate && was.reason == reasonHostSilent:
		// A daemon that has just started does not know for how long a host has been late.
		return verdict{true, reasonHostSilent}
	case w.port.Unprobeable:
		return verdict{false, reasonUnprobeable}
	case w.probe.Verdict == messages.Online:
		return verdict{false, reasonPassing}
	case w.probe.Verdict == messages.Down && (was.down || !w.awaited(trial)):
		return verdict{true, reasonProbeFailed}
	}
	return verdict{false, reasonUnprobed}
}

// awaited reports whether the member runs, and may still pass its first probe within the time given.
func (w witnesses) awaited(trial time.Duration) bool {
	return w.port.Link == LinkUp && !w.port.Disabled && !w.probe.Passed && w.probe.Age < trial
}

// verdictOf returns the verdict that the rows hold. A reason counts only beside the status ERROR,
// because the first release changes statuses without knowing of reasons.
func (s Stored) verdictOf(memberID string) verdict {
	switch {
	case s.Health[memberID] != messages.Down:
		return verdict{}
	case s.reasons[memberID] != "":
		return verdict{true, s.reasons[memberID]}
	}
	return verdict{true, reasonProbeFailed}
}

// formatReasons is the value of ovnlb:down.
func formatReasons(reasons map[string]reason) string {
	if len(reasons) == 0 {
		return ""
	}
	var pairs []string
	for _, id := range slices.Sorted(maps.Keys(reasons)) {
		pairs = append(pairs, id+"="+string(reasons[id]))
	}
	return strings.Join(pairs, ",")
}

func (d *decoder) readReasons(text string) {
	for _, pair := range splitList(text) {
		if d.reasons == nil {
			d.reasons = map[string]reason{}
		}
		id, why, _ := strings.Cut(pair, "=")
		d.reasons[id] = reason(why)
	}
}
