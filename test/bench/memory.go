package main

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

const maxMiB = 400

// memory is the daemon's highest resident size through a start, and then two requests and a
// comparison with Octavia for every load balancer.
func (b *bench) memory() []row {
	peaks := func(s *site) turns[float64] {
		runs := takeTurns(b, s, func() float64 {
			s.stopDaemon()
			s.startDaemon()
			s.each(s.size, func(i int) {
				s.enable(s.balancers[i], false)
				s.enable(s.balancers[i], true)
			})
			s.awaitQuiet()
			_, peak, err := resident(s.daemon.PID())
			require.NoError(s, err)
			return peak
		})
		if b.profiles != "" {
			s.saveProfile(b.profiles, "heap", "heap?gc=1")
		}
		return runs
	}
	small, runs := median(peaks(b.standalone(b.small)).ours, itself), peaks(b.standalone(b.large))
	large := median(runs.ours, itself)
	return append([]row{
		{fmt.Sprint("Peak memory at ", b.large), fmt.Sprintf("%.0f MiB", large), fmt.Sprintf("at most %d MiB", maxMiB), metIf(large <= maxMiB)},
		atMost(float64(b.large/b.small), "  growth", fmt.Sprintf("%%.0f at %d, %%.0f MiB at %d", b.large, b.small), large, small),
	}, runs.beside("peak MiB", "%.0f", itself)...)
}

// churning creates and deletes load balancers, and compares the second fifth of that run with the
// last. It has a cloud of its own, since Octavia remembers what was deleted.
func (b *bench) churning() []row {
	const samples = 25
	s := b.newSite(siteKind{size: b.small})
	defer s.close()
	sizes := make([]float64, samples)
	for sample := range sizes {
		s.each(b.churn/2/samples, func(i int) {
			lb := s.subnets[i%len(s.subnets)].LoadBalancer()
			lb.Serve("TCP", 80)
			s.complete(lb, s.host.CreateLoadBalancer(lb))
			s.complete(lb, s.host.Delete(lb.ID))
		})
		var err error
		sizes[sample], _, err = resident(s.daemon.PID())
		require.NoError(s, err)
	}
	const fifth = samples / 5
	return []row{atMost(1.1, fmt.Sprintf("Memory over %d creates and deletes", b.churn), "%.1f late, %.1f MiB early",
		median(sizes[4*fifth:], itself), median(sizes[fifth:2*fifth], itself))}
}
