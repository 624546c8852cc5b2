package reports

import (
	"context"
	"maps"
	"time"

	"ovnlb/messages"
)

const (
	// reportGap gathers the changes of a burst into one report.
	reportGap = 10 * time.Millisecond
	// These keep a report well below the longest line that a daemon reads. A proxy's state can be large.
	proxiesPerReport = 100
	entriesPerReport = 5000
)

// feed is what one connection has yet to send.
type feed struct {
	holdings map[messages.WorkID]messages.Holding
	results  map[messages.ResultKey]messages.ProbeResult
	proxies  map[string]messages.ProxyState
	traffic  map[messages.TrafficKey]messages.Traffic
	activity map[string]messages.ProxyActivity
	recalled []messages.Secret
	changed  chan struct{}
}

func (f *feed) wake() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// Stream sends the hello with everything that is known, and then the changes and the heartbeats. It returns
// when sending fails or the context ends.
func (r *Reports) Stream(ctx context.Context, hello messages.Hello, send func(messages.AgentReport) error) {
	f := r.subscribe()
	defer r.unsubscribe(f)
	report := r.take(f)
	for report.Hello = &hello; send(report) == nil; report = r.take(f) {
		if report.More {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(messages.HeartbeatInterval):
		case <-f.changed:
			time.Sleep(reportGap)
		}
	}
}

func (r *Reports) subscribe() *feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := &feed{
		holdings: maps.Clone(r.holdings), proxies: maps.Clone(r.proxies), changed: make(chan struct{}, 1),
		results: map[messages.ResultKey]messages.ProbeResult{}, traffic: map[messages.TrafficKey]messages.Traffic{},
		activity: map[string]messages.ProxyActivity{},
	}
	for _, results := range r.results {
		for _, result := range results {
			f.results[result.Key()] = result
		}
	}
	for _, listeners := range r.traffic {
		for _, traffic := range listeners {
			f.traffic[traffic.Key()] = traffic
		}
	}
	r.feeds[f] = true
	return f
}

func (r *Reports) unsubscribe(f *feed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.feeds, f)
}

func (r *Reports) take(f *feed) messages.AgentReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := messages.AgentReport{
		Taken: r.taken, Problem: r.problem, Activity: drain(&f.activity, proxiesPerReport),
		Holdings: drain(&f.holdings, entriesPerReport), Results: drain(&f.results, entriesPerReport),
		Traffic: drain(&f.traffic, entriesPerReport),
	}
	if r.logs != nil {
		report.Logs = r.logs()
	}
	report.Recalled, f.recalled = f.recalled, nil
	// A proxy's removal ends its traffic, so it must not overtake the last totals.
	if len(f.traffic) == 0 {
		report.Proxies = drain(&f.proxies, proxiesPerReport)
	}
	report.More = len(f.holdings)+len(f.results)+len(f.proxies)+len(f.traffic)+len(f.activity) > 0
	return report
}

func drain[K comparable, V any](unsent *map[K]V, limit int) (values []V) {
	for key, value := range *unsent {
		if len(values) == limit {
			return values
		}
		values = append(values, value)
		delete(*unsent, key)
	}
	if len(values) > 0 { // An emptied map would keep its size, and each heartbeat would walk it.
		*unsent = map[K]V{}
	}
	return values
}
