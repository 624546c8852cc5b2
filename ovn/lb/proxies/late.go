package proxies

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/stored"
)

// An object that no proxy took in time is in ERROR, although nothing is wrong with it. It becomes ACTIVE by
// itself once a proxy serves it.

// servedObjects returns the proxied objects that new connections get from some proxy, just as they were asked for.
func servedObjects(s stored.Stored) map[messages.Object]bool {
	intent, served := s.Intent.Permitted(), map[messages.Object]bool{}
	for _, p := range intent.Registered {
		if p.Retiring || p.Down || p.Revision.Digest != intent.ProxyDigest {
			continue
		}
		lacking := sets.SetOf(slices.Concat(p.Revision.Omitted, p.Awaiting))
		note := func(object messages.Object) bool {
			if !lacking[object.ID] && Rejection(intent, object.ID) == "" {
				served[object] = true
			}
			return true
		}
		for _, listener := range intent.Listeners {
			if intent.Proxies(listener) && (listener.Disabled || intent.Disabled || Serves(p, listener, s.Health)) {
				listener.All(note)
			}
		}
		for _, pool := range intent.Pools {
			if pool.Proxied() && !lacking[pool.ID] {
				pool.All(note)
			}
		}
	}
	return served
}

// ServedAfterAll lists the objects that Octavia has in ERROR, and that a goal's proxies serve.
func ServedAfterAll(goal stored.State, statuses messages.Statuses) (objects []messages.Object) {
	var served map[messages.Object]bool
	for object, status := range statuses {
		if status.Provisioning != messages.Failed {
			continue
		}
		if served == nil {
			served = servedObjects(stored.Decode(goal.ID, goal.Rows))
		}
		if served[object] {
			objects = append(objects, object)
		}
	}
	return objects
}

// ServesMore reports whether a goal's proxies serve an object that the stored ones did not.
func ServesMore(decoded stored.Stored, goal stored.State) bool {
	if !decoded.Intent.NeedsProxies() {
		return false
	}
	before := servedObjects(decoded)
	for object := range servedObjects(stored.Decode(goal.ID, goal.Rows)) {
		if !before[object] {
			return true
		}
	}
	return false
}
