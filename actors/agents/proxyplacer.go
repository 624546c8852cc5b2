package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

const (
	// parallelCalls is how many ports are made or deleted at once. A user waits for them.
	parallelCalls = 4
	// spareTime is how long a port stays after its proxy has stopped needing it. The request that
	// freed it usually deletes it sooner.
	spareTime = 30 * time.Second
	// recheckTime is how soon the placer looks again at what it has left for later.
	recheckTime = 3 * time.Second
)

// proxyPlacer may block, because nothing but its ports is waited for.
type proxyPlacer struct {
	*Agents
	self *supervisor.Ref
	// retry is the delay after the last round, if that failed.
	retry time.Duration
	// grouped means that the ports' security group may exist.
	grouped bool
	mended  time.Time
	// refused holds when Neutron last refused each port, so that a full subnet holds up no other.
	refused map[proxyPort]refusal
	// spareSince is by port id.
	spareSince map[string]time.Time
}

func (a *Agents) newProxyPlacer(self *supervisor.Ref) supervisor.Actor {
	return &proxyPlacer{Agents: a, self: self}
}

func (p *proxyPlacer) Receive(message any) {
	if message == (supervisor.Started{}) { // The fleet asks for the first round.
		return
	}
	ctx := p.self.Context()
	waiting, err := p.round(ctx)
	if ctx.Err() != nil {
		return
	}
	p.self.Rest(err)
	setProblem(&p.proxyProblem, err)
	switch {
	case err != nil:
		p.retry = min(max(2*p.retry, firstRetry), longestRetry)
		p.self.SetTimer(time.Now().Add(p.retry))
	case waiting:
		p.retry = 0
		p.self.SetTimer(time.Now().Add(recheckTime))
	case p.grouped:
		p.retry = 0
		p.self.SetTimer(time.Now().Add(mendInterval))
	default:
		p.retry = 0
	}
}

// readProxies returns our ports, and what is needed of them. It reports false while our project is not known.
func (a *Agents) readProxies() (demand map[string]proxies.ProxyDemand, ports []ovn.AgentPort, known bool) {
	a.ovn.Read(func(view ovn.View) {
		ports, known = a.ours(view.ProxyPorts())
		demand = view.ProxyDemand(ports)
	})
	return demand, ports, known
}

// round calls no service in a cloud that has no proxies. It reports whether something is left for later.
func (p *proxyPlacer) round(ctx context.Context) (waiting bool, err error) {
	if demand, _, known := p.readProxies(); len(demand) == 0 && known && !p.grouped {
		return false, nil
	}
	p.self.Enter("placing")
	if err := p.learnProject(ctx); err != nil || !p.ovn.Status().HoldsNorthLock() {
		return false, err
	}
	// The cache must show the ports of the last round, and everything that needs one.
	if err := p.ovn.Refresh(); err != nil {
		return false, err
	}
	demand, ports, _ := p.readProxies()
	if p.grouped = len(demand) > 0; !p.grouped {
		err := p.neutron.DeleteGroup(ctx, messages.ProxyOwner)
		p.grouped = err != nil
		return false, err
	}
	plan := placeProxies(demand, ports, p.state.Load().Agents, *p.trouble.Load())
	orphans, err := p.orphans(ctx, plan.rowless, ports)
	err = cmp.Or(p.create(ctx, plan.create), p.remove(ctx, slices.Concat(plan.remove, orphans, p.overdue(plan.spare))), err)
	return len(plan.spare)+len(plan.rowless) > 0, cmp.Or(err, p.mendGroup(ctx, messages.ProxyOwner, &p.mended))
}

// orphans returns the ports of those load balancers that Octavia does not know either.
func (p *proxyPlacer) orphans(ctx context.Context, rowless []string, ports []ovn.AgentPort) (orphans []ovn.AgentPort, problem error) {
	for _, id := range rowless {
		if _, err := p.octavia.LoadBalancer(ctx, id); !errors.Is(err, messages.ErrNotFound) {
			problem = cmp.Or(problem, err)
			continue
		}
		for _, port := range ports {
			if port.Proxy.LoadBalancerID == id {
				orphans = append(orphans, port)
			}
		}
	}
	return orphans, problem
}

func (p *proxyPlacer) overdue(spare []ovn.AgentPort) (due []ovn.AgentPort) {
	since := map[string]time.Time{}
	for _, port := range spare {
		if since[port.ID] = cmp.Or(p.spareSince[port.ID], time.Now()); time.Since(since[port.ID]) > spareTime {
			due = append(due, port)
		}
	}
	p.spareSince = since
	return due
}

func (p *proxyPlacer) create(ctx context.Context, due []proxyPort) (problem error) {
	groupID := sync.OnceValues(func() (string, error) { return p.neutron.EnsureGroup(ctx, messages.ProxyOwner) })
	results := make([]refusal, len(due))
	p.inParallel(len(due), func(i int) {
		at := due[i]
		if results[i] = p.refused[at]; time.Since(results[i].at) < p.retry {
			return
		}
		results[i] = refusal{p.createPort(ctx, groupID, []string{at.LoadBalancerID}, messages.AgentPortRequest{
			Name: at.PortName(), Owner: messages.ProxyOwner, Host: at.Host, NetworkID: at.subnet.NetworkID, SubnetID: at.subnet.ID,
		}), time.Now()}
		if results[i].err == nil {
			p.self.Did("made a port in subnet %s for the proxy of %s on %s", at.subnet.ID, at.LoadBalancerID, at.Host)
		}
	})
	p.refused = map[proxyPort]refusal{}
	for i, result := range results {
		if problem = cmp.Or(problem, result.err); errors.Is(result.err, messages.ErrRefused) {
			p.refused[due[i]] = result
		}
	}
	return problem
}

func (p *proxyPlacer) remove(ctx context.Context, ports []ovn.AgentPort) error {
	problems := make([]error, len(ports))
	p.inParallel(len(ports), func(i int) {
		if problems[i] = p.neutron.DeletePort(ctx, ports[i].ID); problems[i] == nil {
			p.self.Did("deleted port %s of the proxy of %s on %s", ports[i].ID, ports[i].Proxy.LoadBalancerID, ports[i].Host)
		}
	})
	return cmp.Or(problems...)
}

// inParallel leaves to another round whatever it has not begun while its reading of the cache is fresh.
func (p *proxyPlacer) inParallel(count int, call func(i int)) {
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	began := time.Now()
	for i := range count {
		if time.Since(began) > roundTime {
			p.self.Nudge(placeAgain{})
			break
		}
		calls.Go(func() error {
			if crash := supervisor.Try(func() { call(i) }); crash != nil {
				return fmt.Errorf("%v\n%s", crash.Reason, crash.Stack)
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		panic(err) // Only the actor's own goroutine is supervised.
	}
}
