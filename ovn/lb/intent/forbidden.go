package intent

import (
	"slices"

	"ovnlb/messages"
)

// Forbids reports whether a listener or a member is forbidden, by itself or with the whole load balancer.
func (intent Intent) Forbids(id string) bool {
	return intent.Forbidden[id] || intent.Forbidden[intent.ID]
}

// Permitted returns the intent without its forbidden listeners and members.
func (intent Intent) Permitted() Intent {
	if len(intent.Forbidden) == 0 {
		return intent
	}
	listeners, pools := slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	for i, pool := range pools {
		pools[i].Members = slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return intent.Forbids(m.ID) })
	}
	intent.Listeners, intent.Pools = slices.DeleteFunc(listeners, func(l messages.Listener) bool { return intent.Forbids(l.ID) }), pools
	return intent
}

// NeedsProxies leaves out the listeners that are forbidden.
func (intent Intent) NeedsProxies() bool {
	return intent.Provider == messages.ProviderOVNLB &&
		slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return intent.Proxies(l) && !intent.Forbids(l.ID) })
}
