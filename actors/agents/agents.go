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
//	revocations  remembers which hosts are shut out, also through a restore of Northbound
//	statistics   adds up the proxies' traffic, and sends it to Octavia
package agents

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"ovnlb/actors/agents/announcer"
	"ovnlb/actors/agents/link"
	"ovnlb/actors/agents/listener"
	"ovnlb/actors/agents/placement"
	"ovnlb/actors/agents/placer"
	"ovnlb/actors/agents/revocations"
	"ovnlb/actors/agents/roster"
	"ovnlb/actors/agents/secrets"
	"ovnlb/actors/agents/statistics"
	"ovnlb/actors/agents/term"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// OVN is the cache of both databases.
type OVN interface {
	announcer.OVN
	placer.OVN
	revocations.OVN
	term.OVN
	Drain(host string, grace time.Duration) error
	Undrain(host string) error
	Move(proxyIDs []string, grace time.Duration) error
}

// Neutron is what the placer and admission need of it.
type Neutron interface {
	placer.Neutron
	PortQuota(context.Context) (messages.Quota, error)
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
	OVN         OVN
	Neutron     Neutron
	DriverAgent DriverAgent
	API         API
	Rights      placer.Rights
	Balancers   *supervisor.Directory
	// WakeAll sends messages.AgentsChanged to every load balancer.
	WakeAll func()
}

type Config struct {
	// Listen is the address that agents dial. Without it, no agent can connect to this daemon.
	Listen  string
	TLSFile string
	// LostAfter is how long an agent may be silent before others take over its work.
	LostAfter time.Duration
	// AuditInterval is the time between two checks of a project's rights.
	AuditInterval time.Duration
	// Timeouts stand in for a listener's zeros.
	Timeouts messages.Timeouts
	// Logs is nil unless the proxies are to log requests.
	Logs *messages.RequestLogs
	// Budget is each project's.
	Budget proxies.Cost
	// StateDir keeps the revocations.
	StateDir string
}

// Agents holds the addresses of the running actors, and what they publish.
type Agents struct {
	config  Config
	ovn     OVN
	neutron Neutron
	started time.Time
	wakeAll func()

	links                                    *supervisor.Directory
	announcer, keeper, placer, secrets, term *supervisor.Ref
	singletons                               []*supervisor.Ref

	revocations *revocations.Copy
	grants      grants
	// largestNeed is the most hosts that a load balancer has asked for, or more than there are if one has been choosy.
	largestNeed   atomic.Int64
	lostLines     atomic.Uint64
	roster        roster.Roster
	listening     atomic.Pointer[listener.Status]
	placeProblems atomic.Pointer[placer.Problems]
}

const linkPrefix = "link:"

// New returns one that does nothing until Start.
func New(config Config) *Agents {
	a := &Agents{config: config, started: time.Now(), revocations: revocations.Load(config.StateDir)}
	a.grants.recent = map[string]promise{}
	a.listening.Store(&listener.Status{})
	a.placeProblems.Store(&placer.Problems{})
	return a
}

// Start runs the actors until the supervisor stops.
func (a *Agents) Start(s *supervisor.Supervisor, services Services) {
	config := a.config
	a.ovn, a.neutron, a.wakeAll = services.OVN, services.Neutron, services.WakeAll
	spawn := func(kind string, producer supervisor.Producer) *supervisor.Ref {
		a.singletons = append(a.singletons, s.Spawn(kind, kind, producer))
		return a.singletons[len(a.singletons)-1]
	}
	env := &link.Environment{
		Started: a.started, LostAfter: config.LostAfter, Timeouts: config.Timeouts, OVN: services.OVN, Roster: &a.roster,
		Balancers: services.Balancers, HostsChanged: a.hostsChanged, RevokedUpTo: a.revokedUpTo,
		Logs: config.Logs, CountLostLines: func(lines uint64) { a.lostLines.Add(lines) },
	}
	a.links = s.NewDirectory("link", linkPrefix, func(host string) supervisor.Producer { return link.Producer(env, host) })
	a.secrets = spawn("secrets", secrets.Producer(services.DriverAgent, func(recall secrets.Recall) {
		for _, host := range a.links.Keys() {
			a.links.Send(host, recall)
		}
	}))
	a.placer = spawn("placer", placer.Environment{
		OVN: services.OVN, Neutron: services.Neutron, Octavia: services.DriverAgent, Rights: services.Rights, Roster: &a.roster,
		AuditInterval: a.config.AuditInterval, Publish: func(problems placer.Problems) { a.placeProblems.Store(&problems) },
	}.Produce)
	a.announcer = spawn("announcer", announcer.Environment{OVN: services.OVN, Roster: &a.roster, Links: a.links}.Produce)
	a.keeper = spawn("revocations", revocations.Environment{Copy: a.revocations, OVN: services.OVN, Changed: a.recheckLinks}.Produce)
	env.Links, env.Secrets = a.links, a.secrets
	env.Statistics = spawn("statistics", statistics.Environment{
		OVN: services.OVN, DriverAgent: services.DriverAgent, API: services.API, Roster: &a.roster, Links: a.links,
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
	if notice.Chassis {
		a.placer.Nudge(placer.HostsAltered{})
		a.wakeAll()
	}
	if notice.Everything || notice.Agents {
		a.keeper.Nudge(revocations.Check{})
	}
	if notice.Agents {
		a.recheckLinks()
		a.placer.Nudge(placer.HostsChanged{})
		a.wakeAll()
	}
}

func (a *Agents) recheckLinks() {
	for _, host := range a.links.Keys() {
		a.links.Nudge(host, link.TermChanged{})
	}
}

// hostsChanged leaves it to the link to tell the load balancers that have work on its host.
func (a *Agents) hostsChanged() {
	a.placer.Nudge(placer.HostsChanged{})
	need, general := int(a.largestNeed.Load()), 0
	a.ovn.Read(func(view ovn.View) {
		general = a.roster.Count(need+1, func(agent roster.Agent) bool { return mayTake(agent, placement.Need{}, view) })
	})
	if need > 0 && general <= need { // With more, the coming or going of one host changes nobody's count.
		a.wakeAll()
	}
}

// mayTake reports whether a host may take such a proxy now, or is expected to in a moment.
func mayTake(agent roster.Agent, need placement.Need, view ovn.View) bool {
	_, drained := view.Evictions().Drained[agent.Host]
	return !drained && (agent.Awaited || agent.RunsProxies() && agent.Describe(view).Unfit(need) == "")
}

// Order sends a load balancer's orders to the link of a host.
func (a *Agents) Order(host string, orders messages.HostOrders) {
	a.settle(orders.LoadBalancerID)
	a.links.Send(host, orders)
}

// PlaceProxies has the placer look at one load balancer's proxies.
func (a *Agents) PlaceProxies(loadBalancerID string) {
	a.placer.Send(placer.ProxiesChanged{LoadBalancerID: loadBalancerID})
}

// PlaceProbers has it look at the ports from which agents probe.
func (a *Agents) PlaceProbers() { a.placer.Nudge(placer.ProbersChanged{}) }

// CountHosts counts the hosts that may take a load balancer's proxies, up to as many as it needs.
func (a *Agents) CountHosts(loadBalancerID string, demand proxies.ProxyDemand) (count int) {
	need, asked := placement.Need{Size: demand.Size, Zones: demand.Zones, Holds: len(demand.Front.Held) > 0}, int64(demand.Count)
	if demand.Size.Hosts != "" || len(demand.Zones) > 0 {
		asked = math.MaxInt32
	}
	for known := a.largestNeed.Load(); known < asked && !a.largestNeed.CompareAndSwap(known, asked); {
		known = a.largestNeed.Load()
	}
	a.ovn.Read(func(view ovn.View) {
		count = a.roster.Count(demand.Count, func(agent roster.Agent) bool { return mayTake(agent, need, view) })
		if shortage := view.Shortage(loadBalancerID); shortage.Reason != "" && time.Since(a.started) > link.StartGrace {
			count = min(count, max(shortage.Possible, 1))
		}
	})
	return count
}

// Offer takes the secrets that came with a call.
func (a *Agents) Offer(offered []messages.Secret) { a.secrets.Send(secrets.Offer(offered)) }

// AnyLive reports whether some agent is connected. Just after a start, it waits for one.
func (a *Agents) AnyLive(ctx context.Context) bool {
	return a.any(ctx, func(agent Agent) bool { return agent.Presence == messages.AgentLive })
}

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
