package host

import (
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ovnlb/actors/supervisor"
	"ovnlb/host/proxy"
	"ovnlb/messages"
	"ovnlb/messages/httpjson"
)

// Routes shows the agent's actors and metrics. Nothing can be changed through it.
func (a *Agent) Routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /v1/actors", func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Write(w, http.StatusOK, map[string]any{"host": a.host, "actors": a.actors()})
	})
	return mux
}

// actor is an element of GET /v1/actors. Its fields are named as in the daemon's.
type actor struct {
	ID        string             `json:"id"`
	Kind      string             `json:"kind"`
	State     string             `json:"state"`
	Since     time.Time          `json:"since,omitzero"`
	Restarts  int                `json:"restarts"`
	LastError *supervisor.Event  `json:"last_error"`
	History   []supervisor.Event `json:"history,omitempty"`
}

func (a *Agent) actors() (all []actor) {
	refs := append([]*supervisor.Ref{a.wiring, a.dispatcher}, a.uplinks...)
	for _, directory := range []*supervisor.Directory{a.probers, a.proxies} {
		for _, id := range slices.Sorted(slices.Values(directory.Keys())) {
			if ref := directory.Find(id); ref != nil {
				refs = append(refs, ref)
			}
		}
	}
	for _, ref := range refs {
		now := ref.Snapshot()
		all = append(all, actor{
			ID: now.ID, Kind: now.Kind, State: now.State, Since: now.Since,
			Restarts: now.Restarts, LastError: now.LastError, History: now.History,
		})
	}
	return all
}

type metrics struct {
	registry         *prometheus.Registry
	factory          promauto.Factory
	probes, restarts *prometheus.CounterVec
	connected        prometheus.Gauge
	proxies          *proxy.Metrics
}

const discarded = "discarded"

func newMetrics(a *Agent, registry *prometheus.Registry) *metrics {
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("ovnlb_agent_", registry))
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		with.NewGaugeFunc(options, func() float64 { return float64(value()) })
	}
	m := &metrics{
		registry: registry, factory: with,
		probes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "probes_total", Help: "Probes by result. One that says nothing about its member is discarded.",
		}, []string{"result"}),
		restarts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "actor_restarts_total", Help: "Actors restarted after a crash.",
		}, []string{"kind"}),
		connected: with.NewGauge(prometheus.GaugeOpts{Name: "daemons_connected", Help: "Daemons that the agent is connected to."}),
		proxies:   proxy.NewMetrics(with),
	}
	for state, up := range map[string]bool{"up": true, "down": false} {
		gauge("proxies", "Proxies on this host, by state.", prometheus.Labels{"state": state},
			func() int { return a.reports.CountProxies(up) })
	}
	gauge("daemons_configured", "Daemons that the agent dials.", nil, func() int { return len(a.config.Daemons) })
	gauge("ports", "Ports that the agent probes from.", nil, func() int { return len(a.probers.Keys()) })
	for _, state := range []messages.ProbeState{
		messages.ProbePending, messages.ProbePassing, messages.ProbeFailing, messages.ProbeUnanswered,
	} {
		gauge("members", "Members that the agent or a proxy probes, by state.",
			prometheus.Labels{"state": string(state)}, func() int { return a.reports.CountMembers(state) })
		if state != messages.ProbePending {
			m.probes.WithLabelValues(string(state)) // Prometheus only sees the first increase of a series that exists.
		}
	}
	m.probes.WithLabelValues(discarded)
	return m
}
