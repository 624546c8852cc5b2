package actors

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// janitor releases what load balancers share, once none of them needs it: probe ports, and the
// centralisation of members' floating IPs. Only the Northbound lock holder's acts.
type janitor struct {
	*System
	worker *worker

	mu      sync.Mutex
	subnets map[string]int // whose probe port has lost a user, and how often

	// handled is by the floating IP's id, because Neutron replaces its NAT row at every update.
	handled map[string]handledIP
	retry   backoff
}

// handledIP is a centralised floating IP, as it was when the janitor last dealt with it.
type handledIP struct {
	ovn.CentralisedIP
	seen time.Time
}

// forgetAfter is how long a floating IP may have no NAT row before it counts as gone.
const forgetAfter = time.Hour

func newJanitor(s *System) *janitor {
	j := &janitor{System: s, subnets: map[string]int{}, handled: map[string]handledIP{}}
	j.worker = newWorker(s.supervisor, "janitor", "janitor", j.pass)
	return j
}

func (j *janitor) note(subnetIDs []string) {
	j.mu.Lock()
	for _, id := range subnetIDs {
		j.subnets[id]++
	}
	j.mu.Unlock()
	j.worker.pokeIn(firstRetry) // one pass for a burst
}

func (j *janitor) pass(ctx context.Context) error {
	role := j.role()
	if !role.keeper {
		if role.connected {
			j.mu.Lock()
			clear(j.subnets)
			j.mu.Unlock()
		}
		return nil
	}
	j.worker.enter("releasing")
	err := errors.Join(j.releaseProbePorts(ctx), j.releaseFloatingIPs(ctx))
	if err != nil {
		j.worker.pokeIn(j.retry.next(maxRoutineRetry))
	} else {
		j.retry = backoff{}
	}
	return err
}

// releaseProbePorts looks only where a user was lost. A port that never had one may be about to.
func (j *janitor) releaseProbePorts(ctx context.Context) (problems error) {
	j.mu.Lock()
	subnets := maps.Clone(j.subnets)
	j.mu.Unlock()
	for id, count := range subnets {
		err := j.deleteUnusedProbePorts(ctx, j.worker, id, "")
		if err != nil && !errors.Is(err, messages.ErrRefused) {
			return err
		}
		problems = errors.Join(problems, err)
		j.mu.Lock()
		if j.subnets[id] == count {
			delete(j.subnets, id)
		}
		j.mu.Unlock()
	}
	return problems
}

// releaseFloatingIPs asks Neutron once to distribute a floating IP again. Each update interrupts the
// tenant's traffic for a moment, and Neutron itself centralises the floating IP of any member. So a
// member's is updated only if a load balancer was seen to need it centralised.
func (j *janitor) releaseFloatingIPs(ctx context.Context) (problems error) {
	var centralised []ovn.CentralisedIP
	j.OVN.Read(func(view ovn.View) {
		centralised = view.CentralisedIPs()
		maps.DeleteFunc(j.handled, func(_ string, old handledIP) bool { return len(view.DistributedNATs(old.PortID)) > 0 })
	})
	for _, fip := range centralised {
		old, known := j.handled[fip.ID]
		if known && fip.Use < old.Use || !known && fip.Use == ovn.NotAMember {
			err := j.Neutron.RecomputeFloatingIP(ctx, fip.ID)
			if err != nil && !errors.Is(err, messages.ErrRefused) {
				return err
			}
			if problems = errors.Join(problems, err); err == nil {
				j.worker.did("released the floating IP %s", fip.ID)
			}
		}
		j.handled[fip.ID] = handledIP{fip, time.Now()}
	}
	maps.DeleteFunc(j.handled, func(_ string, old handledIP) bool { return time.Since(old.seen) > forgetAfter })
	return problems
}
