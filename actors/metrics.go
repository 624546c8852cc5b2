package actors

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ovnlb/actors/balancer"
	"ovnlb/ovn/ovsdb"
)

// metrics has no label that holds an id or a name, so every series is known in advance.
type metrics struct {
	balancers                          balancer.Metrics
	refusals, sweepsDone, sweepsFailed prometheus.Counter
	restarts                           *prometheus.CounterVec
}

func newMetrics(s *System, registry prometheus.Registerer) *metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("ovnlb_", registry))
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	counters := func(name, help, label string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}

	gauge("unfinished_requests", "Accepted requests whose status Octavia has not taken.", nil,
		func() float64 { return float64(s.unfinished.Count()) })
	gauge("oldest_unfinished_request_seconds", "Age of the oldest of them.", nil,
		func() float64 { return s.unfinished.Oldest().Seconds() })
	gauge("load_balancers", "Load balancers that have an actor.", nil, func() float64 { return float64(len(s.balancers.Keys())) })
	for database, state := range map[string]func() ovsdb.State{
		"northbound": func() ovsdb.State { return s.services.OVN.Status().Northbound },
		"southbound": func() ovsdb.State { return s.services.OVN.Status().Southbound },
	} {
		labels := prometheus.Labels{"database": database}
		gauge("ovsdb_connected", "Whether the cache of this database is whole and current.", labels, func() float64 { return bit(state().Connected) })
		gauge("ovsdb_lock_held", "Whether this daemon holds the database's lock.", labels, func() float64 { return bit(state().Locked) })
	}
	const unfitHelp = "Whether this daemon cannot do the job of the lock's holder, and so leaves the lock to any other."
	gauge("lock_unfit", unfitHelp, prometheus.Labels{"database": "northbound"}, func() float64 { return bit(s.Unfit().Northbound != "") })
	gauge("lock_unfit", unfitHelp, prometheus.Labels{"database": "southbound"}, func() float64 { return bit(s.Unfit().Southbound != "") })
	kept := new(atomic.Int64)
	gauge("removals_held", "Whether OVN serves something that Octavia does not know, which stays until a sync.", nil,
		func() float64 { return bit(kept.Load() > 0) })
	repairs := counters("repairs_total", "Changes made without a request.", "kind")
	sweeps := counters("sweeps_total", "Sweeps, by whether they could do all their work.", "result")
	return &metrics{
		balancers: balancer.Metrics{
			Requests: with.NewHistogramVec(prometheus.HistogramOpts{
				Name: "request_duration_seconds", Help: "Time from accepting a request until Octavia has taken its status.",
				Buckets: prometheus.ExponentialBuckets(0.004, 4, 9),
			}, []string{"operation", "result"}),
			Conflicts: with.NewCounter(prometheus.CounterOpts{
				Name: "conflicts_total", Help: "Transactions planned again after a failed guard.",
			}),
			Withheld: with.NewCounter(prometheus.CounterOpts{
				Name: "writes_withheld_total", Help: "Writes given up for a while, because another daemon kept undoing them.",
			}),
			RemovalsKept: kept,
			Followed:     repairs.WithLabelValues("followed"),
			Recovered:    repairs.WithLabelValues("recovered"),
			Collected:    repairs.WithLabelValues("collected"),
		},
		refusals: with.NewCounter(prometheus.CounterOpts{
			Name: "requests_refused_total", Help: "Valid requests refused for overload, shutdown or a failed journal write.",
		}),
		restarts:   counters("actor_restarts_total", "Actors restarted after a crash.", "kind"),
		sweepsDone: sweeps.WithLabelValues("done"), sweepsFailed: sweeps.WithLabelValues("failed"),
	}
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// HoldsRemovals reports whether OVN serves something that Octavia does not know, as far as this daemon has found.
func (s *System) HoldsRemovals() bool { return s.metrics.balancers.RemovalsKept.Load() > 0 }
