package intent

import (
	"fmt"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// DescribeLosses says in words which objects and filters the second of two intents lacks.
func DescribeLosses(before, after Intent) (lines []string) {
	kept := sets.SetOf(after.Objects())
	lost := func(kind messages.Kind, id, format string, arguments ...any) {
		if !kept[messages.Object{Kind: kind, ID: id}] {
			lines = append(lines, fmt.Sprintf("loses "+format+" (%s)", append(arguments, id)...))
		}
	}
	for _, was := range before.Listeners {
		lost(messages.KindListener, was.ID, "the listener on port %d", was.Port)
		now := after.Listener(was.ID)
		if now == nil {
			continue
		}
		if len(was.AllowedCIDRs) > 0 && len(now.AllowedCIDRs) == 0 {
			lines = append(lines, fmt.Sprintf("opens port %d to everyone", was.Port))
		} else if len(was.AllowedCIDRs) > 0 && !slices.Equal(was.AllowedCIDRs, now.AllowedCIDRs) {
			lines = append(lines, fmt.Sprintf("changes who may reach port %d", was.Port))
		}
		for _, policy := range was.Policies {
			lost(messages.KindPolicy, policy.ID, "an L7 policy on port %d", was.Port)
		}
	}
	for _, pool := range before.Pools {
		lost(messages.KindPool, pool.ID, "a pool")
		if pool.Monitor != nil {
			lost(messages.KindMonitor, pool.Monitor.ID, "a health monitor")
		}
		for _, member := range pool.Members {
			lost(messages.KindMember, member.ID, "the member %s", member.Endpoint())
		}
	}
	return lines
}
