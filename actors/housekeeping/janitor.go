package housekeeping

import (
	"context"
	"errors"
	"maps"
	"time"

	"ovnlb/actors/ports"
	"ovnlb/actors/supervisor"
	"ovnlb/backoff"
	"ovnlb/messages"
	"ovnlb/ovn"
)

const (
	// burst is how long the janitor waits after a change, so that it does one round for many.
	burst = 40 * time.Millisecond
	// longestRetry bounds the delay after rounds that fail.
	longestRetry = time.Minute
	// forgetAfter is how long a floating IP may have no NAT row before it counts as gone.
	forgetAfter = time.Hour
)

// Janitor configures the actor that releases what load balancers share, once none of them needs it:
// probe ports, and the centralisation of members' floating IPs.
type Janitor struct {
	OVN     OVN
	Neutron interface {
		RecomputeFloatingIP(ctx context.Context, id string) error
	}
	Ports *ports.Collector
}

// What the janitor receives from the cache.
type (
	// ProbingStopped says that some load balancer has stopped probing in a subnet.
	ProbingStopped struct{ SubnetID string }
	// NATChanged says that a floating IP, or the need to centralise one, may have changed.
	NATChanged struct{}
)

type janitor struct {
	config Janitor
	self   *supervisor.Ref
	// scheduled means that the timer is set for the end of a burst.
	scheduled bool
	// retry is the delay after the last round, if that failed.
	retry time.Duration

	subnets map[string]bool // whose probe port has lost a user
	// handled is by the floating IP's id, because Neutron replaces its NAT row at every update.
	handled map[string]handledIP
}

// handledIP is a centralised floating IP, as it was when the janitor last dealt with it.
type handledIP struct {
	ovn.CentralisedIP
	seen time.Time
}

// Producer hands the same maps to each incarnation. Nothing else records that a floating IP was
// centralised for a load balancer, so a janitor that forgot it in a crash would never release it.
func (c Janitor) Producer() supervisor.Producer {
	subnets, handled := map[string]bool{}, map[string]handledIP{}
	return func(self *supervisor.Ref) supervisor.Actor {
		return &janitor{config: c, self: self, subnets: subnets, handled: handled}
	}
}

func (j *janitor) Receive(message any) {
	switch message := message.(type) {
	case ProbingStopped:
		j.subnets[message.SubnetID] = true
		j.schedule()
	case NATChanged, messages.RoleChanged, supervisor.Started:
		j.schedule()
	case supervisor.Tick:
		j.scheduled = false
		if status := j.config.OVN.Status(); status.HoldsNorthLock() {
			run(j.self, "releasing", j.release)
		} else if status.Northbound.Connected { // another daemon has seen the same
			clear(j.subnets)
			clear(j.handled)
		}
	}
}

func (j *janitor) schedule() {
	if !j.scheduled {
		j.scheduled = true
		j.self.SetTimer(time.Now().Add(burst))
	}
}

func (j *janitor) release(ctx context.Context) error {
	err := errors.Join(j.releaseProbePorts(ctx), j.releaseFloatingIPs(ctx))
	if err == nil {
		j.retry = 0
		return nil
	}
	j.retry = backoff.Next(j.retry, 2*burst, longestRetry)
	j.self.SetTimer(time.Now().Add(j.retry))
	return err
}

// releaseProbePorts looks only where a user was lost. A port that never had one may be about to.
func (j *janitor) releaseProbePorts(ctx context.Context) (problems error) {
	for id := range j.subnets {
		// A subnet that causes a crash is left to the sweeper, or it would hold up all other work for ever.
		delete(j.subnets, id)
		err := j.config.Ports.DeleteUnusedProbePorts(ctx, j.self, id, "")
		if err != nil && !errors.Is(err, messages.ErrRefused) {
			j.subnets[id] = true
			return err
		}
		problems = errors.Join(problems, err)
	}
	return problems
}

// releaseFloatingIPs asks Neutron once to distribute a floating IP again. Each update interrupts the
// tenant's traffic for a moment, and Neutron itself centralises the floating IP of any member. So a
// member's is updated only if a load balancer was seen to need it centralised.
func (j *janitor) releaseFloatingIPs(ctx context.Context) (problems error) {
	var centralised []ovn.CentralisedIP
	j.config.OVN.Read(func(view ovn.View) {
		centralised = view.CentralisedIPs()
		maps.DeleteFunc(j.handled, func(_ string, old handledIP) bool { return len(view.DistributedNATs(old.PortID)) > 0 })
	})
	for _, fip := range centralised {
		old, known := j.handled[fip.ID]
		if known && fip.Use < old.Use || !known && fip.Use == ovn.NotAMember {
			err := j.config.Neutron.RecomputeFloatingIP(ctx, fip.ID)
			if err != nil && !errors.Is(err, messages.ErrRefused) {
				return err
			}
			problems = errors.Join(problems, err)
			if err == nil {
				j.self.Did("released the floating IP %s", fip.ID)
			}
		}
		j.handled[fip.ID] = handledIP{fip, time.Now()}
	}
	maps.DeleteFunc(j.handled, func(_ string, old handledIP) bool { return time.Since(old.seen) > forgetAfter })
	return problems
}
