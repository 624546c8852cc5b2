package proxy

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"ovnlb/host/namespace"
	"ovnlb/host/probe"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

func probeOnce(ctx context.Context, space *namespace.Namespace, target life.Target, timeout time.Duration) probe.Outcome {
	address := target.Address.Addr()
	prober := probe.Prober{Network: space, Subnet: netip.PrefixFrom(address, address.BitLen())}
	return prober.Probe(ctx, target.Check, target.Address, timeout)
}

func timedProbe(ctx context.Context, space *namespace.Namespace, target life.Target, timeout time.Duration) life.Reply {
	began := time.Now()
	reply := life.Reply{Target: target, State: probeOnce(ctx, space, target, timeout).State}
	if reply.State == messages.ProbePassing {
		reply.Took = time.Since(began)
	}
	return reply
}

func (a *actor) probeMember(e life.ProbeMember) {
	space := a.space
	a.begin(func(ctx context.Context) life.Event {
		return life.MemberProbed{Probe: e.Probe, MemberID: e.MemberID, Outcome: probeOnce(ctx, space, e.Target, e.Timeout)}
	})
}

func (a *actor) probeReachability(e life.ProbeReachability) {
	space := a.space
	a.begin(func(ctx context.Context) life.Event {
		replies := make([]life.Reply, len(e.Targets))
		var probing sync.WaitGroup
		for i, target := range e.Targets {
			work := func() { replies[i] = timedProbe(ctx, space, target, e.Timeout) }
			if i < len(e.Targets)-1 {
				probing.Go(work)
			} else {
				work() // A new goroutine would have to grow its stack first.
			}
		}
		probing.Wait()
		return life.ReachabilityProbed{Probe: e.Probe, Replies: replies}
	})
}

func (a *actor) measureLatency(e life.MeasureLatency) {
	space := a.space
	a.begin(func(ctx context.Context) life.Event {
		reply := timedProbe(ctx, space, e.Target, e.Timeout)
		if reply.Took > 0 { // A second probe that fails takes no time, which must not pass for a fast answer.
			reply.Took = min(reply.Took, cmp.Or(timedProbe(ctx, space, e.Target, e.Timeout).Took, reply.Took))
		}
		return life.LatencyMeasured{Reply: reply}
	})
}
