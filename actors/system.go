// Package actors assembles the supervision tree, and is the way into it:
//
//	supervisor
//	├─ balancer      one for each load balancer
//	├─ reporter      one for each load balancer that has statuses to send
//	├─ watcher       health, topology, floating IPs, host agents
//	├─ link          one for each host agent
//	├─ listener, term, placer, announcer, secrets, revocations, statistics: the rest of the daemon's side of the host agents
//	└─ sweeper, auditor, route watcher, janitor, centraliser, maintenance, lock keeper
package actors

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"ovnlb/actors/agents"
	"ovnlb/actors/balancer"
	"ovnlb/actors/commits"
	"ovnlb/actors/housekeeping"
	"ovnlb/actors/journal"
	"ovnlb/actors/ports"
	"ovnlb/actors/protocol"
	"ovnlb/actors/reporter"
	"ovnlb/actors/rights"
	"ovnlb/actors/supervisor"
	"ovnlb/actors/watcher"
	"ovnlb/messages"
	"ovnlb/ovn"
)

type Config struct {
	SweepInterval time.Duration
	// PendingGrace is how long an operation is left to the daemon that accepted it.
	PendingGrace time.Duration
	// SettleTime is the quiet that precedes a comparison with Octavia.
	SettleTime         time.Duration
	MaxPendingRequests int
	// AnyNetwork lets every project use every network.
	AnyNetwork bool
	Agents     agents.Config
}

const reporterPrefix = "reporter:"

// System is the running actors.
type System struct {
	Agents  *agents.Agents
	Commits commits.Book
	Rights  rights.Checker

	config   Config
	services Services
	started  time.Time
	metrics  *metrics

	supervisor                        *supervisor.Supervisor
	balancers, reporters              *supervisor.Directory
	gatherer                          *reporter.Gatherer
	watchers                          map[messages.Cause]*watcher.Inbox
	sweeper, janitor, maintenance     *supervisor.Ref
	centraliser                       *supervisor.Ref
	auditor, routeWatcher, lockKeeper *supervisor.Ref

	unfit      atomic.Pointer[messages.Unfit]
	unfinished journal.Unfinished
	draining   atomic.Bool
	syncs      atomic.Uint64
}

// Start runs the actors, beginning with what an earlier run left in the journal.
func Start(config Config, services Services, backlog journal.Backlog, log zerolog.Logger, registry prometheus.Registerer) *System {
	agent := &watchedAgent{DriverAgent: services.DriverAgent}
	services.DriverAgent = agent
	s := &System{config: config, services: services, started: time.Now()}
	s.Rights = rights.Checker{
		OVN: services.OVN, Neutron: services.Neutron, DriverAgent: services.DriverAgent, API: services.API, AnyNetwork: config.AnyNetwork,
	}
	s.unfit.Store(new(messages.Unfit))
	s.metrics = newMetrics(s, registry)
	s.supervisor = supervisor.New(log, func(kind string) { s.metrics.restarts.WithLabelValues(kind).Inc() })
	// A series must exist at zero for its first increase to show.
	s.supervisor.OnKind(func(kind string) { s.metrics.restarts.WithLabelValues(kind) })
	timing := protocol.Config{PendingGrace: config.PendingGrace, SettleTime: config.SettleTime, SweepInterval: config.SweepInterval}
	collector := &ports.Collector{OVN: services.OVN, Neutron: services.Neutron, MinAge: config.PendingGrace}
	config.Agents.AuditInterval = config.SweepInterval
	s.Agents = agents.New(config.Agents)
	s.startBalancers(timing, collector)
	s.startWatchers()
	s.Agents.Start(s.supervisor, agents.Services{
		OVN: services.OVN, Neutron: services.Neutron, DriverAgent: services.DriverAgent, API: services.API, Rights: s.Rights,
		Balancers: s.balancers, WakeAll: s.watchers[messages.CauseAgents].Reloaded,
	})
	registry.MustRegister(s.Agents)
	s.startHousekeeping(timing, collector, backlog.Lost)
	s.lockKeeper = s.supervisor.Spawn("lock-keeper", "lock-keeper", housekeeping.LockKeeper{
		SweepInterval: config.SweepInterval, OVN: services.OVN, DriverAgent: agent, API: services.API, Neutron: services.Neutron,
		ReportFailed: agent.failed.Load, Publish: func(unfit messages.Unfit) { s.unfit.Store(&unfit) },
	}.Produce)
	s.resume(backlog)
	return s
}

func (s *System) startBalancers(timing protocol.Config, collector *ports.Collector) {
	services := s.services
	env := &balancer.Environment{
		Protocol: timing, AgentLostAfter: s.config.Agents.LostAfter,
		OVN: services.OVN, Neutron: services.Neutron, DriverAgent: services.DriverAgent, API: services.API, Journal: services.Journal,
		HostAgents: s.Agents, Commits: &s.Commits, Ports: collector, Rights: s.Rights,
		Unfinished: &s.unfinished, Limiters: balancer.NewLimiters(), Metrics: s.metrics.balancers,
	}
	s.balancers = s.supervisor.NewDirectory("balancer", "", func(id string) supervisor.Producer {
		return balancer.Producer(env, id)
	})
	s.gatherer = reporter.NewGatherer(services.DriverAgent, func(id string) bool { return len(s.unfinished.Of(id)) > 0 })
	reporters := &reporter.Environment{
		DriverAgent: services.DriverAgent, Cache: services.OVN, Gatherer: s.gatherer, Committed: s.latestCommitted,
	}
	s.reporters = s.supervisor.NewDirectory("reporter", reporterPrefix, func(id string) supervisor.Producer {
		return reporter.Producer(reporters, id)
	})
	env.Balancers, env.Reporters = s.balancers, s.reporters
}

func (s *System) startWatchers() {
	s.watchers = map[messages.Cause]*watcher.Inbox{}
	for cause, message := range map[messages.Cause]any{
		messages.CauseHealth:     messages.HealthChanged{},
		messages.CauseTopology:   messages.TopologyChanged{},
		messages.CauseFloatingIP: messages.FloatingIPChanged{},
		messages.CauseAgents:     messages.AgentsChanged{},
	} {
		s.watchers[cause] = watcher.Spawn(s.supervisor, string(cause), message, s.services.OVN, s.balancers)
	}
}

func (s *System) startHousekeeping(timing protocol.Config, collector *ports.Collector, journalLost bool) {
	services := s.services
	s.sweeper = s.supervisor.Spawn("sweeper", "sweeper", housekeeping.Sweeper{
		Interval: s.config.SweepInterval, Protocol: timing, AtOnce: journalLost,
		OVN: services.OVN, API: services.API, DriverAgent: services.DriverAgent, Balancers: s.balancers, Ports: collector,
		Done: s.metrics.sweepsDone, Failed: s.metrics.sweepsFailed,
	}.Produce)
	s.auditor = s.supervisor.Spawn("auditor", "auditor", housekeeping.Auditor{
		Interval: s.config.SweepInterval, OVN: services.OVN, Rights: s.Rights,
	}.Produce)
	s.routeWatcher = s.supervisor.Spawn("route-watcher", "route-watcher", housekeeping.RouteWatcher{
		Interval: s.config.SweepInterval, OVN: services.OVN, Neutron: services.Neutron,
	}.Produce)
	s.janitor = s.supervisor.Spawn("janitor", "janitor", housekeeping.Janitor{
		OVN: services.OVN, Neutron: services.Neutron, Ports: collector,
	}.Producer())
	s.centraliser = s.supervisor.Spawn("centraliser", "centraliser", housekeeping.Centraliser{OVN: services.OVN}.Produce)
	s.maintenance = s.supervisor.Spawn("maintenance", "maintenance", housekeeping.Maintenance{
		SweepInterval: s.config.SweepInterval, OVN: services.OVN, Neutron: services.Neutron,
	}.Produce)
}

func (s *System) housekeepers() []*supervisor.Ref {
	return []*supervisor.Ref{s.sweeper, s.auditor, s.routeWatcher, s.janitor, s.centraliser, s.maintenance, s.lockKeeper}
}

func (s *System) resume(backlog journal.Backlog) {
	left := map[string][]messages.Request{}
	for _, id := range backlog.Flagged {
		left[id] = nil
	}
	for _, request := range backlog.Entries {
		id := request.Operation.Head().LoadBalancerID
		left[id] = append(left[id], request)
		s.unfinished.Reserve(math.MaxInt)
		s.unfinished.Add(request)
	}
	for id, requests := range left {
		s.balancers.Send(id, messages.Resumed{Requests: requests})
	}
}

// Notify takes the cache's notices. It only passes them on, so the cache's goroutines may call it.
func (s *System) Notify(notice ovn.Notice) {
	for _, wake := range notice.Wakes {
		s.watchers[wake.Cause].Changed(wake.LoadBalancerID)
	}
	for _, backend := range notice.Backends {
		s.watchers[messages.CauseHealth].BackendChanged(backend)
	}
	for _, subnetID := range notice.ProbingStopped {
		s.janitor.Send(housekeeping.ProbingStopped{SubnetID: subnetID})
	}
	s.Agents.Notify(notice)
	if notice.NAT {
		s.janitor.Nudge(housekeeping.NATChanged{})
		s.centraliser.Nudge(housekeeping.NATChanged{})
	}
	if notice.VIPOwners {
		s.maintenance.Nudge(housekeeping.VIPOwnersChanged{})
	}
	if notice.Everything {
		s.watchers[messages.CauseTopology].Reloaded()
		for _, ref := range s.housekeepers() {
			ref.Nudge(messages.RoleChanged{})
		}
	}
}

// Unfit says why this daemon leaves a lock to the others, if it does.
func (s *System) Unfit() messages.Unfit { return *s.unfit.Load() }

// Stop interrupts the actors and waits for them. Unfinished work stays in the journal.
func (s *System) Stop() { s.supervisor.Stop() }
