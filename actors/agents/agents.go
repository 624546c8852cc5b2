// Package agents is the daemon's side of the host agents. Every daemon hears every agent, so whichever
// holds the Southbound lock can judge. Only the holder of the Northbound lock makes ports and hands out work.
//
//	fleet    knows who probes what, sends assignments, and puts the results into the cache
//	placer   makes and deletes the agents' Neutron ports
package agents

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// OVN is the cache of both databases.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Refresh() error
	SetAgentResults(results map[string][]messages.AgentResult, loadBalancerIDs []string)
}

type Neutron interface {
	Project(ctx context.Context) (string, error)
	CreateProberPort(ctx context.Context, subnetID, networkID, host string) error
	DeletePort(ctx context.Context, id string) error
	DeleteProberGroup(ctx context.Context) error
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
	config        Config
	ovn           OVN
	neutron       Neutron
	started       time.Time
	fleet, placer *supervisor.Ref
	sessions      sessions

	// project is that of our ports. It is nil until the placer has needed it and found it out.
	project atomic.Pointer[string]
	state   atomic.Pointer[State]
	// These hold the last trouble with listening, with a connection, and with making ports.
	listenProblem, refusal, placeProblem atomic.Pointer[string]
}

// Start runs the actors until the supervisor stops.
func Start(s *supervisor.Supervisor, config Config, cache OVN, neutron Neutron) *Agents {
	a := &Agents{config: config, ovn: cache, neutron: neutron, started: time.Now()}
	a.state.Store(&State{})
	a.placer = s.Spawn("placer", "placer", a.newPlacer)
	a.fleet = s.Spawn("fleet", "fleet", a.newFleet)
	if config.Listen != "" {
		supervisor.Go(a.fleet, listening{}, a.listen)
	}
	return a
}

// Refs lists the actors.
func (a *Agents) Refs() []*supervisor.Ref { return []*supervisor.Ref{a.fleet, a.placer} }

// Changed says that load balancers, ports or locks may have changed. It never waits.
func (a *Agents) Changed() { a.fleet.Nudge(factsChanged{}) }

// AnyLive reports whether some agent is connected. Just after a start, it waits for one.
func (a *Agents) AnyLive(ctx context.Context) bool {
	for {
		if slices.ContainsFunc(a.state.Load().Agents, func(agent Agent) bool { return agent.Presence == Live }) {
			return true
		}
		if a.config.Listen == "" || time.Since(a.started) > startGrace || ctx.Err() != nil {
			return false
		}
		time.Sleep(startGrace / 100)
	}
}

// ours keeps the ports of our project. It reports false if there are some to tell apart, and the
// project is not known yet.
func (a *Agents) ours(ports []ovn.ProberPort) ([]ovn.ProberPort, bool) {
	project := a.project.Load()
	if project == nil {
		return nil, len(ports) == 0
	}
	return slices.DeleteFunc(ports, func(port ovn.ProberPort) bool { return port.ProjectID != *project }), true
}

func setProblem(slot *atomic.Pointer[string], err error) {
	if err == nil {
		slot.Store(nil)
	} else {
		slot.Store(new(err.Error()))
	}
}
