package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"ovnlb/test/cloud"
)

func (b *bench) standaloneUpdates() []row {
	return append(b.updateRates(b.standalone(b.small)), b.updateRates(b.standalone(b.large))...)
}

func (b *bench) raftUpdates() []row {
	return append(b.updateRates(b.clustered(b.small)), b.updateRates(b.clustered(b.large))...)
}

// burst is one run of updates: their rate, and the microseconds of CPU time that each took.
type burst struct{ rate, daemon, servers, generator float64 }

// updateRates disables and enables members, in turn through the daemon and with bare transactions.
// Both clouds have the same number of load balancers at work.
func (b *bench) updateRates(s *site) []row {
	busy := s.spread(b.small)
	passes := b.updates / len(busy)
	toggle := func(enable func(i int, up bool)) {
		for pass := range passes {
			s.each(len(busy), func(i int) { enable(i, pass%2 == 1) })
		}
	}
	throughDaemon := func() { toggle(func(i int, up bool) { s.enable(busy[i], up) }) }

	var bare []burst
	runs := takeTurns(b, s, func() burst {
		replay := s.record(busy) // afresh, because each update raises the rows' generation
		s.stopDaemon()           // or it would undo the bare transactions
		connection := s.child()
		commit := replay.connect(connection)
		bare = append(bare, s.measureBurst(b.updates, func() { toggle(commit) }))
		connection.close()

		s.startDaemon()
		s.awaitIdle()
		return s.measureBurst(b.updates, throughDaemon, s.daemon.PID())
	})
	if b.profiles != "" {
		s.profile(b.profiles, throughDaemon)
	}
	s.awaitQuiet()

	ours := runs.ours
	rate, daemon := func(b burst) float64 { return b.rate }, func(b burst) float64 { return b.daemon }
	servers, generator := func(b burst) float64 { return b.servers }, func(b burst) float64 { return b.generator }
	return slices.Concat([]row{
		atLeast(0.4, fmt.Sprint("Member updates at ", s), "ovnlb %.0f, bare %.0f a second", median(ours, rate), median(bare, rate)),
		{measure: "  CPU µs each", measured: fmt.Sprintf("daemon %.0f, servers %.0f, stand-ins %.0f; bare: client %.0f, servers %.0f",
			median(ours, daemon), median(ours, servers), median(ours, generator), median(bare, generator), median(bare, servers))},
	}, runs.beside("updates a second", "%.0f", rate), runs.beside("the daemon's CPU µs each", "%.0f", daemon))
}

func (s *site) measureBurst(operations int, run func(), daemon ...int) burst {
	clocks := func() [3]time.Duration {
		return [3]time.Duration{cpuTime(s, daemon...), s.serverCPU(), cpuTime(s, os.Getpid())}
	}
	before := clocks()
	took := timed(run)
	after := clocks()
	each := func(i int) float64 { return 1000 * milliseconds(after[i]-before[i]) / float64(operations) }
	return burst{float64(operations) / took.Seconds(), each(0), each(1), each(2)}
}

// profile repeats some work for as long as it takes to profile the daemon. Nothing is timed meanwhile.
func (s *site) profile(dir string, work func()) {
	name := map[bool]string{false: "updates", true: "raft"}[s.raft]
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		s.saveProfile(dir, name, "profile?seconds=8")
		s.saveProfile(dir, name+"-allocations", "allocs?seconds=3")
	}()
	for {
		select {
		case <-saved:
			return
		default:
			work()
		}
	}
}

// record notes what the daemon writes when it disables a member and enables it again.
func (s *site) record(balancers []*cloud.LoadBalancer) replay {
	s.each(len(balancers), func(i int) { s.enable(balancers[i], false) })
	disabled := s.rowsOf(balancers)
	s.each(len(balancers), func(i int) { s.enable(balancers[i], true) })
	s.awaitQuiet() // The comparisons confirm the requests in the rows.
	return replay{s.NB.Servers.Endpoints(), s.rowsOf(balancers), disabled}
}
