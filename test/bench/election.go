package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// handover is what one change of Northbound's leader cost a daemon that had just started.
type handover struct {
	// load is how long that start took, nearly all of it to load the databases.
	load time.Duration
	// stall lasts from the election until a request that was made after it has its status.
	stall time.Duration
	// slowest is the longest that any request took, until the daemon was at rest again.
	slowest time.Duration
	// The daemon's peak resident size in MiB.
	before, after float64
}

// election has Northbound's leader step down, as it does before each snapshot, while a user makes requests.
func (b *bench) election() []row {
	s := b.clustered(b.large)
	runs := takeTurns(b, s, s.changeLeader)
	stall := func(h handover) float64 { return milliseconds(h.stall) }
	slowest := func(h handover) float64 { return milliseconds(h.slowest) }
	before, after := func(h handover) float64 { return h.before }, func(h handover) float64 { return h.after }
	load := median(runs.ours, func(h handover) float64 { return milliseconds(h.load) })
	return slices.Concat([]row{
		atMost(0.1, fmt.Sprint("From an election until requests flow, at ", s), "%.0f, full load %.0f ms", median(runs.ours, stall), load),
		{measure: "  slowest request meanwhile", measured: fmt.Sprintf("%.0f ms", median(runs.ours, slowest))},
		atMost(1.5, "  peak memory", "%.0f after, %.0f MiB before", median(runs.ours, after), median(runs.ours, before)),
	},
		runs.beside("until requests flow, ms", "%.0f", stall), runs.beside("slowest request, ms", "%.0f", slowest),
		runs.beside("peak MiB before", "%.0f", before), runs.beside("peak MiB after", "%.0f", after),
	)
}

func (s *site) changeLeader() (h handover) {
	peak := func() float64 {
		_, peak, err := resident(s.daemon.PID())
		require.NoError(s, err)
		return peak
	}
	s.stopDaemon()
	h.load = s.startDaemon()
	s.awaitIdle()
	h.before = peak()

	election := make(chan time.Time, 1)
	go func() { election <- s.NB.Servers.ChangeLeader() }()
	type request struct{ began, ended time.Time }
	var requests []request
	toggle := func() {
		for _, up := range []bool{false, true} {
			began := time.Now()
			s.enable(s.balancers[0], up)
			requests = append(requests, request{began, time.Now()})
		}
	}
	for len(election) == 0 {
		toggle()
	}
	// The daemon goes on to look at every load balancer, which may hold requests up too.
	for until := time.Now().Add(h.load); time.Now().Before(until); {
		toggle()
	}
	toggle()
	elected := <-election
	h.stall = requests[slices.IndexFunc(requests, func(r request) bool { return r.began.After(elected) })].ended.Sub(elected)
	for _, r := range requests {
		h.slowest = max(h.slowest, r.ended.Sub(r.began))
	}
	s.awaitQuiet()
	h.after = peak()
	return h
}
