package host

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"ovnlb/messages"
)

type resultKey struct{ portID, memberID string }

type trafficKey struct{ proxyID, listenerID string }

// results holds the latest word on every member, proxy and listener, and remembers what each connection
// has yet to send. A slow daemon therefore holds up no actor, and costs one entry for each of them at most.
type results struct {
	mu      sync.Mutex
	latest  map[resultKey]messages.ProbeResult
	proxies map[string]messages.ProxyState
	traffic map[trafficKey]messages.Traffic
	problem string
	readers map[*reader]bool
}

// reader belongs to one connection.
type reader struct {
	unsent  map[resultKey]messages.ProbeResult
	proxies map[string]messages.ProxyState
	traffic map[trafficKey]messages.Traffic
	changed chan struct{}
}

func (r *reader) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func newResults() *results {
	return &results{
		latest: map[resultKey]messages.ProbeResult{}, proxies: map[string]messages.ProxyState{},
		traffic: map[trafficKey]messages.Traffic{}, readers: map[*reader]bool{},
	}
}

func (r *results) set(result messages.ProbeResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store(result)
}

func (r *results) store(result messages.ProbeResult) {
	key := resultKey{result.PortID, result.MemberID}
	if r.latest[key] == result {
		return
	}
	r.latest[key] = result
	if result.State == messages.ProbeStopped {
		delete(r.latest, key)
	}
	for reader := range r.readers {
		reader.unsent[key] = result
		reader.wake()
	}
}

// SetMember is set, for a proxy.
func (r *results) SetMember(result messages.ProbeResult) { r.set(result) }

// SetProxy with a removed proxy takes back its members and its traffic too.
func (r *results) SetProxy(state messages.ProxyState) {
	if state.Removed {
		r.withdraw(state.ID)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if reflect.DeepEqual(r.proxies[state.ID], state) {
		return
	}
	r.proxies[state.ID] = state
	if state.Removed {
		delete(r.proxies, state.ID)
		maps.DeleteFunc(r.traffic, func(key trafficKey, _ messages.Traffic) bool { return key.proxyID == state.ID })
	}
	for reader := range r.readers {
		reader.proxies[state.ID] = state
		reader.wake()
	}
}

func (r *results) SetTraffic(traffic messages.Traffic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := trafficKey{traffic.ProxyID, traffic.ListenerID}
	if r.traffic[key] == traffic {
		return
	}
	if r.traffic[key] = traffic; traffic.Epoch == "" {
		delete(r.traffic, key)
	}
	for reader := range r.readers {
		reader.traffic[key] = traffic // It can wait for the next heartbeat.
	}
}

// Members returns what has been set for one proxy.
func (r *results) Members(proxyID string) (all []messages.ProbeResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, result := range r.latest {
		if key.portID == proxyID {
			all = append(all, result)
		}
	}
	return all
}

func (r *results) countProxies(up bool) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, state := range r.proxies {
		if state.Up == up && !state.Finished {
			count++
		}
	}
	return count
}

// withdraw takes back all the results of one port.
func (r *results) withdraw(portID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.latest {
		if key.portID == portID {
			r.store(messages.ProbeResult{PortID: portID, MemberID: key.memberID})
		}
	}
}

func (r *results) setProblem(problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problem = problem
}

// subscribe returns a reader whose first report holds every result.
func (r *results) subscribe() *reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	added := &reader{maps.Clone(r.latest), maps.Clone(r.proxies), maps.Clone(r.traffic), make(chan struct{}, 1)}
	r.readers[added] = true
	return added
}

func (r *results) unsubscribe(reader *reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.readers, reader)
}

func (r *results) take(reader *reader) messages.AgentReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	return messages.AgentReport{
		Problem: r.problem,
		Results: drain(&reader.unsent), Proxies: drain(&reader.proxies), Traffic: drain(&reader.traffic),
	}
}

func drain[K comparable, V any](unsent *map[K]V) []V {
	values := slices.Collect(maps.Values(*unsent))
	*unsent = map[K]V{}
	return values
}

func (r *results) count(state messages.ProbeState) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, result := range r.latest {
		if result.State == state {
			count++
		}
	}
	return count
}
