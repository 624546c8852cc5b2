package life

import (
	"net/netip"
	"slices"
	"time"

	"ovnlb/host/probe"
	"ovnlb/messages"
)

// neighbourMonitor decides that a gateway or a peer is there at its first answer, and gone at its third silence.
var neighbourMonitor = messages.Monitor{Rise: 1, Fall: 3}

// neighbours follows whether the front gateways and the peers answer.
type neighbours struct {
	// probe is the number of the round that is under way, or zero, and began is when the last one did.
	probe int
	began time.Time
	// asked has that round's peers, in the order of its first targets. The other targets are gateways.
	asked    []messages.Peer
	gateways probe.Tally
	peers    map[messages.Peer]probe.Tally
	latency  latency
	// measuring has the targets that have missed a round, and are being asked with more patience.
	measuring []Target
}

func (m *Machine) advanceNeighbours() {
	n, wanted := &m.neighbours, m.record.Wanted
	if m.unboundFront() != "" || m.retired() {
		*n = neighbours{}
		return
	}
	if n.probe != 0 || m.network.outdated || !m.network.open {
		return
	}
	// A round may begin a little early and its own timer is a little late, so it shares its wake-up with a poll.
	if m.since(n.began) < pollInterval-2*quickPoll && !m.due(aligned(n.began.Add(pollInterval+quickPoll))) {
		return
	}
	var targets []Target
	for _, peer := range wanted.Peers {
		targets = append(targets, Target{messages.MonitorHTTP, netip.AddrPortFrom(peer.Address, wanted.HealthPort)})
	}
	for _, port := range wanted.Ports {
		if port.VIP.IsValid() && port.Gateway.IsValid() {
			targets = append(targets, Target{messages.MonitorPing, netip.AddrPortFrom(port.Gateway, 0)})
		}
	}
	m.lastProbe++
	n.probe, n.began, n.asked = m.lastProbe, m.now, wanted.Peers
	m.emit(ProbeNeighbours{Probe: n.probe, Targets: targets, Timeout: n.latency.timeout()})
}

func (m *Machine) neighboursProbed(e NeighboursProbed) {
	n := &m.neighbours
	if e.Probe != n.probe {
		return
	}
	gateways, slowest := messages.ProbePassing, time.Duration(0)
	for i, reply := range e.Replies {
		if slowest = max(slowest, reply.Took); i >= len(n.asked) && gateways == messages.ProbePassing {
			gateways = reply.State
		}
		if reply.State == messages.ProbeUnanswered && !slices.Contains(n.measuring, reply.Target) {
			n.measuring = append(n.measuring, reply.Target)
			m.emit(MeasureLatency{Target: reply.Target, Timeout: maxProbeTimeout})
		}
	}
	n.probe, n.gateways, n.latency = 0, n.gateways.Add(gateways, neighbourMonitor), n.latency.after(slowest)
	peers := map[messages.Peer]probe.Tally{}
	for i, peer := range n.asked {
		tally, outcome := n.peers[peer], e.Replies[i].State
		// A peer is not to blame while this proxy is cut off, or while its chassis may not know of this port.
		excused := gateways != messages.ProbePassing || !decided(tally.State()) && m.warmingUp(n.began)
		if outcome == messages.ProbePassing || !excused {
			tally = tally.Add(outcome, neighbourMonitor)
		}
		if n.gateways.State() == messages.ProbePassing {
			peers[peer] = tally
		}
	}
	n.peers = peers
}

func (m *Machine) latencyMeasured(e LatencyMeasured) {
	n := &m.neighbours
	n.measuring = slices.DeleteFunc(n.measuring, func(target Target) bool { return target == e.Reply.Target })
	n.latency = n.latency.after(e.Reply.Took)
}

// answeringPeers says which of the peers answer, as far as that is decided.
func (m *Machine) answeringPeers() (answering map[string]bool) {
	for _, peer := range m.record.Wanted.Peers {
		if state := m.neighbours.peers[peer].State(); decided(state) {
			if answering == nil {
				answering = map[string]bool{}
			}
			answering[peer.ID] = state == messages.ProbePassing
		}
	}
	return answering
}
