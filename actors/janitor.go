package actors

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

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

	// released remembers NAT rows that Neutron chose to leave as they were.
	released map[ovn.CentralisedIP]bool
	retry    backoff
}

func newJanitor(s *System) *janitor {
	j := &janitor{System: s, subnets: map[string]int{}}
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
		err := j.deleteUnusedProbePorts(ctx, j.worker, messages.ProbePortName(id), func(string) bool { return true })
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

func (j *janitor) releaseFloatingIPs(ctx context.Context) (problems error) {
	var needless []ovn.CentralisedIP
	j.OVN.Read(func(view ovn.View) { needless = view.NeedlesslyCentralised() })
	earlier := j.released
	j.released = map[ovn.CentralisedIP]bool{}
	for _, fip := range needless {
		j.released[fip] = earlier[fip]
	}
	for _, fip := range slices.DeleteFunc(needless, func(fip ovn.CentralisedIP) bool { return earlier[fip] }) {
		err := j.Neutron.RecomputeFloatingIP(ctx, fip.ID)
		if err != nil && !errors.Is(err, messages.ErrRefused) {
			return err
		}
		if j.released[fip], problems = true, errors.Join(problems, err); err == nil {
			j.worker.did("released the floating IP %s", fip.ID)
		}
	}
	return problems
}
