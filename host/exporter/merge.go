// Package exporter answers for a PROMETHEUS listener, with the figures of all the load balancer's proxies under the
// amphora's names.
package exporter

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"ovnlb/messages"
)

// scrape is one HAProxy's metrics, by name.
type scrape = map[string]*dto.MetricFamily

const idleMetric = "haproxy_process_idle_time_percent"

// isFresh is false for one of which only the counters were kept.
func isFresh(s scrape) bool { return s[idleMetric] != nil }

// combination says what figure stands for those of all the proxies.
func combination(metric string) func([]float64) float64 {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(metric, part) })
	}
	switch {
	case has("status", "weight", "_servers", "listeners", "throttle", "check_", "downtime"): // Each proxy has its own view of the same.
		return func(values []float64) float64 { return values[0] }
	case has("_average_", "ssl_reuse"):
		return func(values []float64) float64 { return sum(values) / float64(len(values)) }
	case has("_time_seconds"):
		return slices.Max[[]float64]
	case has("last_session"):
		return slices.Min[[]float64]
	}
	return sum
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func valueOf(metric *dto.Metric) float64 {
	return metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
}

// merger knows one load balancer.
type merger struct {
	// backends has the amphora's name for each of them.
	backends  map[string]string
	memoryMiB int
}

func (m merger) write(out io.Writer, scrapes []scrape) error {
	var idle, allocated []float64
	for _, s := range scrapes {
		for _, metric := range s[idleMetric].GetMetric() {
			idle = append(idle, valueOf(metric))
		}
		for _, metric := range s["haproxy_process_pool_allocated_bytes"].GetMetric() {
			allocated = append(allocated, valueOf(metric))
		}
	}
	count := float64(len(idle))
	families := []*dto.MetricFamily{
		gauge("octavia_loadbalancer_cpu", "The percentage of their time for which the proxies are busy.", 100-sum(idle)/count),
		gauge("octavia_loadbalancer_memory", "The percentage of the proxies' memory that connections and buffers take.",
			100*sum(allocated)/count/float64(m.memoryMiB<<20)),
	}
	for _, name := range slices.Sorted(maps.Keys(renamings)) {
		if family := m.merge(name, scrapes); len(family.Metric) > 0 {
			families = append(families, family)
		}
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			return err
		}
	}
	return nil
}

func gauge(name, help string, value float64) *dto.MetricFamily {
	return &dto.MetricFamily{Name: &name, Help: &help, Type: dto.MetricType_GAUGE.Enum(), Metric: []*dto.Metric{{Gauge: &dto.Gauge{Value: &value}}}}
}

func (m merger) merge(name string, scrapes []scrape) *dto.MetricFamily {
	r := renamings[name]
	family, values := &dto.MetricFamily{Name: &r.name, Type: dto.MetricType_GAUGE.Enum()}, map[string][]float64{}
	if strings.HasSuffix(name, "_total") {
		family.Type = dto.MetricType_COUNTER.Enum()
	}
	var series []string
	for _, s := range scrapes {
		for _, metric := range s[name].GetMetric() {
			labels, identity := m.relabel(metric.Label, r.label)
			if labels == nil && len(metric.Label) > 0 {
				continue
			}
			if values[identity] == nil {
				family.Help, family.Metric, series = s[name].Help, append(family.Metric, &dto.Metric{Label: labels}), append(series, identity)
			}
			values[identity] = append(values[identity], valueOf(metric))
		}
	}
	for i, metric := range family.Metric {
		if value := r.combine(values[series[i]]); family.GetType() == dto.MetricType_COUNTER {
			metric.Counter = &dto.Counter{Value: &value}
		} else {
			metric.Gauge = &dto.Gauge{Value: &value}
		}
	}
	return family
}

// relabel returns nil for what is the proxy's own, and no object of the tenant's.
func (m merger) relabel(labels []*dto.LabelPair, section string) (renamed []*dto.LabelPair, identity string) {
	for _, label := range labels {
		name, value := label.GetName(), label.GetValue()
		switch {
		case name == "proxy" && section == "pool":
			name, value = section, m.backends[value]
		case name == "proxy":
			name = section
		case name == "server":
			name = "member"
		}
		if value == "" || (name == "listener" || name == "member") && !messages.ValidID(value) {
			return nil, ""
		}
		renamed, identity = append(renamed, &dto.LabelPair{Name: &name, Value: &value}), fmt.Sprintf("%s%s=%q", identity, name, value)
	}
	return renamed, identity
}
