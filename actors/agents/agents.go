// Package agents is the daemon's side of the host agents. Every daemon hears every agent, so whichever
// holds the Southbound lock can judge. Only the holder of the Northbound lock makes ports and hands out work.
//
//	fleet          knows who probes and proxies what, sends assignments, and puts the results into the cache
//	placer         makes and deletes the Neutron ports that agents probe from
//	proxy-placer   does the same for proxies
//	secrets        fetches from Octavia the certificates and keys that agents lack
//	statistics     adds up the proxies' traffic, and sends it to Octavia
package agents

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
)

// OVN is the cache of both databases.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Refresh() error
	SetAgentResults(results map[string][]messages.AgentResult, loadBalancerIDs []string)
	SetDeployments(map[string]observed.Deployment)
	SetDrained(host string, drained bool) error
}

type Neutron interface {
	Project(ctx context.Context) (string, error)
	EnsureGroup(ctx context.Context, owner string) (id string, err error)
	CreateAgentPort(context.Context, messages.AgentPortRequest) error
	DeletePort(ctx context.Context, id string) error
	DeleteGroup(ctx context.Context, owner string) error
}

// DriverAgent is the sockets of octavia-driver-agent.
type DriverAgent interface {
	LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
	Secrets(ctx context.Context, user messages.Object) ([]messages.Secret, error)
	ReportStatistics(context.Context, []messages.Statistics) error
}

// API is Octavia's REST API.
type API interface {
	Statistics(ctx context.Context, listenerID string) (messages.Counters, error)
}

// Rights says what a load balancer's project could do itself.
type Rights interface {
	RequirePort(ctx context.Context, intent intent.Intent, subnetID string) error
}

// Services is everything outside that these actors touch.
type Services struct {
	OVN     OVN
	Neutron Neutron
	Agent   DriverAgent
	API     API
	Rights  Rights
}

type Config struct {
	// Listen is the address that agents dial. Without it, no agent can connect to this daemon.
	Listen  string
	TLSFile string
	// LostAfter is how long an agent may be silent before others take over its subnets.
	LostAfter time.Duration
}

// startGrace is how long a daemon that has just started allows its agents for dialling again.
const startGrace = 4 * time.Second

// Agents is the running actors, and what they publish for each other.
type Agents struct {
	config   Config
	ovn      OVN
	neutron  Neutron
	octavia  DriverAgent
	api      API
	rights   Rights
	started  time.Time
	sessions sessions
	vault    vault

	fleet, placer, proxyPlacer, fetcher, statistician *supervisor.Ref

	// project is that of our ports. It is nil until the placer has needed it and found it out.
	project atomic.Pointer[string]
	state   atomic.Pointer[State]
	// trouble is what the proxy placer needs to know of the fleet's view of the proxies.
	trouble atomic.Pointer[trouble]
	// seed is nil until the daemon listens. The keys with which proxies know their peers derive from it.
	seed atomic.Pointer[[sha256.Size]byte]
	// These hold the last trouble with listening, with a connection, and with making each kind of port.
	listenProblem, refusal, placeProblem, proxyProblem atomic.Pointer[string]
}

// Start runs the actors until the supervisor stops.
func Start(s *supervisor.Supervisor, config Config, services Services) *Agents {
	a := &Agents{
		config: config, ovn: services.OVN, neutron: services.Neutron, octavia: services.Agent, api: services.API,
		rights: services.Rights, started: time.Now(),
	}
	a.state.Store(&State{})
	a.trouble.Store(&trouble{})
	// The others do nothing until the fleet asks them, and the fleet nothing until its first tick.
	a.placer = s.Spawn("placer", "placer", a.newPlacer)
	a.proxyPlacer = s.Spawn("proxy-placer", "proxy-placer", a.newProxyPlacer)
	a.fetcher = s.Spawn("secrets", "secrets", a.newFetcher)
	a.statistician = s.Spawn("statistics", "statistics", a.newStatistician)
	a.fleet = s.Spawn("fleet", "fleet", a.newFleet)
	if config.Listen != "" {
		supervisor.Go(a.fleet, listening{}, a.listen)
	}
	return a
}

// Refs lists the actors.
func (a *Agents) Refs() []*supervisor.Ref {
	return []*supervisor.Ref{a.fleet, a.placer, a.proxyPlacer, a.fetcher, a.statistician}
}

// Changed says that load balancers, ports or locks may have changed. It never waits.
func (a *Agents) Changed() { a.fleet.Nudge(factsChanged{}) }

// AnyLive reports whether some agent is connected. Just after a start, it waits for one.
func (a *Agents) AnyLive(ctx context.Context) bool {
	return a.any(ctx, func(agent Agent) bool { return agent.Presence == Live })
}

// AnyForProxies is like AnyLive, for an agent that may take a proxy.
func (a *Agents) AnyForProxies(ctx context.Context) bool { return a.any(ctx, Agent.TakesProxies) }

// Drain has every daemon move the proxies off a host, or allows them there again.
func (a *Agents) Drain(host string, drained bool) error {
	known := slices.ContainsFunc(a.state.Load().Agents, func(agent Agent) bool { return agent.Host == host })
	if !known {
		return fmt.Errorf("host agent %.80q %w: `ovnlb agents` lists them", host, messages.ErrNotFound)
	}
	return a.ovn.SetDrained(host, drained)
}

func (a *Agents) any(ctx context.Context, test func(Agent) bool) bool {
	for {
		if slices.ContainsFunc(a.state.Load().Agents, test) {
			return true
		}
		if a.config.Listen == "" || time.Since(a.started) > startGrace || ctx.Err() != nil {
			return false
		}
		time.Sleep(startGrace / 100)
	}
}

// learnProject asks each time, because a reload of the credentials may have changed it.
func (a *Agents) learnProject(ctx context.Context) error {
	id, err := a.neutron.Project(ctx)
	if err != nil {
		return err
	}
	if old := a.project.Swap(&id); old == nil || *old != id {
		a.Changed()
	}
	return nil
}

// ours keeps the ports of our project. It reports false if there are some to tell apart, and the
// project is not known yet.
func (a *Agents) ours(ports []ovn.AgentPort) ([]ovn.AgentPort, bool) {
	project := a.project.Load()
	if project == nil {
		return nil, len(ports) == 0
	}
	return slices.DeleteFunc(ports, func(port ovn.AgentPort) bool { return port.ProjectID != *project }), true
}

func setProblem(slot *atomic.Pointer[string], err error) {
	if err == nil {
		slot.Store(nil)
	} else {
		slot.Store(new(err.Error()))
	}
}
