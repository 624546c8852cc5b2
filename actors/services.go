package actors

import (
	"context"
	"sync/atomic"
	"time"

	"ovnlb/actors/agents"
	"ovnlb/actors/balancer"
	"ovnlb/actors/ports"
	"ovnlb/actors/rights"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
)

// Services is everything outside that the actors touch. Each actor names the part that it uses.
type Services struct {
	OVN         OVN
	Neutron     Neutron
	DriverAgent DriverAgent
	API         API
	Journal     Journal
}

type OVN interface {
	balancer.OVN
	agents.OVN
	SetRights(map[string]observed.Rights)
	SetHostRoutes(map[string][]messages.Route)
	CentraliseMigratingVIPs() (next time.Time, err error)
	Locks() (north, south ovn.Lock)
}

type Neutron interface {
	balancer.Neutron
	ports.Neutron
	agents.Neutron
	rights.Neutron
	SetPortDevice(ctx context.Context, id, owner, deviceID string) error
	RecomputeFloatingIP(ctx context.Context, id string) error
}

type DriverAgent interface {
	balancer.DriverAgent
	agents.DriverAgent
}

type API interface {
	balancer.API
	agents.API
	List(ctx context.Context, filters map[string]string) ([]messages.StatusSnapshot, error)
}

type Journal interface {
	balancer.Journal
	// Append returns once the operation, and its load balancer's flag, are on disk.
	Append(messages.Operation) (messages.Request, error)
}

// watchedAgent remembers whether the last status failed.
type watchedAgent struct {
	DriverAgent
	failed atomic.Bool
}

func (a *watchedAgent) Report(ctx context.Context, statuses messages.Statuses) error {
	err := a.DriverAgent.Report(ctx, statuses)
	a.failed.Store(err != nil)
	return err
}
