package host

import (
	"maps"
	"sync"

	"ovnlb/messages"
)

type resultKey struct{ portID, memberID string }

// results holds the latest result of every probe, and remembers which of them each connection has
// yet to send. A slow daemon therefore holds up no prober, and costs one entry for each member at most.
type results struct {
	mu      sync.Mutex
	latest  map[resultKey]messages.ProbeResult
	problem string
	readers map[*reader]bool
}

// reader belongs to one connection.
type reader struct {
	unsent  map[resultKey]messages.ProbeResult
	changed chan struct{}
}

func newResults() *results {
	return &results{latest: map[resultKey]messages.ProbeResult{}, readers: map[*reader]bool{}}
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
		select {
		case reader.changed <- struct{}{}:
		default:
		}
	}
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
	added := &reader{unsent: maps.Clone(r.latest), changed: make(chan struct{}, 1)}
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
	report := messages.AgentReport{Problem: r.problem}
	for _, result := range reader.unsent {
		report.Results = append(report.Results, result)
	}
	reader.unsent = map[resultKey]messages.ProbeResult{}
	return report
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
