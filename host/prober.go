package host

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/actors/supervisor"
	"ovnlb/host/namespace"
	"ovnlb/host/probe"
	"ovnlb/host/reports"
	"ovnlb/messages"
)

const (
	kindProber = "prober"
	// maxSpread bounds the random delay of a member's first probe, which keeps probes from coming in bursts.
	maxSpread = 5 * time.Second
	// slot gathers the starts of probes, since waking the process costs more than a probe does.
	slot = 50 * time.Millisecond
	// maxTimeout bounds how long a member can hold one of the agent's sockets.
	maxTimeout = 5 * time.Minute
)

// probeThrough replaces a prober's work. The zero value stops it.
type probeThrough struct {
	space  *namespace.Namespace
	subnet netip.Prefix
	// probes is by load balancer.
	probes map[string]messages.Probes
	// boundAt is when ovn-controller bound the port, or zero if that was before the agent started.
	boundAt  time.Time
	restarts int
}

// prober probes the members behind one port. Each member has at most one probe under way.
type prober struct {
	self, wiring *supervisor.Ref
	reports      *reports.Reports
	probes       *prometheus.CounterVec
	portID       string

	order   probeThrough
	members map[string]*probedMember
}

type probedMember struct {
	messages.Target
	loadBalancerID string
	monitor        messages.Monitor
	tally          probe.Tally
	// stop cancels the timer or the probe that is under way.
	stop func()
}

// due says that it is time for a member's next probe.
type due struct{ member *probedMember }

// attempt is one probe.
type attempt struct {
	member  *probedMember
	began   time.Time
	outcome probe.Outcome
}

func (p prober) produce(self *supervisor.Ref) supervisor.Actor {
	p.self = self
	return &p
}

func (p *prober) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted {
			p.reports.WithdrawMembers(p.portID)
			p.wiring.Nudge(rewire{})
		}
	case probeThrough:
		p.assign(message)
	case due:
		if p.current(message.member) {
			p.start(message.member)
		}
	case supervisor.TaskEnded[*attempt]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		if p.current(message.Task.member) {
			p.finish(message.Task)
		}
	}
}

func (p *prober) current(member *probedMember) bool { return p.members[member.MemberID] == member }

// assign leaves a member alone unless its monitor or its endpoint has changed.
func (p *prober) assign(order probeThrough) {
	old := p.members
	p.order, p.members = order, map[string]*probedMember{}
	var neighbours []netip.Addr
	for loadBalancerID, own := range order.probes {
		for _, pool := range own.Port.Probes {
			for _, target := range pool.Targets {
				member := old[target.MemberID]
				if member == nil || member.monitor != pool.Monitor || member.Target != target {
					member = &probedMember{Target: target, loadBalancerID: loadBalancerID, monitor: pool.Monitor}
					p.publish(member, "")
					p.schedule(member, rand.N(min(interval(pool.Monitor), maxSpread)))
				}
				p.members[target.MemberID], neighbours = member, append(neighbours, target.Endpoint.Addr())
			}
		}
	}
	for id, member := range old {
		if !p.current(member) {
			member.stop()
		}
		if p.members[id] == nil {
			p.reports.SetMember(messages.ProbeResult{ProberID: p.portID, MemberID: id, LoadBalancerID: member.loadBalancerID})
		}
	}
	if order.space == nil {
		p.self.Enter(supervisor.Idle)
		return
	}
	p.self.Enter("probing")
	if err := order.space.SetNeighbours(neighbours); err != nil { // Probing works without, up to the kernel's limit.
		p.self.Failed(fmt.Errorf("reserving neighbour entries: %w", err))
	}
}

func interval(monitor messages.Monitor) time.Duration {
	return time.Duration(max(monitor.Interval, 1)) * time.Second
}

func (p *prober) schedule(member *probedMember, delay time.Duration) {
	delay -= time.Duration(time.Now().Add(delay).UnixNano()) % slot
	timer := time.AfterFunc(delay, func() { p.self.Send(due{member}) })
	member.stop = func() { timer.Stop() }
}

func (p *prober) start(member *probedMember) {
	a, monitor, endpoint := &attempt{member: member, began: time.Now()}, member.monitor, member.Endpoint
	through := probe.Prober{Network: p.order.space, Subnet: p.order.subnet}
	timeout := min(time.Duration(max(monitor.Timeout, 1))*time.Second, maxTimeout)
	member.stop = supervisor.Go(p.self, a, func(ctx context.Context) {
		a.outcome = through.Probe(ctx, monitor.Check, endpoint, timeout)
	})
}

func (p *prober) finish(a *attempt) {
	member, outcome := a.member, a.outcome
	if outcome.State == messages.ProbeUnanswered && a.began.Sub(p.order.boundAt) < namespace.WarmUp {
		outcome.State = "" // The member's chassis may not have known of the new port yet.
	}
	p.probes.WithLabelValues(cmp.Or(string(outcome.State), discarded)).Inc()
	was := member.tally.State()
	member.tally = member.tally.Add(outcome.State, member.monitor)
	if now := member.tally.State(); now != was && (was != messages.ProbePending || now != messages.ProbePassing) {
		p.self.Did("member %s at %s is %s: %s", member.MemberID, member.Endpoint, now, outcome.Detail)
	}
	p.publish(member, outcome.Detail)
	p.schedule(member, interval(member.monitor)-time.Since(a.began))
}

func (p *prober) publish(member *probedMember, detail string) {
	p.reports.SetMember(messages.ProbeResult{
		ProberID: p.portID, MemberID: member.MemberID, LoadBalancerID: member.loadBalancerID,
		State: member.tally.State(), Detail: detail,
	})
}
