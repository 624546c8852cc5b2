package intent

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// LearnProvider notes a name that a request or Octavia's API has given. Rows without one are the provider ovn's.
func (intent *Intent) LearnProvider(provider messages.Provider) {
	if provider == messages.ProviderOVNLB {
		intent.Provider = provider
	}
}

// dropUnofferedChecks leaves every monitor of the provider ovn to OVN, which probes with the pool's
// protocol whatever the monitor's type. The caller owns the slice of pools.
func (intent *Intent) dropUnofferedChecks() {
	if intent.Provider == messages.ProviderOVNLB {
		return
	}
	for i := range intent.Pools {
		pool := &intent.Pools[i]
		pool.Monitor = WithoutCheck(pool.Monitor)
		if slices.ContainsFunc(pool.Members, messages.Member.ProbedElsewhere) {
			pool.Members = slices.Clone(pool.Members)
			for j := range pool.Members {
				pool.Members[j].MonitorAddress, pool.Members[j].MonitorPort = netip.Addr{}, 0
			}
		}
	}
}

// WithoutCheck returns a monitor as ovnlb:record holds it.
func WithoutCheck(monitor *messages.Monitor) *messages.Monitor {
	if monitor == nil || monitor.Check == (messages.Check{}) {
		return monitor
	}
	plain := *monitor
	plain.Check = messages.Check{}
	return &plain
}

// WithProviderOVN returns the intent as the provider ovn would have it.
func (intent Intent) WithProviderOVN() Intent {
	intent.Provider, intent.Listeners, intent.Pools = "", slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	intent.normalise()
	return intent
}
