package link

import (
	"maps"

	"ovnlb/messages"
)

// share is one load balancer's part of the host: what it orders, and what the agent says about it.
type share struct {
	orders messages.HostOrders
	// versions has that of each ordered piece of work which the agent can take, and unsent says why it cannot take the rest.
	versions map[messages.WorkID]string
	unsent   map[messages.WorkID]string

	// The load balancer's actor gets these very maps, so they are copied before their next change.
	holdings map[messages.WorkID]messages.Holding
	proxies  map[string]*messages.ProxyState
	results  map[messages.ResultKey]messages.ProbeResult

	// traffic outlives a connection, so that the statistician can be told when a listener's has ended.
	// An entry is nil once the statistician has it.
	traffic map[messages.TrafficKey]*messages.Traffic
	// concerned means that the last report left the load balancer something to remember.
	concerned bool
}

// shares holds them by load balancer, and counts their entries so that an agent cannot fill the memory.
type shares struct {
	byID map[string]*share
	// touched has those that have changed since their load balancers were last told.
	touched map[string]*share

	holdings, proxies, results, traffic int
}

func newShares() shares { return shares{byID: map[string]*share{}} }

// touch returns the share, which it makes if need be, with maps that may be changed.
func (s *shares) touch(id string) *share {
	if own := s.touched[id]; own != nil {
		return own
	}
	if s.byID[id] == nil {
		s.byID[id] = &share{}
	}
	own := s.byID[id]
	own.holdings, own.proxies, own.results = maps.Clone(own.holdings), maps.Clone(own.proxies), maps.Clone(own.results)
	put(&s.touched, id, own)
	return own
}

// admits reports whether an agent may speak of this load balancer.
func (s *shares) admits(id string) bool {
	return s.byID[id] != nil || messages.ValidID(id) && len(s.byID) < maxWork
}

func (s *shares) touchAll() {
	for id := range s.byID {
		s.touch(id)
	}
}

func (s *shares) takeTouched() map[string]*share {
	touched := s.touched
	s.touched = nil
	return touched
}

func (s *shares) forgetReports() {
	for _, own := range s.byID {
		own.holdings, own.proxies, own.results, own.versions = nil, nil, nil, nil
	}
	s.holdings, s.proxies, s.results = 0, 0, 0
	s.touchAll()
}

func (s *shares) dropIfEmpty(id string) {
	if own := s.byID[id]; !own.orders.HasPorts && len(own.holdings)+len(own.proxies)+len(own.results)+len(own.traffic) == 0 {
		delete(s.byID, id)
	}
}

// put adds to a map that is made only when needed.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// replace removes an entry, and then adds the new one if it is wanted and the count is below its limit.
func replace[K comparable, V any](m *map[K]V, key K, value V, wanted bool, count *int, limit int) {
	if _, had := (*m)[key]; had {
		delete(*m, key)
		*count--
	}
	if wanted && *count < limit {
		put(m, key, value)
		*count++
	}
}
