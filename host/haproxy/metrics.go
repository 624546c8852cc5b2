package haproxy

import (
	"slices"

	"ovnlb/messages"
)

const metricsBackend = "_metrics"

func exports(listener messages.Listener) bool {
	return listener.Settings.Application == messages.Prometheus
}

// Exports reports whether a proxy has a PROMETHEUS listener.
func Exports(proxy messages.Proxy) bool { return slices.ContainsFunc(proxy.Listeners, exports) }

// MetricsPath is where the health port gives HAProxy's own metrics. Only the load balancer's agents can know it, since
// a neighbour can reach that port whatever allowed_cidrs says.
func MetricsPath(proxy messages.Proxy) string { return "/" + digest("metrics "+string(proxy.PeerKey)) }

func (r *renderer) offerMetrics() {
	if i := slices.IndexFunc(r.proxy.Listeners, exports); i >= 0 {
		r.begin(messages.KindListener, r.proxy.Listeners[i].ID)
		if r.proxy.PeerKey == "" {
			r.refuse("it needs a peer key")
		}
		r.line("http-request use-service prometheus-exporter if { path %s }", MetricsPath(r.proxy))
		r.owner = messages.Object{}
	}
}

func (r *renderer) metricsBackend() {
	if Exports(r.proxy) {
		r.section("backend %s", metricsBackend)
		r.line("mode http")
		r.line("timeout server 30s")
		r.line("server agent unix@%s maxconn 4", MetricsSocket)
	}
}

// AmphoraBackends returns the name that the amphora has for each backend, which is a pool's id and a listener's.
// Where listeners share a backend, the first stands for them all.
func AmphoraBackends(proxy messages.Proxy) map[string]string {
	r, names := &renderer{proxy: proxy.WithoutForwarded()}, map[string]string{}
	for _, listener := range slices.Backward(r.proxy.Listeners) {
		for _, pool := range r.proxy.Pools {
			if name := r.backend(pool.ID, listener); listener.Uses(pool.ID) && name != "" {
				names[name] = pool.ID + ":" + listener.ID
			}
		}
	}
	return names
}
