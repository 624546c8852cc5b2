package proxy

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/namespace"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

// surveyTimeout lets a survey end before the next step begins another.
const surveyTimeout = 800 * time.Millisecond

// quickly decides that a gateway or a peer is there at its first answer, and gone at its third silence.
var quickly = messages.Monitor{Rise: 1, Fall: 3}

// lookout is the part of the actor that asks the front gateways and the peers whether they are there.
type lookout struct {
	surveying  *survey
	surveyedAt time.Time
	gateways   probe.Tally
	peers      map[messages.Peer]probe.Tally
}

// survey asks each of them once.
type survey struct {
	began time.Time
	// gateways is the worst of their outcomes.
	gateways messages.ProbeState
	peers    map[messages.Peer]messages.ProbeState
}

func ask(
	ctx context.Context, space *namespace.Namespace, kind messages.MonitorType, to netip.AddrPort,
	timeout time.Duration,
) probe.Outcome {
	if space == nil {
		return probe.Outcome{}
	}
	prober := probe.Prober{Network: space, Subnet: netip.PrefixFrom(to.Addr(), to.Addr().BitLen())}
	return prober.Probe(ctx, messages.Check{Type: kind}, to, timeout)
}

func (a *actor) survey() {
	if port, _ := a.unbound(true); port != "" || a.finished() {
		a.lookout = lookout{}
		return
	}
	if a.surveying != nil || time.Since(a.surveyedAt) < pollInterval-2*quickPoll {
		return
	}
	s := &survey{began: time.Now(), gateways: messages.ProbePassing, peers: map[messages.Peer]messages.ProbeState{}}
	a.surveying, a.surveyedAt = s, s.began
	space, proxy := a.space, *a.record.Wanted
	supervisor.Go(a.self, s, func(ctx context.Context) {
		var asking sync.WaitGroup
		var mu sync.Mutex
		for _, peer := range proxy.Peers {
			asking.Go(func() {
				to := netip.AddrPortFrom(peer.Address, proxy.HealthPort)
				outcome := ask(ctx, space, messages.MonitorHTTP, to, surveyTimeout)
				mu.Lock()
				defer mu.Unlock()
				s.peers[peer] = outcome.State
			})
		}
		for _, port := range proxy.Ports {
			if port.VIP.IsValid() && port.Gateway.IsValid() && s.gateways == messages.ProbePassing {
				to := netip.AddrPortFrom(port.Gateway, 0)
				s.gateways = ask(ctx, space, messages.MonitorPing, to, surveyTimeout).State
			}
		}
		asking.Wait()
	})
}

// surveyed reports whether a conclusion has changed.
func (a *actor) surveyed(s *survey) bool {
	if a.surveying != s {
		return false
	}
	gateways, view := a.gateways.State(), a.view()
	a.surveying, a.gateways = nil, a.gateways.Add(s.gateways, quickly)
	peers := map[messages.Peer]probe.Tally{}
	for peer, outcome := range s.peers {
		tally := a.peers[peer]
		// A peer is not to blame while this proxy is cut off, or while its chassis may not know of this port.
		excused := s.gateways != messages.ProbePassing || !decided(tally.State()) && s.began.Sub(a.boundAt) < warmUp
		if outcome == messages.ProbePassing || !excused {
			tally = tally.Add(outcome, quickly)
		}
		if a.gateways.State() == messages.ProbePassing {
			peers[peer] = tally
		}
	}
	a.peers = peers
	return gateways != a.gateways.State() || !maps.Equal(view, a.view())
}

// view says which of the peers answer, as far as that is decided.
func (a *actor) view() (answering map[string]bool) {
	for peer, tally := range a.peers {
		if decided(tally.State()) && slices.Contains(a.record.Wanted.Peers, peer) {
			if answering == nil {
				answering = map[string]bool{}
			}
			answering[peer.ID] = tally.State() == messages.ProbePassing
		}
	}
	return answering
}
