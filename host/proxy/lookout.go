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

// quickly decides that a gateway or a peer is there at its first answer, and gone at its third silence.
var quickly = messages.Monitor{Rise: 1, Fall: 3}

// lookout is the part of the actor that asks the front gateways and the peers whether they are there.
type lookout struct {
	surveying  *survey
	surveyedAt time.Time
	gateways   probe.Tally
	peers      map[messages.Peer]probe.Tally
	pace       pace
	// timing has those that have missed a survey, and are being asked with more patience.
	timing map[question]bool
}

// survey asks each of them once.
type survey struct {
	began time.Time
	// gateways is the worst of their outcomes.
	gateways messages.ProbeState
	peers    map[messages.Peer]messages.ProbeState
	// slowest is how long the slowest answer took, and missed has the questions that had none.
	slowest time.Duration
	missed  []question
}

type question struct {
	kind messages.MonitorType
	to   netip.AddrPort
}

// timing finds out whether a gateway or a peer that has missed a survey is only slow.
type timing struct {
	question
	// took is zero if it did not answer.
	took time.Duration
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
	space, proxy, timeout := a.space, *a.record.Wanted, a.pace.timeout()
	supervisor.Go(a.self, s, func(ctx context.Context) {
		var asking sync.WaitGroup
		var mu sync.Mutex
		put := func(q question) messages.ProbeState {
			state, took := q.put(ctx, space, timeout)
			mu.Lock()
			defer mu.Unlock()
			if s.slowest = max(s.slowest, took); state == messages.ProbeUnanswered {
				s.missed = append(s.missed, q)
			}
			return state
		}
		for _, peer := range proxy.Peers {
			asking.Go(func() {
				state := put(question{messages.MonitorHTTP, netip.AddrPortFrom(peer.Address, proxy.HealthPort)})
				mu.Lock()
				defer mu.Unlock()
				s.peers[peer] = state
			})
		}
		for _, port := range proxy.Ports {
			if port.VIP.IsValid() && port.Gateway.IsValid() && s.gateways == messages.ProbePassing {
				s.gateways = put(question{messages.MonitorPing, netip.AddrPortFrom(port.Gateway, 0)})
			}
		}
		asking.Wait()
	})
}

// put returns how long the answer took, or zero if the question did not pass.
func (q question) put(
	ctx context.Context, space *namespace.Namespace, timeout time.Duration,
) (messages.ProbeState, time.Duration) {
	began := time.Now()
	state := ask(ctx, space, q.kind, q.to, timeout).State
	if state != messages.ProbePassing {
		return state, 0
	}
	return state, time.Since(began)
}

// measure asks twice and keeps the quicker answer, since one that ends an outage is late too.
func (a *actor) measure(q question) {
	if a.timing[q] {
		return
	} else if a.timing == nil {
		a.timing = map[question]bool{}
	}
	a.timing[q] = true
	t, space := &timing{question: q}, a.space
	supervisor.Go(a.self, t, func(ctx context.Context) {
		if _, first := q.put(ctx, space, maxSurveyTimeout); first > 0 {
			_, second := q.put(ctx, space, maxSurveyTimeout)
			t.took = min(first, second)
		}
	})
}

func (a *actor) measured(t *timing) {
	delete(a.timing, t.question)
	a.pace = a.pace.after(t.took)
}

// surveyed reports whether a conclusion has changed.
func (a *actor) surveyed(s *survey) bool {
	if a.surveying != s {
		return false
	}
	gateways, view := a.gateways.State(), a.view()
	a.surveying, a.gateways = nil, a.gateways.Add(s.gateways, quickly)
	a.pace = a.pace.after(s.slowest)
	for _, q := range s.missed {
		a.measure(q)
	}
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
