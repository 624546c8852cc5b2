package main

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// maxStall is the longest that a user may wait during a storm.
const maxStall = time.Second

// outage is what became of every health monitor's members failing in one transaction.
type outage struct {
	took time.Duration
	// reports counts the exchanges on the status socket about monitored load balancers.
	reports int
	// requests holds the latency of each that a user made meanwhile.
	requests []time.Duration
}

func (b *bench) storm() []row {
	s := b.standalone(b.large)
	runs := takeTurns(b, s, func() outage {
		s.stopDaemon()
		s.startDaemon()
		s.awaitIdle()
		o := s.failEverything()
		s.Probe("online", s.probed...)
		s.awaitMonitored(messages.Online)
		s.awaitQuiet()
		return o
	})
	outages, took := runs.ours, func(o outage) float64 { return milliseconds(o.took) }
	monitors := s.size / 2
	reports := median(outages, func(o outage) float64 { return float64(o.reports) / float64(monitors) })
	slowest := median(outages, func(o outage) float64 { return milliseconds(slices.Max(o.requests)) })
	return append([]row{
		// Had a status been lost, the wait for it would have ended the program.
		{
			fmt.Sprintf("%d monitors fail, with %d members", monitors, len(s.probed)),
			fmt.Sprintf("all statuses in %.0f ms", median(outages, took)),
			"all arrive", metIf(true),
		},
		{"  reports per load balancer", fmt.Sprintf("%.2f", reports), "at most 1", metIf(reports <= 1)},
		{
			"  requests meanwhile",
			fmt.Sprintf("%.0f, p50 %.1f ms, slowest %.0f ms", median(outages, func(o outage) float64 { return float64(len(o.requests)) }),
				median(outages, func(o outage) float64 { return median(o.requests, milliseconds) }), slowest),
			fmt.Sprint("none over ", maxStall), metIf(slowest <= milliseconds(maxStall)),
		},
	}, runs.beside("all statuses, ms", "%.0f", took)...)
}

func (s *site) failEverything() (o outage) {
	bystander := s.balancers[0]
	var reports atomic.Int64
	defer s.Intercept(func(call cloud.Call, serve func()) error {
		if call.Service == cloud.StatusSocket && !bytes.Contains(call.Body, []byte(bystander.ID)) {
			reports.Add(1)
		}
		serve()
		return nil
	})()

	over := make(chan time.Duration, 1)
	go func() {
		over <- timed(func() {
			s.Probe("offline", s.probed...)
			s.awaitMonitored(messages.Down)
		})
	}()
	for len(o.requests) == 0 || len(over) == 0 {
		for _, up := range []bool{false, true} {
			o.requests = append(o.requests, timed(func() { s.enable(bystander, up) }))
		}
	}
	o.took, o.reports = <-over, int(reports.Load())
	return o
}

// awaitMonitored waits until every monitored member, and all above it, has this status in Octavia.
func (s *site) awaitMonitored(status messages.Operating) {
	for _, lb := range s.balancers {
		if lb.Pools[0].Monitor == nil {
			continue
		}
		s.await(lb, func(stored *cloud.LoadBalancer) bool {
			for node := range stored.Nodes {
				if node.Kind != messages.KindMonitor && node.Operating != status {
					return false
				}
			}
			return true
		})
	}
}
