package lb

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
)

// BeyondTheIncumbent lists the settings of a load balancer that ovn-octavia-provider would not carry out.
func BeyondTheIncumbent(wanted intent.Intent) (settings []string) {
	if wanted.Provider == messages.ProviderOVNLB {
		return []string{"the provider ovnlb"}
	}
	note := func(setting string, applies bool) {
		if applies {
			settings = append(settings, setting)
		}
	}
	note("allowed_cidrs", wanted.Filtered())
	for _, pool := range wanted.Pools {
		enabled := slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return m.Disabled })
		note("ROUND_ROBIN", pool.Algorithm == messages.RoundRobin)
		note("backup members", slices.ContainsFunc(enabled, func(m messages.Member) bool { return m.Backup }))
		note("weights", slices.ContainsFunc(enabled, func(m messages.Member) bool { return m.Weight == 0 || m.Weight != enabled[0].Weight }))
	}
	return sets.Sorted(settings)
}
