package intent

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Keep gives back what an intent from Octavia would take from the stored one, be it traffic or protection,
// unless a user has asked for the change. It reports whether there was any such loss.
func Keep(stored, intent Intent, asked func(messages.Object) Doubt) (_ Intent, lost bool) {
	intent, lost = KeepObjects(stored, intent, func(object messages.Object) bool { return asked(object) == Added })
	keep := func(kind messages.Kind, id string, loses bool) bool {
		loses = loses && asked(messages.Object{Kind: kind, ID: id}) == ""
		lost = lost || loses
		return loses
	}
	if keep(messages.KindLoadBalancer, intent.ID, intent.Disabled && !stored.Disabled && len(stored.VIPs) > 0) {
		intent.Disabled = false
	}
	for i, now := range intent.Listeners {
		for _, was := range stored.Listeners {
			if was.ID != now.ID || was.Disabled {
				continue
			}
			unserved := now.Disabled || was.PoolID != now.PoolID && intent.Pool(was.PoolID) != nil
			if keep(messages.KindListener, now.ID, unserved || protectsOtherwise(was, now, asked)) {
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
		before := make(map[string]messages.Member, len(was.Members))
		for _, member := range was.Members {
			before[member.ID] = member
		}
		pool.Members = slices.Clone(pool.Members)
		for i, now := range pool.Members {
			was, had := before[now.ID]
			idle := now.Disabled || now.Weight == 0 && was.Weight > 0 || now.Backup && !was.Backup
			if keep(messages.KindMember, now.ID, had && !was.Disabled && idle) {
				pool.Members[i].Disabled, pool.Members[i].Weight, pool.Members[i].Backup = false, was.Weight, was.Backup
			}
		}
	}
	return intent, lost
}

// protectsOtherwise reports whether a listener would lose its filter, its certificates or the form of a policy.
func protectsOtherwise(was, now messages.Listener, asked func(messages.Object) Doubt) bool {
	if len(was.AllowedCIDRs) > 0 && !slices.Equal(was.AllowedCIDRs, now.AllowedCIDRs) {
		return true
	}
	if a, b := was.Settings, now.Settings; a.Certificate != b.Certificate || a.ClientAuthentication != b.ClientAuthentication ||
		a.ClientCA != b.ClientCA || a.ClientCRL != b.ClientCRL || len(sets.Without(a.SNI, b.SNI)) > 0 {
		return true
	}
	policies := make(map[string]messages.Policy, len(now.Policies))
	for _, policy := range now.Policies {
		policies[policy.ID] = policy
	}
	return slices.ContainsFunc(was.Policies, func(old messages.Policy) bool {
		policy, stays := policies[old.ID]
		objects := slices.AppendSeq(slices.Collect(old.All), policy.All)
		differs := policy.Disabled || policy.Action != old.Action || len(sets.Without(old.Rules, policy.Rules))+len(sets.Without(policy.Rules, old.Rules)) > 0
		return stays && old.InForce() && differs && !slices.ContainsFunc(objects, func(object messages.Object) bool { return asked(object) != "" })
	})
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
		taken := make(map[netip.AddrPort]bool, len(pool.Members)) // by a member that the tenant has made again
		for _, member := range pool.Members {
			taken[member.Endpoint()] = true
		}
		kept := slices.DeleteFunc(slices.Clone(was.Members), func(m messages.Member) bool {
			return taken[m.Endpoint()] || !missing(messages.KindMember, m.ID)
		})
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
