package intent

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// ProbedSubnets lists the subnets that have a member or a proxy which OVN probes.
func (intent Intent) ProbedSubnets() (subnetIDs []string) {
	// The probe port is made ahead of the proxies, which then need not wait for it.
	for _, front := range intent.Fronts {
		if !front.Held && slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return intent.Proxies(l) && !l.Forwarded() }) {
			subnetIDs = append(subnetIDs, front.SubnetID)
		}
	}
	for _, pool := range intent.Permitted().Pools {
		if !pool.Monitored() || pool.ProbedByAgents() {
			continue
		}
		for _, member := range pool.Members {
			if id := intent.SubnetOf(member); !slices.Contains(subnetIDs, id) {
				subnetIDs = append(subnetIDs, id)
			}
		}
	}
	return subnetIDs
}

// Withdraw takes back the monitors that would start probing in a subnet whose probe port was
// refused, since their checks would drop its traffic. It returns them as failed.
func Withdraw(before, after Intent, refused []string) (_ Intent, failed []messages.Object) {
	after.Pools = slices.Clone(after.Pools)
	for i, pool := range after.Pools {
		var was messages.Pool
		if old := before.Pool(pool.ID); old != nil {
			was = *old
		}
		stranded := func(m messages.Member) bool { return slices.Contains(refused, after.SubnetOf(m)) }
		starts := pool.Monitored() && !pool.ProbedByAgents() && !was.Monitored()
		if starts && slices.ContainsFunc(pool.Members, stranded) {
			failed = append(failed, messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID})
			after.Pools[i].Monitor = was.Monitor
		}
	}
	return after, failed
}

// StopsProbing lists, in order, the subnets that only the first of two intents probes.
func StopsProbing(before, after Intent) []string {
	return sets.Sorted(sets.Without(before.ProbedSubnets(), after.ProbedSubnets()))
}
