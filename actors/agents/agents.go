// Package agents assembles the daemon's side of the host agents, and is the way into it. Every daemon hears
// every agent, so whichever holds the Southbound lock can judge. Only the holder of the Northbound lock makes
// ports and gives orders. What to order is decided by each load balancer's own actor.
//
//	listener     accepts the agents' connections
//	link         one for each agent: its connection, whether it is live, and what it holds
//	term         begins a term when this daemon gains the lock
//	placer       makes and deletes the Neutron ports of proxies and probers
//	announcer    has reused addresses announced
//	secrets      holds and fetches the certificates and keys that proxies lack
//	statistics   adds up the proxies' traffic, and sends it to Octavia
package agents

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ovnlb/actors/agents/announcer"
	"ovnlb/actors/agents/link"
	"ovnlb/actors/agents/listener"
	"ovnlb/actors/agents/placer"
	"ovnlb/actors/agents/roster"
	"ovnlb/actors/agents/secrets"
	"ovnlb/actors/agents/statistics"
	"ovnlb/actors/agents/term"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// OVN is the cache of both databases.
type OVN interface {
	announcer.OVN
	placer.OVN
	term.OVN
	SetDrained(host string, drained bool) error
}

// DriverAgent is the sockets of octavia-driver-agent.
type DriverAgent interface {
	placer.Octavia
	secrets.Octavia
	ReportStatistics(context.Context, []messages.Statistics) error
}

// API is Octavia's REST API.
type API interface {
	Statistics(ctx context.Context, listenerID string) (messages.Counters, error)
}

// Services is everything else that these actors touch.
type Services struct {
	OVN       OVN
	Neutron   placer.Neutron
	Agent     DriverAgent
	API       API
	Rights    placer.Rights
	Balancers *supervisor.Directory
	// WakeAll sends messages.AgentsChanged to every load balancer.
	WakeAll func()
}

type Config struct {
	// Listen is the address that agents dial. Without it, no agent can connect to this daemon.
	Listen  string
	TLSFile string
	// LostAfter is how long an agent may be silent before others take over its work.
	LostAfter time.Duration
	// Timeouts stand in for a listener's zeros.
	Timeouts messages.Timeouts
}

// Agents holds the addresses of the running actors, and what they publish.
type Agents struct {
	config  Config
	ovn     OVN
	started time.Time
	wakeAll func()

	links                            *supervisor.Directory
	announcer, placer, secrets, term *supervisor.Ref
	singletons                       []*supervisor.Ref

	roster        roster.Roster
	listening     atomic.Pointer[listener.Status]
	placeProblems atomic.Pointer[placer.Problems]
}

const linkPrefix = "link:"

// New returns one that does nothing until Start.
func New(config Config) *Agents {
	a := &Agents{config: config, started: time.Now()}
	a.listening.Store(&listener.Status{})
	a.placeProblems.Store(&placer.Problems{})
	return a
}

// Start runs the actors until the supervisor stops.
func (a *Agents) Start(s *supervisor.Supervisor, services Services) {
	config := a.config
	a.ovn, a.wakeAll = services.OVN, services.WakeAll
	spawn := func(kind string, producer supervisor.Producer) *supervisor.Ref {
		a.singletons = append(a.singletons, s.Spawn(kind, kind, producer))
		return a.singletons[len(a.singletons)-1]
	}
	env := &link.Environment{
		Started: a.started, LostAfter: config.LostAfter, Timeouts: config.Timeouts, OVN: services.OVN, Roster: &a.roster,
		Balancers: services.Balancers, HostsChanged: a.hostsChanged,
	}
	a.links = s.NewDirectory("link", linkPrefix, func(host string) supervisor.Producer { return link.Producer(env, host) })
	a.secrets = spawn("secrets", secrets.Producer(services.Agent))
	a.placer = spawn("placer", placer.Environment{
		OVN: services.OVN, Neutron: services.Neutron, Octavia: services.Agent, Rights: services.Rights, Roster: &a.roster,
		Publish: func(problems placer.Problems) { a.placeProblems.Store(&problems) },
	}.Produce)
	a.announcer = spawn("announcer", announcer.Environment{OVN: services.OVN, Roster: &a.roster, Links: a.links}.Produce)
	env.Links, env.Secrets = a.links, a.secrets
	env.Statistics = spawn("statistics", statistics.Environment{
		OVN: services.OVN, Agent: services.Agent, API: services.API, Roster: &a.roster, Links: a.links,
	}.Producer())
	if config.Listen != "" {
		a.term = spawn("term", term.Producer(services.OVN))
		env.Term = a.term
		spawn("listener", listener.Environment{
			Address: config.Listen, TLSFile: config.TLSFile, Links: a.links,
			Publish: func(status listener.Status) { a.listening.Store(&status) },
		}.Produce)
	}
}

// Refs lists the actors.
func (a *Agents) Refs() []*supervisor.Ref {
	refs := slices.Clone(a.singletons)
	for _, host := range slices.Sorted(slices.Values(a.links.Keys())) {
		if ref := a.links.Find(host); ref != nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Notify passes on what a notice of the cache means for these actors. It never waits.
func (a *Agents) Notify(notice ovn.Notice) {
	if len(notice.ProberSubnets) > 0 {
		a.PlaceProbers()
	}
	if notice.Everything {
		a.placer.Nudge(messages.RoleChanged{})
		a.announcer.Nudge(messages.RoleChanged{})
	}
	for _, reused := range notice.Reused {
		a.announcer.Send(reused)
	}
	if a.term != nil && (notice.Everything || notice.Agents) {
		a.term.Nudge(term.Check{})
	}
	if notice.Agents {
		for _, host := range a.links.Keys() {
			a.links.Nudge(host, link.TermChanged{})
		}
		a.placer.Nudge(placer.HostsChanged{})
		a.wakeAll()
	}
}

// hostsChanged leaves it to the link to tell the load balancers that have work on its host.
func (a *Agents) hostsChanged() {
	a.placer.Nudge(placer.HostsChanged{})
	if !a.roster.HasSpareHosts(a.drained()) {
		a.wakeAll()
	}
}

func (a *Agents) drained() (hosts []string) {
	a.ovn.Read(func(view ovn.View) { hosts = view.DrainedHosts() })
	return hosts
}

// Order sends a load balancer's orders to the link of a host.
func (a *Agents) Order(host string, orders messages.HostOrders) { a.links.Send(host, orders) }

// PlaceProxies has the placer look at one load balancer's proxies.
func (a *Agents) PlaceProxies(loadBalancerID string) {
	a.placer.Send(placer.ProxiesChanged{LoadBalancerID: loadBalancerID})
}

// PlaceProbers has it look at the ports from which agents probe.
func (a *Agents) PlaceProbers() { a.placer.Nudge(placer.ProbersChanged{}) }

// CountHosts counts, up to a limit, the hosts that may take a proxy.
func (a *Agents) CountHosts(drained []string, limit int) int {
	return a.roster.CountHosts(drained, limit)
}

// Offer takes the secrets that came with a call.
func (a *Agents) Offer(offered []messages.Secret) { a.secrets.Send(secrets.Offer(offered)) }

// AnyLive reports whether some agent is connected. Just after a start, it waits for one.
func (a *Agents) AnyLive(ctx context.Context) bool {
	return a.any(ctx, func(agent Agent) bool { return agent.Presence == messages.AgentLive })
}

// AnyForProxies is like AnyLive, for an agent that may take a proxy.
func (a *Agents) AnyForProxies(ctx context.Context) bool { return a.any(ctx, Agent.TakesProxies) }

func (a *Agents) any(ctx context.Context, test func(Agent) bool) bool {
	for {
		if slices.ContainsFunc(a.hosts(), test) {
			return true
		}
		if a.config.Listen == "" || time.Since(a.started) > link.StartGrace || ctx.Err() != nil {
			return false
		}
		time.Sleep(link.StartGrace / 100)
	}
}

// Drain has every daemon move the proxies off a host, or allows them there again.
func (a *Agents) Drain(host string, drained bool) error {
	if !slices.ContainsFunc(a.hosts(), func(agent Agent) bool { return agent.Host == host }) {
		return fmt.Errorf("host agent %.80q %w: `ovnlb agents` lists them", host, messages.ErrNotFound)
	}
	return a.ovn.SetDrained(host, drained)
}
