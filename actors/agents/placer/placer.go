// Package placer is the actor that makes and deletes the Neutron ports of host agents, and so decides where
// proxies run and which agents probe a subnet. Only the holder of the Northbound lock does so.
package placer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/agents/roster"
	"ovnlb/actors/supervisor"
	"ovnlb/backoff"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
)

type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Refresh() error
	SetAgentProject(projectID string)
	SetShortage(loadBalancerID string, shortage ovn.Shortage)
	EndMoves(proxyIDs []string) error
}

type Neutron interface {
	Project(ctx context.Context) (string, error)
	PhysicalNetworks(ctx context.Context, subnetID string) ([]string, error)
	EnsureGroup(context.Context, messages.Group) (id string, err error)
	CreateAgentPort(context.Context, messages.AgentPortRequest) error
	UpdateAgentPort(context.Context, messages.AgentPortRequest) error
	DeletePort(ctx context.Context, id string) error
	DeleteGroup(context.Context, messages.Group) error
}

// Octavia is the get socket of octavia-driver-agent.
type Octavia interface {
	LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
}

// Rights says what a load balancer's project could do itself.
type Rights interface {
	RequirePort(ctx context.Context, asked intent.Intent, subnetID string) error
	RequireVIPSettings(context.Context, intent.Intent, messages.VIPSettings) error
}

// Environment is what the placer uses.
type Environment struct {
	OVN     OVN
	Neutron Neutron
	Octavia Octavia
	Rights  Rights
	Roster  interface{ Agents() []roster.Agent }
	// AuditInterval is how often a project's right to its VIP's groups and policy is checked.
	AuditInterval time.Duration
	// Publish is called after each round.
	Publish func(Problems)
}

// Problems holds one example each of what keeps the placer from all its work, from some proxy's ports, and
// from some prober's. Any may be nil.
type Problems struct{ All, Proxies, Probers error }

// What the placer receives, apart from messages.RoleChanged.
type (
	// ProxiesChanged says that one load balancer may need other ports for its proxies.
	ProxiesChanged struct{ LoadBalancerID string }
	// ProbersChanged says that some subnet may.
	ProbersChanged struct{}
	// HostsChanged says that agents have come or gone, or that hosts were drained.
	HostsChanged struct{}
	// HostsAltered says that the zones, networks or labels of hosts may have changed, which can concern any proxy.
	HostsAltered struct{}
	// nextRound comes after the messages that have gathered meanwhile.
	nextRound struct{}
)

// subject is a load balancer with proxies, or a subnet with probers.
type subject struct{ loadBalancerID, subnetID string }

// retry is when to look again at a subject, or at all of them. Each has its own, so that a full subnet holds up no other.
type retry struct {
	at    time.Time
	delay time.Duration
	err   error
}

func (r retry) after(err error) retry {
	delay := backoff.Next(r.delay, firstRetry, longestRetry)
	return retry{time.Now().Add(delay), delay, err}
}

// placer may block, because nothing but its ports is waited for.
type placer struct {
	env  Environment
	self *supervisor.Ref

	queue      queue
	probersDue bool
	// awaitingHost has the load balancers that lack a host for a proxy.
	awaitingHost map[string]bool
	// roomFreed means that a proxy has gone since those were last considered.
	roomFreed bool
	// filtered has the load balancers whose VIPs have security groups.
	filtered map[string]bool
	// auditedAt is by load balancer.
	auditedAt map[string]time.Time
	refusals  refusals
	later     map[subject]retry
	// outage is set while rounds fail before they come to any subject.
	outage retry
	// spareSince is by load balancer and port.
	spareSince map[string]map[string]time.Time
	groups     map[messages.Group]*group
}

func (e Environment) Produce(self *supervisor.Ref) supervisor.Actor {
	return &placer{
		env: e, self: self, awaitingHost: map[string]bool{}, later: map[subject]retry{},
		spareSince: map[string]map[string]time.Time{}, groups: newGroups(), refusals: refusals{}, filtered: map[string]bool{},
		auditedAt: map[string]time.Time{},
	}
}

func (p *placer) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started, messages.RoleChanged, HostsAltered:
		p.considerAll()
	case ProxiesChanged:
		p.consider(message.LoadBalancerID)
	case ProbersChanged:
		p.probersDue = true
	case HostsChanged:
		p.probersDue = true
		p.consider(slices.Sorted(maps.Keys(p.awaitingHost))...)
	case nextRound, supervisor.Tick:
		p.work(p.self.Context())
		return
	}
	p.self.Nudge(nextRound{})
}

func (p *placer) consider(loadBalancerIDs ...string) {
	p.env.OVN.Read(func(view ovn.View) {
		for _, id := range loadBalancerIDs {
			// A load balancer without a proxy in service, or that is failing over, keeps a user waiting.
			asked := view.Stored(id).Intent
			p.queue.add(id, !slices.ContainsFunc(asked.Registered, func(p intent.Proxy) bool { return p.Rebuild >= asked.Rebuild }))
		}
	})
}

func (p *placer) considerAll() {
	var ids []string
	p.env.OVN.Read(func(view ovn.View) {
		ids = view.ProxyPortOwners()
		for id := range view.AllAgentWork() {
			ids = append(ids, id)
		}
	})
	p.probersDue, p.outage = true, retry{}
	p.consider(ids...)
}

func (p *placer) work(ctx context.Context) {
	if time.Now().Before(p.outage.at) {
		return
	}
	err := p.round(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		p.outage = p.outage.after(err)
	} else if p.outage = (retry{}); p.probersDue || p.queue.length() > 0 {
		p.self.Nudge(nextRound{})
	}
	problems, next := p.pending()
	if err != nil {
		next = p.outage.at
	}
	p.self.Rest(cmp.Or(problems.All, problems.Proxies, problems.Probers))
	p.env.Publish(problems)
	if !next.IsZero() {
		p.self.SetTimer(next)
	}
}

// pending returns what has failed, and the earliest time at which something is to be looked at again.
func (p *placer) pending() (problems Problems, next time.Time) {
	problems.All = p.outage.err
	note := func(own retry, forProbers bool) {
		if forProbers {
			problems.Probers = cmp.Or(problems.Probers, own.err)
		} else {
			problems.Proxies = cmp.Or(problems.Proxies, own.err)
		}
		if next.IsZero() || own.at.Before(next) {
			next = own.at
		}
	}
	for about, own := range p.later {
		note(own, about.subnetID != "")
	}
	for name, g := range p.groups {
		if g.mayExist {
			note(g.next, name == messages.ProbersGroup)
		}
	}
	return problems, next
}

// round calls no service in a cloud that has neither agents nor work for them.
func (p *placer) round(ctx context.Context) error {
	p.considerRetries()
	if err := p.learnProject(ctx); err != nil {
		return err
	}
	if !p.env.OVN.Status().HoldsNorthLock() { // Gaining the lock makes everything due.
		p.queue, p.probersDue, p.groups = queue{}, false, newGroups()
		for id := range p.awaitingHost {
			p.env.OVN.SetShortage(id, ovn.Shortage{})
		}
		clear(p.awaitingHost)
		clear(p.later)
		clear(p.spareSince)
		clear(p.auditedAt)
		return nil
	}
	var projectID string
	if p.env.OVN.Read(func(view ovn.View) { projectID = view.AgentProject() }); projectID == "" {
		p.probersDue = false
		return nil
	}
	p.self.Enter("placing")
	// The cache must show the ports of the last round, and everything that needs one.
	if err := p.env.OVN.Refresh(); err != nil {
		return err
	}
	if p.refusals.expire(); p.roomFreed {
		p.roomFreed = false
		p.consider(slices.Sorted(maps.Keys(p.awaitingHost))...)
	}
	p.carryOut(ctx, slices.Concat(p.planProbers(ctx, projectID), p.planProxies(ctx, projectID)))
	p.tendGroups(ctx)
	return p.endMoves()
}

func (p *placer) considerRetries() {
	for due, own := range p.later {
		switch {
		case time.Now().Before(own.at):
		case due.subnetID != "":
			p.probersDue = true
		default:
			p.consider(due.loadBalancerID)
		}
	}
}

// learnProject asks each time, because a reload of the credentials may have changed it.
func (p *placer) learnProject(ctx context.Context) error {
	needed := p.queue.length()+len(p.env.Roster.Agents()) > 0
	p.env.OVN.Read(func(view ovn.View) {
		needed = needed || view.AgentProject() != "" || len(view.ProbeDemand().Subnets)+len(view.ProberSubnets()) > 0
	})
	if !needed {
		return nil
	}
	id, err := p.env.Neutron.Project(ctx)
	if err == nil {
		p.env.OVN.SetAgentProject(id)
	}
	return err
}
