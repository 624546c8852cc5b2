package proxies

import (
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// CatchUpTime is how long a change that one proxy has taken waits for the others. One that gives the
// proxies nothing new to serve, such as a removal, waits no longer than this at all.
const CatchUpTime = 8 * time.Second

// Rollout decides when a change that is in the rows may be reported. An object is ACTIVE only when a
// proxy serves it.
type Rollout struct {
	Stored     stored.Stored
	Deployment observed.Deployment
	// Waited is the time since the change was asked for. After Patience, what no proxy has taken fails.
	Waited, Patience time.Duration
	// Failover means that the change is one. If it runs out of patience the old proxies go on serving, and
	// the load balancer is ACTIVE, since in ERROR its user could change nothing.
	Failover bool
	// FreesPorts means that the proxies have ports which they no longer need.
	FreesPorts bool
}

// Conclude reports whether the outcome need wait no longer. It then also returns those of its objects
// that have failed, with the reasons.
func (r Rollout) Conclude(outcome intent.Outcome) (done bool, failed map[messages.Object]string) {
	wanted := r.Stored.Intent
	if !wanted.NeedsProxies() {
		return true, nil
	}
	asked, removes := r.proxied(outcome)
	old := func(p intent.Proxy) bool { return !p.Retiring && p.Rebuild < wanted.Rebuild }
	if r.Failover && r.Waited < r.Patience && slices.ContainsFunc(wanted.Registered, old) {
		return false, nil
	}
	// A proxy whose ports lack the VIP's settings would admit other clients than the tenant has been told.
	// One that was closed gets a moment to open, in case this change is what it needed.
	unmarked := slices.ContainsFunc(wanted.Registered, func(p intent.Proxy) bool {
		return !marked(p.Ports, wanted) && (!Closed(p) || r.Waited < CatchUpTime)
	})
	if unmarked && !removes && r.Waited < r.Patience {
		return false, nil
	}
	// Only what the proxies must newly serve can fail for want of them. Beside a removal, that is a batch's members.
	strict := slices.ContainsFunc(asked, func(object messages.Object) bool { return !removes || object.Kind == messages.KindMember })
	taken := slices.ContainsFunc(wanted.Registered, func(p intent.Proxy) bool { return r.hasTaken(p, asked) })
	taken = taken && len(Carriers(wanted)) > 0
	switch {
	case taken && !r.catchingUp(asked):
	case r.Waited < min(CatchUpTime, r.Patience), !taken && strict && r.Waited < r.Patience:
		return false, nil
	}
	failed = map[messages.Object]string{}
	if self := (messages.Object{Kind: messages.KindLoadBalancer, ID: wanted.ID}); unmarked && len(outcome) == 1 && wanted.VIPSettings.QoSPolicyID != "" {
		failed[self] = "the proxies' ports cannot have its QoS policy; `ovnlb agents` says why"
	}
	lowest := intent.LowestOf(asked)
	for _, object := range asked {
		switch reason := Rejection(wanted, object.ID); {
		case reason != "" && !r.hasRejectedRule(object):
			failed[object] = "HAProxy has rejected it: " + reason
		case !taken && strict && slices.Contains(lowest, object), r.neverServed(object):
			failed[object] = "no proxy has taken it in time; `ovnlb agents` says why"
		}
	}
	return true, failed
}

// proxied lists the objects of an outcome that the proxies must serve. It also reports whether something is removed.
func (r Rollout) proxied(outcome intent.Outcome) (asked []messages.Object, removes bool) {
	intent := r.Stored.Intent.Permitted()
	note := func(object messages.Object) bool {
		if outcome[object] == messages.Active {
			asked = append(asked, object)
		}
		return true
	}
	for _, listener := range intent.Listeners {
		if intent.Proxies(listener) {
			listener.All(note)
		}
	}
	for _, pool := range intent.Pools {
		if pool.Proxied() {
			pool.All(note)
		}
	}
	for _, status := range outcome {
		removes = removes || status == messages.Deleted
	}
	return asked, removes
}

// hasTaken reports whether new connections get these objects from a proxy, as far as HAProxy accepts them.
func (r Rollout) hasTaken(p intent.Proxy, asked []messages.Object) bool {
	intent := r.Stored.Intent
	if p.Retiring || p.Down || p.Revision.Digest != intent.ProxyDigest {
		return false
	}
	return !slices.ContainsFunc(asked, func(object messages.Object) bool {
		if listener := intent.Listener(object.ID); listener != nil && slices.Contains(p.Listeners, listener.ID) &&
			!Serves(p, *listener, r.Stored.Health) && !Closed(p) {
			return true
		}
		return slices.Contains(p.Revision.Omitted, object.ID) || slices.Contains(p.Awaiting, object.ID)
	})
}

// catchingUp reports whether a proxy is about to take the change too. A port must also not go while a
// connection may still use it.
func (r Rollout) catchingUp(asked []messages.Object) bool {
	serving := 0
	for _, p := range r.Stored.Intent.Registered {
		if p.Retiring {
			continue
		}
		serving++
		state := r.Deployment.Find(p.ID).State
		if state != nil && !p.Down && !p.Unreachable && (!r.hasTaken(p, asked) || r.FreesPorts && !state.Settled) {
			return true
		}
	}
	return serving < min(r.Stored.Intent.ProxyCount(), r.Deployment.Hosts)
}

// hasRejectedRule spares a policy the blame. Octavia lets nobody mend the rules of one that is in ERROR.
func (r Rollout) hasRejectedRule(object messages.Object) bool {
	intent := r.Stored.Intent
	return object.Kind == messages.KindPolicy &&
		slices.ContainsFunc(intent.Family(object)[1:], func(rule messages.Object) bool { return Rejection(intent, rule.ID) != "" })
}

// neverServed reports whether an object is an enabled listener that no proxy has in its configuration.
func (r Rollout) neverServed(object messages.Object) bool {
	listener := r.Stored.Intent.Listener(object.ID)
	return listener != nil && !listener.Disabled && !r.Stored.Intent.Disabled &&
		!slices.ContainsFunc(r.Stored.Intent.Registered, func(p intent.Proxy) bool { return slices.Contains(p.Listeners, object.ID) })
}
