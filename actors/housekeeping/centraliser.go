package housekeeping

import (
	"context"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
)

// centraliserRetry is short, because a floating IP can take no new connection until it is centralised.
const centraliserRetry = time.Second

// Centraliser configures the actor that moves the floating IPs of migrating VIPs to the gateway, and keeps
// them there. It is apart from the janitor so that it never waits for Neutron.
type Centraliser struct {
	OVN interface {
		OVN
		CentraliseMigratingVIPs() (next time.Time, err error)
	}
}

type centraliser struct {
	Centraliser
	self *supervisor.Ref
}

func (c Centraliser) Produce(self *supervisor.Ref) supervisor.Actor { return &centraliser{c, self} }

func (c *centraliser) Receive(message any) {
	switch message.(type) {
	case NATChanged, messages.RoleChanged, supervisor.Started, supervisor.Tick:
		if c.OVN.Status().HoldsNorthLock() {
			run(c.self, "centralising", c.centralise)
		}
	}
}

func (c *centraliser) centralise(context.Context) error {
	next, err := c.OVN.CentraliseMigratingVIPs()
	if retryAt := time.Now().Add(centraliserRetry); err != nil && (next.IsZero() || retryAt.Before(next)) {
		next = retryAt
	}
	if !next.IsZero() {
		c.self.SetTimer(next)
	}
	return err
}
