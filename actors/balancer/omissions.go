package balancer

import (
	"context"
	"errors"
	"slices"
	"time"

	"ovnlb/messages"
)

// Octavia is asked for a load balancer that it has yet to commit at this interval, and for this long.
const commitPoll, commitPatience = 100 * time.Millisecond, 3 * time.Second

// checkForOmissions leaves a creation to a comparison if Octavia has more than it sent. In the call that creates
// a whole load balancer, Octavia 11 omits SNI certificates and at times session persistence, and Octavia 19 omits
// L7 policies. A listener that served without those would let in the requests that a policy is there to reject.
func (t *task) checkForOmissions(ctx context.Context, operation messages.Operation) error {
	o, ok := operation.(messages.LoadBalancerOperation)
	speaksHTTP := func(l messages.Listener) bool { return l.Settings.Application != "" }
	suspect := slices.ContainsFunc(o.LoadBalancer.Listeners, speaksHTTP) || o.Provider == messages.ProviderOVNLB && len(o.LoadBalancer.Pools) > 0
	if !ok || o.Verb != messages.Create || !suspect {
		return nil
	}
	t.enter("asking Octavia")
	for began := time.Now(); time.Since(began) < commitPatience; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(commitPoll):
		}
		whole, err := t.env.DriverAgent.LoadBalancer(ctx, t.id)
		switch {
		case errors.Is(err, messages.ErrNotFound):
		case err == nil && omits(o.LoadBalancer, whole):
			return errObsolete
		default:
			return err
		}
	}
	return errObsolete
}

func omits(sent, whole messages.LoadBalancer) bool {
	lacksSNI := func(l messages.Listener) bool { return len(sent.Listener(l.ID).Settings.SNI) < len(l.Settings.SNI) }
	lacksPersistence := func(p messages.Pool) bool {
		own := sent.Pool(p.ID)
		return own.Persistence != p.Persistence || own.Settings.Persistence != p.Settings.Persistence
	}
	return !includes(sent.Objects(), whole.Objects()) ||
		slices.ContainsFunc(whole.Listeners, lacksSNI) || slices.ContainsFunc(whole.Pools, lacksPersistence)
}
