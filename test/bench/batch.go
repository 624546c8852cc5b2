package main

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

const fewMembers, manyMembers = 250, 1000

// batch fills an empty, monitored pool with one batch update.
func (b *bench) batch() []row {
	s := b.standalone(b.small)
	subnet := s.Neutron.AddNetwork("172.16.0.0/21")
	servers := s.Neutron.AddServers(subnet, manyMembers)
	lb := subnet.LoadBalancer()
	// One member stays throughout, and with it the probe port, which Neutron makes in its own transaction.
	pool := lb.Serve("TCP", 80, membersOn(servers[:1])...)
	pool.Monitor = new(cloud.Monitor)
	s.complete(lb, s.host.CreateLoadBalancer(lb))
	replace := func(count int) {
		s.complete(lb, s.host.ReplaceMembers(pool.ID, membersOn(servers[:count])...))
	}

	times, transactions := map[int][]time.Duration{}, 0
	for range 3 * b.repeats {
		for _, count := range []int{fewMembers, manyMembers} {
			before := s.transactions()
			times[count] = append(times[count], timed(func() { replace(count) }))
			transactions = max(transactions, s.transactions()-before)
			require.Len(s, s.rowsOf([]*cloud.LoadBalancer{lb})[0].Map("ip_port_mappings"), count)
			replace(1)
		}
	}
	s.complete(lb, s.host.Delete(lb.ID))
	s.awaitQuiet()
	return []row{
		{fmt.Sprintf("Batch of %d members", manyMembers), fmt.Sprint("transactions: ", transactions), "1", metIf(transactions == 1)},
		atMost(maxGrowth*manyMembers/fewMembers, "  time", fmt.Sprintf("%%.1f for %d, %%.1f ms for %d", manyMembers, fewMembers),
			median(times[manyMembers], milliseconds), median(times[fewMembers], milliseconds)),
	}
}
