package agents

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
	// roundTime bounds how long the placer acts on one reading of the cache.
	roundTime = 2 * time.Second
)

// placeAgain says that the demand, the ports or the agents' presence has changed.
type placeAgain struct{}

// placer may block, because nobody waits for it.
type placer struct {
	*Agents
	self *supervisor.Ref
	// retry is the delay after the last round, if that failed.
	retry time.Duration
	// grouped means that the ports' security group may exist.
	grouped bool
	mended  time.Time
	// refused holds when Neutron last refused each port, so that a full subnet holds up no other.
	refused map[site]refusal
}

type refusal struct {
	err error
	at  time.Time
}

func (a *Agents) newPlacer(self *supervisor.Ref) supervisor.Actor {
	return &placer{Agents: a, self: self, refused: map[site]refusal{}}
}

func (p *placer) Receive(message any) {
	if message == (supervisor.Started{}) { // The fleet asks for the first round.
		return
	}
	ctx := p.self.Context()
	err := p.round(ctx)
	if ctx.Err() != nil {
		return
	}
	p.self.Rest(err)
	setProblem(&p.placeProblem, err)
	if err == nil {
		if p.retry = 0; p.grouped {
			p.self.SetTimer(time.Now().Add(mendInterval))
		}
		return
	}
	p.retry = min(max(2*p.retry, firstRetry), longestRetry)
	p.self.SetTimer(time.Now().Add(p.retry))
}

func (p *placer) read() (demand ovn.Demand, ports []ovn.AgentPort) {
	p.ovn.Read(func(view ovn.View) { demand, ports = view.AgentDemand(), view.ProberPorts() })
	return demand, ports
}

// round calls no service in a cloud that has no work for agents.
func (p *placer) round(ctx context.Context) error {
	if demand, ports := p.read(); len(demand.Subnets)+len(ports) == 0 && !p.grouped {
		return nil
	}
	p.self.Enter("placing")
	if err := p.learnProject(ctx); err != nil || !p.ovn.Status().HoldsNorthLock() {
		return err
	}
	// The cache must show the ports of the last round, and everything that needs one.
	if err := p.ovn.Refresh(); err != nil {
		return err
	}
	demand, ports := p.read()
	ports, _ = p.ours(ports)
	if len(demand.Subnets)+len(ports) == 0 {
		err := p.neutron.DeleteGroup(ctx, messages.ProberOwner)
		p.grouped = err != nil
		return err
	}
	p.grouped = true
	presence := map[string]Presence{}
	for _, agent := range p.state.Load().Agents {
		presence[agent.Host] = agent.Presence
	}
	return cmp.Or(p.carryOut(ctx, place(demand, ports, presence), demand), p.mendGroup(ctx, messages.ProberOwner, &p.mended))
}

func (p *placer) carryOut(ctx context.Context, plan placement, demand ovn.Demand) (problem error) {
	began, refused := time.Now(), map[site]refusal{}
	defer func() { p.refused = refused }()
	outOfTime := func() bool {
		if time.Since(began) < roundTime {
			return false
		}
		p.self.Nudge(placeAgain{})
		return true
	}
	groupID := sync.OnceValues(func() (string, error) { return p.neutron.EnsureGroup(ctx, messages.ProberOwner) })
	for _, at := range plan.create {
		last, known := p.refused[at]
		if (!known || time.Since(last.at) >= p.retry) && !outOfTime() {
			last = refusal{p.createPort(ctx, groupID, demand.UsersOf(at.subnetID), messages.AgentPortRequest{
				Name: messages.ProberPortName(at.subnetID, at.host), Owner: messages.ProberOwner, Host: at.host,
				NetworkID: demand.Subnets[at.subnetID].NetworkID, SubnetID: at.subnetID,
			}), time.Now()}
			if last.err == nil {
				p.self.Did("made a port for the host agent on %s in subnet %s", at.host, at.subnetID)
			} else if !errors.Is(last.err, messages.ErrRefused) {
				return last.err
			}
		}
		if last.err != nil {
			refused[at], problem = last, cmp.Or(problem, last.err)
		}
	}
	for _, port := range plan.remove {
		if outOfTime() {
			break
		}
		err := p.neutron.DeletePort(ctx, port.ID)
		problem = cmp.Or(problem, err)
		if err == nil {
			p.self.Did("deleted port %s of the host agent on %s", port.ID, port.Host)
		}
	}
	return problem
}

// createPort makes one only if the project of one of these load balancers could do so at this moment.
func (a *Agents) createPort(
	ctx context.Context, groupID func() (string, error), loadBalancerIDs []string, port messages.AgentPortRequest,
) (err error) {
	for _, id := range loadBalancerIDs {
		var intent intent.Intent
		a.ovn.Read(func(view ovn.View) { intent = view.Stored(id).Intent })
		if err = a.rights.RequirePort(ctx, intent, port.SubnetID); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	if port.GroupID, err = groupID(); err != nil {
		return err
	}
	return a.neutron.CreateAgentPort(ctx, port)
}
