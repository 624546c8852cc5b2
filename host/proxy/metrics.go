package proxy

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ovnlb/host/proxy/life"
)

// Metrics count what happens to all the proxies of a host.
type Metrics struct {
	counters map[life.Metric]prometheus.Counter
}

func NewMetrics(with promauto.Factory) *Metrics {
	reloads := with.NewCounterVec(prometheus.CounterOpts{
		Name: "proxy_reloads_total", Help: "Reloads of HAProxy, by result.",
	}, []string{"result"})
	failures := with.NewCounterVec(prometheus.CounterOpts{
		Name: "proxy_failures_total", Help: "HAProxies that had to be started again, by cause.",
	}, []string{"cause"})
	return &Metrics{map[life.Metric]prometheus.Counter{
		life.Reloaded: reloads.WithLabelValues("ok"), life.ReloadFailed: reloads.WithLabelValues("failed"),
		life.Died: failures.WithLabelValues("died"), life.Froze: failures.WithLabelValues("froze"),
		life.Updated: with.NewCounter(prometheus.CounterOpts{
			Name: "proxy_updates_total", Help: "Changes that were made in a running HAProxy, with no reload.",
		}),
		life.WorkerEnded: with.NewCounter(prometheus.CounterOpts{
			Name: "proxy_workers_ended_total", Help: "Earlier workers that were ended with their connections, for lack of room.",
		}),
		life.Rejected: with.NewCounter(prometheus.CounterOpts{
			Name: "proxy_rejections_total", Help: "Objects that a proxy could not serve as they were asked for.",
		}),
	}}
}
