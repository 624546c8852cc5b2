package housekeeping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// A check may take a quarter of a sweep interval, within these bounds.
const shortestCheck, longestCheck = time.Second, 10 * time.Second

// LockKeeper configures the actor that gives a lock to another daemon while this one cannot do the
// holder's job. It checks services only while it holds a lock, or has given one up.
type LockKeeper struct {
	SweepInterval time.Duration
	OVN           interface {
		Status() ovn.Status
		Locks() (north, south ovn.Lock)
	}
	DriverAgent interface {
		Report(context.Context, messages.Statuses) error
		LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
	}
	API interface {
		List(ctx context.Context, filters map[string]string) ([]messages.StatusSnapshot, error)
	}
	Neutron interface {
		PortsNamed(ctx context.Context, names ...string) ([]messages.Port, error)
	}
	// ReportFailed says whether the last status failed. Only then is the status socket checked too.
	ReportFailed func() bool
	// Publish is told the result of each check.
	Publish func(messages.Unfit)
}

type lockKeeper struct {
	config LockKeeper
	self   *supervisor.Ref
	// notBefore keeps a start from calling anybody.
	notBefore time.Time
	held      protocol.Locks
	failures  protocol.Failures
	errors    map[protocol.Service]error
}

// Produce is a supervisor.Producer.
func (c LockKeeper) Produce(self *supervisor.Ref) supervisor.Actor {
	return &lockKeeper{
		config: c, self: self, notBefore: time.Now().Add(c.SweepInterval / 2),
		failures: protocol.Failures{}, errors: map[protocol.Service]error{},
	}
}

func (k *lockKeeper) Receive(message any) {
	switch message.(type) {
	case supervisor.Started:
		k.self.SetTimer(k.notBefore)
	case messages.RoleChanged:
		now := k.locks()
		if gained := now.North && !k.held.North || now.South && !k.held.South; gained && time.Now().After(k.notBefore) {
			k.self.SetTimer(time.Now())
		}
		k.held = now
	case supervisor.Tick:
		run(k.self, "checking services", k.check)
	}
}

func (k *lockKeeper) locks() protocol.Locks {
	status := k.config.OVN.Status()
	return protocol.Locks{North: status.HoldsNorthLock(), South: status.HoldsSouthLock()}
}

func (k *lockKeeper) check(ctx context.Context) error {
	interval := k.config.SweepInterval / 2
	defer func() { k.self.SetTimer(time.Now().Add(interval)) }()
	held := k.locks()
	for _, service := range []protocol.Service{protocol.Northbound, protocol.DriverAgent, protocol.OctaviaAPI, protocol.Neutron} {
		needed := held.North && slices.Contains(protocol.NorthNeeds, service) || held.South && slices.Contains(protocol.SouthNeeds, service)
		if !needed && k.failures[service] == 0 {
			continue
		}
		k.failures[service]++
		k.errors[service] = k.try(ctx, service)
		if k.errors[service] == nil {
			k.failures[service] = 0
		} else if k.failures[service] == 1 {
			interval = k.config.SweepInterval / 8
		}
	}
	north, south := k.config.OVN.Locks()
	unfit := messages.Unfit{Northbound: k.settle(north, protocol.NorthNeeds), Southbound: k.settle(south, protocol.SouthNeeds)}
	k.config.Publish(unfit)
	if reason := cmp.Or(unfit.Southbound, unfit.Northbound); reason != "" {
		return fmt.Errorf("leaving a lock to any other daemon, because this one %s", reason)
	}
	return nil
}

// settle yields a lock, or waits for it again, and returns the reason for yielding. It ignores
// failures of the connection: a new one waits for the lock, and the next check comes here again.
func (k *lockKeeper) settle(lock ovn.Lock, needs []protocol.Service) string {
	service, lacking := k.failures.Lacking(needs)
	if !lacking {
		_ = lock.Queue()
		return ""
	}
	_ = lock.Yield()
	return fmt.Sprintf("cannot use %s: %v", service, k.errors[service])
}

// try makes a call that changes nothing.
func (k *lockKeeper) try(ctx context.Context, service protocol.Service) (err error) {
	ctx, cancel := context.WithTimeout(ctx, max(shortestCheck, min(k.config.SweepInterval/4, longestCheck)))
	defer cancel()
	switch service {
	case protocol.Northbound:
		if nb := k.config.OVN.Status().Northbound; !nb.Connected {
			err = errors.New(nb.Problem)
		}
	case protocol.DriverAgent:
		if _, err = k.config.DriverAgent.LoadBalancer(ctx, messages.Nobody); errors.Is(err, messages.ErrNotFound) {
			err = nil
		}
		if err == nil && k.config.ReportFailed() {
			err = k.config.DriverAgent.Report(ctx, nil)
		}
	case protocol.OctaviaAPI: // which refuses a user who may not read other projects
		_, err = k.config.API.List(ctx, map[string]string{"project_id": messages.Nobody, "provisioning_status": string(messages.PendingDelete)})
	case protocol.Neutron:
		_, err = k.config.Neutron.PortsNamed(ctx, messages.VIPPortName(messages.Nobody, 0))
	}
	return err
}
