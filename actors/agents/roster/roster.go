// Package roster is where the links publish how their agents are. Like a supervisor's traces, it is read
// without the help of the actors that write it. Each entry has one writer.
package roster

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"ovnlb/messages"
)

// Agent is one that is connected, or that has ports.
type Agent struct {
	Host      string            `json:"host"`
	Presence  messages.Presence `json:"presence"`
	Address   string            `json:"address,omitzero"`
	Version   string            `json:"version,omitzero"`
	LastHeard time.Time         `json:"last_heard,omitzero"`
	// Problem is the agent's own account of what keeps it from doing all its work.
	Problem string            `json:"problem,omitzero"`
	Logs    messages.LogState `json:"logs,omitzero"`
	// HAProxy is its version on the agent's host. Without one the host takes no proxy.
	HAProxy string         `json:"haproxy,omitzero"`
	Offer   messages.Offer `json:"offer,omitzero"`
	// Outdated means that the agent lacks a field that this daemon knows, so it cannot take all work.
	Outdated bool `json:"outdated,omitzero"`
	// Awaited means that the daemon has only just started, and the agent has yet to dial it.
	Awaited bool `json:"-"`
}

// RunsProxies reports whether the agent could start a proxy now.
func (a Agent) RunsProxies() bool { return a.Presence == messages.AgentLive && a.HAProxy != "" }

// Roster is ready for use at its zero value.
type Roster struct {
	mu     sync.RWMutex
	agents map[string]Agent
}

// Set reports whether the change matters for placement.
func (r *Roster) Set(agent Agent) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		r.agents = map[string]Agent{}
	}
	old := r.agents[agent.Host]
	r.agents[agent.Host] = agent
	return old.Presence != agent.Presence || old.Awaited != agent.Awaited || old.HAProxy != agent.HAProxy || old.Offer != agent.Offer
}

func (r *Roster) Delete(host string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.agents, host)
}

// Agents lists them in the order of their hosts.
func (r *Roster) Agents() []Agent {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.agents), func(a, b Agent) int { return cmp.Compare(a.Host, b.Host) })
}

// Count counts, up to a limit, the agents that pass a test.
func (r *Roster) Count(limit int, test func(Agent) bool) (count int) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, agent := range r.agents {
		if count < limit && test(agent) {
			count++
		}
	}
	return count
}
