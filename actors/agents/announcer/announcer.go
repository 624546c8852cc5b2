// Package announcer is the actor that has a host agent announce each new VIP or probe source whose address another port
// has had. Without that, machines that remember the old port cannot reach the new one for up to a minute.
package announcer

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"ovnlb/actors/agents/roster"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

const (
	// portLifetime leaves an agent time to have the port bound, and then to repeat the announcement.
	portLifetime = 15 * time.Second
	// maxPorts bounds what a tenant can cause by reusing addresses. The machines forget by themselves in the end.
	maxPorts = 64
)

type OVN interface {
	Status() ovn.Status
	AddAnnouncementPort(ovn.ReusedAddress) (id string, err error)
	RemoveAnnouncementPorts(inUse func(id string) bool) error
}

// Environment is what the actor uses.
type Environment struct {
	OVN    OVN
	Roster interface{ Agents() []roster.Agent }
	Links  interface {
		Send(host string, message any)
	}
}

type announcer struct {
	env  Environment
	self *supervisor.Ref
	// expiry is by port.
	expiry map[string]time.Time
}

func (e Environment) Produce(self *supervisor.Ref) supervisor.Actor {
	return &announcer{env: e, self: self, expiry: map[string]time.Time{}}
}

func (a *announcer) Receive(message any) {
	if !a.env.OVN.Status().HoldsNorthLock() {
		return
	}
	switch message := message.(type) {
	case ovn.ReusedAddress:
		a.announce(message)
	case supervisor.Started, messages.RoleChanged, supervisor.Tick:
		a.removePorts()
	}
}

func (a *announcer) announce(reused ovn.ReusedAddress) {
	live := slices.DeleteFunc(a.env.Roster.Agents(), func(agent roster.Agent) bool { return agent.Presence != messages.AgentLive })
	if len(live) == 0 || len(a.expiry) >= maxPorts && reused.PortID == "" {
		return
	}
	portID, err := a.env.OVN.AddAnnouncementPort(reused)
	a.expiry[portID] = time.Now().Add(portLifetime) // A transaction that failed may still have been committed.
	a.setTimer()
	if err != nil {
		a.self.Failed(fmt.Errorf("announcing %s: %w", reused.Address, err))
		return
	}
	host := live[rand.IntN(len(live))].Host
	a.env.Links.Send(host, messages.Announcement{PortID: portID, Address: reused.Address, MAC: reused.MAC})
	a.self.Did("had the host agent on %s announce %s", host, reused.Address)
}

// removePorts also removes those that an earlier lock holder has left.
func (a *announcer) removePorts() {
	now := time.Now()
	maps.DeleteFunc(a.expiry, func(_ string, at time.Time) bool { return !at.After(now) })
	err := a.env.OVN.RemoveAnnouncementPorts(func(id string) bool { return !a.expiry[id].IsZero() })
	if a.self.Rest(err); err != nil {
		a.self.SetTimer(now.Add(portLifetime))
	}
	a.setTimer()
}

func (a *announcer) setTimer() {
	if len(a.expiry) > 0 {
		a.self.SetTimer(slices.MinFunc(slices.Collect(maps.Values(a.expiry)), time.Time.Compare))
	}
}
