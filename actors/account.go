package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
)

// account is what Octavia says about a load balancer.
type account struct {
	messages.StatusSnapshot
	copy    messages.LoadBalancer
	pending map[messages.Object]messages.Provisioning
	// unknown means that neither the API nor the get socket has it.
	unknown bool
}

func (a account) agrees(other account) bool {
	return a.unknown == other.unknown && maps.Equal(a.pending, other.pending)
}

// look reads the statuses first, so that the copy includes whatever they show as pending.
func (r *recovery) look(ctx context.Context, stored lb.Stored) (a account, err error) {
	var apiErr error
	a.StatusSnapshot, apiErr = attending(ctx, r.balancer, r.API.StatusSnapshot)
	gone := errors.Is(apiErr, messages.ErrNotFound)
	if errors.Is(apiErr, messages.ErrRefused) { // another provider's
		r.conclude(nil)
		return a, apiErr
	}
	if errors.Is(apiErr, errBusy) || apiErr != nil && !gone && !r.mustAssume(apiErr) {
		return a, apiErr
	}
	a.copy, err = attending(ctx, r.balancer, r.Agent.LoadBalancer)
	a.unknown = errors.Is(err, messages.ErrNotFound)
	switch {
	case err != nil && !a.unknown:
		return a, err
	case apiErr != nil && !gone:
		if r.wouldDelete(a, stored) {
			return a, fmt.Errorf("only Octavia's API can confirm a deletion: %w", apiErr)
		}
		a.StatusSnapshot = r.assume(a.copy, stored)
	case gone != a.unknown:
		return a, cmp.Or(r.API.CheckSameOctavia(ctx, r.id), errBusy)
	}
	if !a.unknown && slices.ContainsFunc(a.copy.Objects(), func(o messages.Object) bool { return a.Statuses[o].Provisioning == "" }) {
		return a, errBusy
	}
	a.pending = lb.Pending(a.Statuses)
	return a, nil
}

// mustAssume reports whether requests have waited for the API for as long as is reasonable.
// Without it no sweeper can have overtaken them either.
func (r *recovery) mustAssume(apiErr error) bool {
	return len(r.suspects) > 0 && (errors.Is(apiErr, messages.ErrDenied) || r.recovering.retry.delay >= maxUrgentRetry &&
		time.Since(r.suspects[len(r.suspects)-1].Accepted) > 2*r.config.PendingGrace)
}

// wouldDelete reports whether finishing the last request would remove something. The get socket
// shows what is being deleted just like what has been added since, so it cannot justify that.
func (r *recovery) wouldDelete(a account, stored lb.Stored) bool {
	if a.unknown {
		return stored.Origin != lb.Absent
	}
	removed := lb.Removed(lb.Intent{LoadBalancer: a.copy}, r.suspects[len(r.suspects)-1].Request)
	return slices.ContainsFunc(removed, a.copy.Has)
}

// assume stands in for the API: the last request is taken to be what Octavia is waiting for.
func (r *recovery) assume(octavia messages.LoadBalancer, stored lb.Stored) messages.StatusSnapshot {
	standing := messages.StatusSnapshot{ID: r.id, ChangedAt: time.Now(), Statuses: messages.Statuses{}}
	if octavia.ID == "" {
		return standing
	}
	pending := lb.LeftPending(lb.Intent{LoadBalancer: octavia}, r.suspects[len(r.suspects)-1].Request)
	tree := stored.Tree()
	for _, object := range octavia.Objects() {
		status := messages.Status{Provisioning: pending[object], Operating: tree[object]}
		if status.Provisioning == "" {
			status.Provisioning = messages.Active
		}
		standing.Statuses[object] = status
	}
	return standing
}

// sighting is since when the same operation has been pending.
type sighting struct {
	pending   map[messages.Object]messages.Provisioning
	stamps    string
	takeovers int
	since     time.Time
	seen      time.Time
}

// sight dates what is pending. Octavia's own timestamp only starts the clock, since every status,
// even one of health, renews it.
func (r *recovery) sight(seen account, state lb.State) sighting {
	now, stamps, takeovers := time.Now(), state.Stamps(), state.Takeovers()
	if !maps.Equal(seen.pending, r.sighting.pending) || stamps != r.sighting.stamps || takeovers != r.sighting.takeovers {
		r.sighting = sighting{pending: seen.pending, stamps: stamps, takeovers: takeovers, since: now, seen: now}
		if changed := seen.ChangedAt.Add(time.Second); !seen.ChangedAt.IsZero() && changed.Before(now) { // it has whole seconds
			r.sighting.since = changed
		}
	}
	return r.sighting
}

// mayTakeOver reports whether what is pending is ours to finish. If two daemons finished it, the
// second status would release whatever operation had begun after the first.
func (r *recovery) mayTakeOver(seen account, state lb.State) bool {
	sighting := r.sight(seen, state)
	if !seen.Status().Provisioning.Pending() { // it is locked first and released last
		return true
	}
	// An outage of OVN holds up the operation's owner too, so the surer a claim, the sooner it acts.
	settle, resumed := r.config.SettleTime, time.Since(*r.resumed.Load())
	claim := r.claim(seen, state)
	if claim == lb.ExactMatch || claim == lb.LikelyMatch && min(resumed, time.Since(sighting.seen)) >= settle ||
		time.Since(sighting.since) >= r.config.PendingGrace && resumed >= min(3*settle, r.config.freshFor()) {
		return true
	}
	if claim == lb.NoMatch && len(r.suspects) > 0 { // Octavia has moved on
		r.conclude(nil)
	}
	return false
}

// claim says how surely one of the suspects is what is pending.
func (r *recovery) claim(seen account, state lb.State) (best lb.Match) {
	for _, j := range r.suspects {
		claim := lb.MatchOf(j.Request, seen.copy, seen.pending)
		switch verb := j.Request.Verb; {
		case claim == lb.ExactMatch && (verb == messages.Create || verb == messages.Delete): // which happen only once
		case j.Sequence < r.upTo || j.answered && j.stamps != "" && j.stamps != state.Stamps():
			claim = lb.NoMatch // Octavia has admitted a later operation, here or elsewhere
		case j.answered: // an update looks just like the next
			claim = min(claim, lb.LikelyMatch)
		}
		best = max(best, claim)
	}
	return best
}
