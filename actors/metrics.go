package actors

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ovnlb/ovn/ovsdb"
)

// Label values. No label holds an id or a name, so every series is known in advance.
const (
	resultDone      = "done"
	resultFailed    = "failed"
	resultRecovered = "recovered"

	repairFollowed  = "followed"
	repairRecovered = "recovered"
	repairCollected = "collected"
)

type metrics struct {
	requests                  *prometheus.HistogramVec
	refusals, conflicts       prometheus.Counter
	restarts, repairs, sweeps *prometheus.CounterVec
}

func newMetrics(s *System, registry prometheus.Registerer) *metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("ovnlb_", registry))
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value) // so that the first increase shows
		}
		return vector
	}

	gauge("unfinished_requests", "Accepted requests whose status Octavia has not taken.", nil,
		func() float64 { return float64(s.unfinished.Load()) })
	gauge("oldest_unfinished_request_seconds", "Age of the oldest of them.", nil, s.oldestRequest)
	gauge("load_balancers", "Load balancers that have an actor.", nil, func() float64 { return float64(len(s.allBalancers())) })
	for database, state := range map[string]func() ovsdb.State{
		"northbound": func() ovsdb.State { return s.OVN.Status().Northbound },
		"southbound": func() ovsdb.State { return s.OVN.Status().Southbound },
	} {
		labels := prometheus.Labels{"database": database}
		gauge("ovsdb_connected", "Whether the cache of this database is whole and current.", labels, func() float64 { return bit(state().Connected) })
		gauge("ovsdb_lock_held", "Whether this daemon holds the database's lock.", labels, func() float64 { return bit(state().Locked) })
	}
	return &metrics{
		requests: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "request_duration_seconds", Help: "Time from accepting a request until Octavia has taken its status.",
			Buckets: prometheus.ExponentialBuckets(0.004, 4, 9),
		}, []string{"operation", "result"}),
		refusals: with.NewCounter(prometheus.CounterOpts{
			Name: "requests_refused_total", Help: "Valid requests refused for overload, shutdown or a failed journal write.",
		}),
		conflicts: with.NewCounter(prometheus.CounterOpts{Name: "conflicts_total", Help: "Transactions planned again after a failed guard."}),
		restarts: counters("actor_restarts_total", "Actors restarted after a crash.", "kind",
			"balancer", "reporter", "watcher", "janitor", "sweeper", "maintenance"),
		repairs: counters("repairs_total", "Changes made without a request.", "kind", repairFollowed, repairRecovered, repairCollected),
		sweeps:  counters("sweeps_total", "Sweeps, by whether they could do all their work.", "result", resultDone, resultFailed),
	}
}

func (s *System) oldestRequest() (seconds float64) {
	for _, b := range s.allBalancers() {
		if jobs := b.jobs(); len(jobs) > 0 {
			seconds = max(seconds, time.Since(jobs[0].Accepted).Seconds())
		}
	}
	return seconds
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
