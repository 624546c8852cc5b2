package placer

import (
	"maps"
	"slices"
	"time"
)

// refusalMemory is how long a host is avoided for a subject after it has failed that.
const refusalMemory = 5 * time.Minute

// refusals has, by subject and host, when Neutron last refused a port or a proxy failed to start.
type refusals map[subject]map[string]time.Time

func (r refusals) add(about subject, host string) {
	if r[about] == nil {
		r[about] = map[string]time.Time{}
	}
	r[about][host] = time.Now()
}

func (r refusals) of(about subject) []string { return slices.Collect(maps.Keys(r[about])) }

func (r refusals) expire() {
	for about, hosts := range r {
		if maps.DeleteFunc(hosts, func(_ string, at time.Time) bool { return time.Since(at) > refusalMemory }); len(hosts) == 0 {
			delete(r, about)
		}
	}
}
