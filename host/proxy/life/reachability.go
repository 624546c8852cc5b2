package life

import (
	"net/netip"
	"slices"
	"time"

	"ovnlb/host/probe"
	"ovnlb/messages"
)

// reachabilityMonitor decides that a gateway or a peer is there at its first answer, and gone at its third silence.
var reachabilityMonitor = messages.Monitor{Rise: 1, Fall: 3}

// reachability follows whether the front gateways and the peers answer.
type reachability struct {
	// probe is the number of the round that is under way, or zero, and began is when the last one did.
	probe int
	began time.Time
	// asked has that round's peers, in the order of its first targets, and witnesses the members that are its last.
	// The other targets are gateways.
	asked     []messages.Peer
	witnesses []messages.Member
	// peerMissed means that some peer did not answer the last round, and answered has the members that did.
	peerMissed bool
	answered   []string
	allPassed  bool
	gateways   probe.Tally
	peers      map[messages.Peer]probe.Tally
	latency    latency
	// measuring has the targets that have missed a round, and are being asked with more patience.
	measuring []Target
}

func (m *Machine) advanceReachability() {
	r, wanted := &m.reachability, m.record.Wanted
	if m.unboundFront() != "" || m.retired() {
		*r = reachability{}
		return
	}
	if r.probe != 0 || m.network.outdated || !m.network.open {
		return
	}
	// A round may begin a little early and its own timer is a little late, so it shares its wake-up with a poll.
	interval := m.interval(r.allPassed)
	if m.since(r.began) < interval-2*quickPoll && !m.due(aligned(r.began.Add(interval+quickPoll))) {
		return
	}
	var targets []Target
	for _, peer := range wanted.Peers {
		if wanted.NeedsHAProxy() {
			targets = append(targets, targetOf(messages.MonitorHTTP, netip.AddrPortFrom(peer.Address, wanted.HealthPort)))
		} else {
			targets = append(targets, targetOf(messages.MonitorPing, netip.AddrPortFrom(peer.Address, 0)))
		}
	}
	for _, port := range wanted.Ports {
		if port.VIP.IsValid() && port.Gateway.IsValid() && len(port.Held) == 0 { // A held VIP's gateway need not exist.
			targets = append(targets, targetOf(messages.MonitorPing, netip.AddrPortFrom(port.Gateway, 0)))
		}
	}
	if r.witnesses = nil; r.peerMissed {
		r.witnesses = chooseWitnesses(wanted)
	}
	for _, member := range r.witnesses {
		targets = append(targets, targetOf(messages.MonitorTCP, member.Endpoint()))
	}
	m.lastProbe++
	r.probe, r.began, r.asked = m.lastProbe, m.now, wanted.Peers
	m.emit(ProbeReachability{Probe: r.probe, Targets: targets, Timeout: r.latency.timeout()})
}

func (m *Machine) reachabilityProbed(e ReachabilityProbed) {
	r := &m.reachability
	if e.Probe != r.probe {
		return
	}
	e.Replies, r.answered = m.hearWitnesses(e.Replies)
	r.peerMissed = slices.ContainsFunc(e.Replies[:len(r.asked)], func(reply Reply) bool { return reply.State == messages.ProbeUnanswered })
	gateways, slowest := messages.ProbePassing, time.Duration(0)
	for i, reply := range e.Replies {
		if slowest = max(slowest, reply.Took); i >= len(r.asked) && gateways == messages.ProbePassing {
			gateways = reply.State
		}
		if reply.State == messages.ProbeUnanswered && !slices.Contains(r.measuring, reply.Target) {
			r.measuring = append(r.measuring, reply.Target)
			m.emit(MeasureLatency{Target: reply.Target, Timeout: maxProbeTimeout})
		}
	}
	r.probe, r.gateways, r.latency = 0, r.gateways.Add(gateways, reachabilityMonitor), r.latency.after(slowest)
	r.allPassed = !slices.ContainsFunc(e.Replies, func(reply Reply) bool { return reply.State != messages.ProbePassing })
	peers := map[messages.Peer]probe.Tally{}
	for i, peer := range r.asked {
		tally, outcome := r.peers[peer], e.Replies[i].State
		// A peer is not to blame while this proxy is cut off, or while its chassis may not know of this port.
		excused := gateways != messages.ProbePassing || !decided(tally.State()) && m.warmingUp(r.began)
		if outcome == messages.ProbePassing || !excused {
			tally = tally.Add(outcome, reachabilityMonitor)
		}
		if r.gateways.State() == messages.ProbePassing {
			peers[peer] = tally
		}
	}
	r.peers = peers
}

func (m *Machine) latencyMeasured(e LatencyMeasured) {
	r := &m.reachability
	r.measuring = slices.DeleteFunc(r.measuring, func(target Target) bool { return target == e.Reply.Target })
	r.latency = r.latency.after(e.Reply.Took)
}

// answeringPeers says which of the peers answer, as far as that is decided.
func (m *Machine) answeringPeers() (answering map[string]bool) {
	for _, peer := range m.record.Wanted.Peers {
		if state := m.reachability.peers[peer].State(); decided(state) {
			if answering == nil {
				answering = map[string]bool{}
			}
			answering[peer.ID] = state == messages.ProbePassing
		}
	}
	return answering
}
