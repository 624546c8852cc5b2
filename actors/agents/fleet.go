package agents

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// tick is how often the fleet looks at the clock, and at most how often it reads the cache.
const tick = 200 * time.Millisecond

// factsChanged says that the roster may be out of date.
type factsChanged struct{}

// fleet hands out the host agents' work, and keeps track of who is heard. It never blocks.
type fleet struct {
	*Agents
	self  *supervisor.Ref
	hosts map[string]*host
	// began is when this incarnation started. No agent counts as lost on the strength of earlier silence.
	began time.Time
	// nextTick is zero while no timer is set.
	nextTick time.Time

	stale  bool
	roster roster
	// demand and ports are what the roster was derived from.
	demand  ovn.Demand
	ports   []ovn.AgentPort
	proxies proxyRoster
	// wanted is what the secrets actor was last told.
	wanted map[messages.SecretID]messages.Object
	// leading means that this daemon holds the Northbound lock, and that its roster is whole.
	leading bool
}

// host is one agent, whether it is connected or only has ports.
type host struct {
	Agent
	session *session
	// sent is nil until this connection has had an assignment since the lock was gained.
	sent *messages.Assignment
	// current means that sent has been compared with the present roster.
	current bool
	results map[resultKey]messages.ProbeResult
	// proxies is by id. A state is never changed, so the cache can share it.
	proxies map[string]*messages.ProxyState
	// unclaimed holds the traffic of proxies that the roster does not have on this host.
	unclaimed map[trafficKey]messages.Traffic
	// awaited means that the daemon has only just started, and the agent has yet to dial it.
	awaited bool
}

type resultKey struct{ portID, memberID string }

func (a *Agents) newFleet(self *supervisor.Ref) supervisor.Actor {
	return &fleet{Agents: a, self: self, hosts: map[string]*host{}, began: time.Now(), stale: true}
}

func (f *fleet) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted { // The agents dial again, and then send all their results.
			f.sessions.closeAll()
		}
	case factsChanged:
		f.stale = true
	case secretsArrived:
		for _, h := range f.hosts {
			h.current = false
			f.instruct(h)
		}
	case counted:
		f.acknowledge(message)
	case reported:
		close(message.taken)
		f.hear(message.session, message.report)
	case closed:
		if h := f.hosts[message.session.host]; h != nil && h.session == message.session {
			h.session, h.results, h.proxies, h.unclaimed = nil, nil, nil, nil
			f.self.Failed(fmt.Errorf("lost the connection of the host agent on %s: %w", h.Host, message.err))
			f.review(time.Now())
		}
	case supervisor.Tick:
		f.allowForStall(time.Now())
		f.nextTick = time.Time{}
		f.replan()
		f.review(time.Now())
	}
	if f.nextTick.IsZero() && (f.stale || len(f.hosts) > 0) {
		f.nextTick = time.Now().Add(tick)
		f.self.SetTimer(f.nextTick)
	}
}

// allowForStall keeps this daemon's own pause from counting as the agents' silence.
func (f *fleet) allowForStall(now time.Time) {
	if late := now.Sub(f.nextTick); !f.nextTick.IsZero() && late > messages.HeartbeatInterval {
		for _, h := range f.hosts {
			if h.Presence == Live {
				h.LastHeard = now
			}
		}
	}
}

func (f *fleet) host(name string) *host {
	if f.hosts[name] == nil {
		f.hosts[name] = &host{Agent: Agent{Host: name, Presence: Silent}, awaited: time.Since(f.began) < startGrace}
	}
	return f.hosts[name]
}

// replan derives the roster from the cache. Without a whole picture it keeps the old one and hands
// out nothing, because an agent removes whatever its assignment leaves out.
func (f *fleet) replan() {
	if !f.stale {
		return
	}
	f.stale = false
	status := f.ovn.Status()
	var demand ovn.Demand
	var ports []ovn.AgentPort
	var drained []string
	f.ovn.Read(func(view ovn.View) {
		demand, ports, drained = view.AgentDemand(), view.ProberPorts(), view.DrainedHosts()
	})
	ports, known := f.ours(ports)
	proxyDemand, proxyPorts, proxiesKnown := f.readProxies()
	known = known && proxiesKnown
	whole := known && status.Northbound.Connected
	leading := whole && status.HoldsNorthLock()
	changed := whole && (!reflect.DeepEqual(demand, f.demand) || !reflect.DeepEqual(ports, f.ports))
	moved := whole && f.replanProxies(proxyDemand, proxyPorts)
	moved = whole && f.noteDrained(drained) || moved
	if changed || !known || leading != f.leading {
		f.placer.Nudge(placeAgain{})
	}
	if moved || !known || leading != f.leading {
		f.state.Store(f.describe())
		f.proxyPlacer.Nudge(placeAgain{})
	}
	f.leading = leading
	if !leading {
		for _, h := range f.hosts {
			h.sent = nil
		}
	}
	if !changed && !moved {
		return
	}
	f.demand, f.ports, f.roster = demand, ports, assign(demand, ports)
	f.proxies.addChecks(f.roster.members)
	for name := range f.roster.assignments {
		f.host(name)
	}
	for _, h := range f.hosts {
		h.current = false
		f.forwardTraffic(h)
	}
	f.publishAll()
}

// noteDrained reports whether other hosts are drained than before. Such a host is listed even if it is never heard.
func (f *fleet) noteDrained(names []string) (changed bool) {
	for _, name := range names {
		f.host(name)
	}
	for name, h := range f.hosts {
		drained := slices.Contains(names, name)
		changed, h.Drained = changed || drained != h.Drained, drained
	}
	return changed
}

// review works out who is live, and acts on any change.
func (f *fleet) review(now time.Time) {
	changed := false
	for name, h := range f.hosts {
		presence, awaited := h.presence(now, f.began, f.config.LostAfter), h.awaited
		h.awaited = awaited && presence != Live && now.Sub(f.began) < startGrace
		if presence != h.Presence {
			f.self.Did("the host agent on %s is %s", name, presence)
		}
		changed = changed || presence != h.Presence || awaited != h.awaited
		h.Presence = presence
		_, assigned := f.roster.assignments[name]
		if presence == Lost && !assigned && len(f.proxies.on[name]) == 0 && !h.Drained && h.session == nil {
			delete(f.hosts, name)
		}
	}
	changed = f.reviewProxies(now) || changed
	for _, h := range f.hosts {
		f.instruct(h)
	}
	if changed {
		f.publishAll()
	}
	f.state.Store(f.describe())
	if changed {
		f.placer.Nudge(placeAgain{})
		f.proxyPlacer.Nudge(placeAgain{})
	}
}

func (h *host) presence(now, began time.Time, lostAfter time.Duration) Presence {
	switch quiet := now.Sub(cmp.Or(h.LastHeard, began)); {
	case h.session != nil && quiet < messages.SilenceLimit:
		return Live
	case quiet < lostAfter:
		return Silent
	}
	return Lost
}

func (f *fleet) instruct(h *host) {
	if !f.leading || h.session == nil || h.sent != nil && h.current {
		return
	}
	due := f.roster.assignments[h.Host]
	due.Proxies = f.specsFor(h)
	if h.sent == nil || !reflect.DeepEqual(due, *h.sent) {
		h.session.assign(due)
	}
	h.sent, h.current = &due, true
}
