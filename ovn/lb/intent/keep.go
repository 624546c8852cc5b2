package intent

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Keep gives back what an intent from Octavia would take from the stored one, unless a user has
// asked for the change. It reports whether there was any such loss.
func Keep(stored, intent Intent, asked func(messages.Object) bool) (_ Intent, lost bool) {
	intent, lost = KeepObjects(stored, intent, asked)
	keep := func(kind messages.Kind, id string, loses bool) bool {
		loses = loses && !asked(messages.Object{Kind: kind, ID: id})
		lost = lost || loses
		return loses
	}
	if keep(messages.KindLoadBalancer, intent.ID, intent.Disabled && !stored.Disabled && len(stored.VIPs) > 0) {
		intent.Disabled = false
	}
	for i, now := range intent.Listeners {
		for _, was := range stored.Listeners {
			unserved := now.Disabled || was.PoolID != now.PoolID && intent.Pool(was.PoolID) != nil
			unfiltered := len(was.AllowedCIDRs) > 0 && len(now.AllowedCIDRs) == 0
			if keep(messages.KindListener, now.ID, was.ID == now.ID && !was.Disabled && (unserved || unfiltered)) {
				intent.Listeners[i] = was
			}
		}
	}
	for _, was := range stored.Pools {
		pool := intent.Pool(was.ID)
		if pool == nil {
			continue
		}
		if keep(messages.KindPool, pool.ID, pool.Disabled && !was.Disabled) {
			pool.Disabled = false
		}
		enabled := map[string]bool{}
		for _, member := range was.Members {
			enabled[member.ID] = !member.Disabled
		}
		pool.Members = slices.Clone(pool.Members)
		for i, member := range pool.Members {
			if keep(messages.KindMember, member.ID, member.Disabled && enabled[member.ID]) {
				pool.Members[i].Disabled = false
			}
		}
	}
	return intent, lost
}

// KeepObjects is the part of Keep that gives back whole objects.
func KeepObjects(stored, intent Intent, asked func(messages.Object) bool) (_ Intent, lost bool) {
	present := sets.SetOf(intent.Objects())
	missing := func(kind messages.Kind, id string) bool {
		object := messages.Object{Kind: kind, ID: id}
		is := !present[object] && !asked(object)
		lost = lost || is
		return is
	}
	intent.Listeners, intent.Pools = slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	for _, was := range stored.Pools {
		pool := intent.Pool(was.ID)
		if pool == nil {
			if missing(messages.KindPool, was.ID) {
				intent.Pools = append(intent.Pools, was)
			}
			continue
		}
		if was.Monitor != nil && pool.Monitor == nil && missing(messages.KindMonitor, was.Monitor.ID) {
			pool.Monitor = was.Monitor
		}
		kept := slices.DeleteFunc(slices.Clone(was.Members), func(m messages.Member) bool { return !missing(messages.KindMember, m.ID) })
		if len(kept) > 0 {
			pool.Members = upsertMembers(was.Members, slices.Concat(pool.Members, kept), false)
		}
	}
	for _, was := range stored.Listeners {
		i := slices.IndexFunc(intent.Listeners, func(l messages.Listener) bool { return l.Protocol == was.Protocol && l.Port == was.Port })
		switch keptPool := intent.Pool(was.PoolID) != nil && !present[messages.Object{Kind: messages.KindPool, ID: was.PoolID}]; {
		case i < 0 && !was.Disabled && missing(messages.KindListener, was.ID): // the incumbent leaves disabled ones behind
			intent.Listeners = append(intent.Listeners, was)
		case i >= 0 && keptPool && intent.Listeners[i].PoolID == "":
			intent.Listeners[i].PoolID = was.PoolID
		}
		for object := range was.All {
			if object.Kind != messages.KindListener && i >= 0 && intent.Listeners[i].ID == was.ID && missing(object.Kind, object.ID) {
				intent.Listeners[i].Policies = was.Policies
			}
		}
	}
	return intent, lost
}
