// Package reports is where a host agent's actors leave what the daemons are to hear. It holds the latest word on
// every piece of work, member, proxy and listener, and remembers what each connection has yet to send. A slow
// daemon therefore holds up no actor, and costs one entry for each of them at most.
package reports

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"ovnlb/messages"
)

// Reports is safe for use by all actors. Each entry has one writer.
type Reports struct {
	mu       sync.Mutex
	taken    messages.Position
	problem  string
	logs     func() messages.LogState
	holdings map[messages.WorkID]messages.Holding
	proxies  map[string]messages.ProxyState
	// results is by port or proxy and then by member, and traffic by proxy and then by listener.
	results map[string]map[string]messages.ProbeResult
	traffic map[string]map[string]messages.Traffic
	feeds   map[*feed]bool
}

func New() *Reports {
	return &Reports{
		holdings: map[messages.WorkID]messages.Holding{}, proxies: map[string]messages.ProxyState{},
		results: map[string]map[string]messages.ProbeResult{}, traffic: map[string]map[string]messages.Traffic{},
		feeds: map[*feed]bool{},
	}
}

// SetTaken is called after the holdings have been brought up to that position.
func (r *Reports) SetTaken(position messages.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	newTerm := position.Term != r.taken.Term
	if r.taken = position; newTerm { // A deposed daemon is to hear of it soon.
		for f := range r.feeds {
			f.wake()
		}
	}
}

func (r *Reports) SetProblem(problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problem = problem
}

// WatchLogs has each report say what the function returns. That changes with every lost line, so it is not set.
func (r *Reports) WatchLogs(state func() messages.LogState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs = state
}

// Answer sends a proxy's activity once to each daemon that is connected.
func (r *Reports) Answer(activity messages.ProxyActivity) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for f := range r.feeds {
		f.activity[activity.ProxyID] = activity
		f.wake()
	}
}

func (r *Reports) SetHolding(holding messages.Holding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, had := r.holdings[holding.Work]; reflect.DeepEqual(old, holding) || holding.Removed && !had {
		return
	}
	if r.holdings[holding.Work] = holding; holding.Removed {
		delete(r.holdings, holding.Work)
	}
	for f := range r.feeds {
		f.holdings[holding.Work] = holding
		f.wake()
	}
}

// Recall sends a secret once to each daemon that is connected, unless it is empty. Nothing keeps it afterwards.
func (r *Reports) Recall(secret messages.Secret) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for f := range r.feeds {
		if secret != "" && !slices.Contains(f.recalled, secret) {
			f.recalled = append(f.recalled, secret)
			f.wake()
		}
	}
}

// SetMember with a stopped probe withdraws the result.
func (r *Reports) SetMember(result messages.ProbeResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setMember(result)
}

func (r *Reports) setMember(result messages.ProbeResult) {
	if !set(r.results, result.ProberID, result.MemberID, result, result.State == messages.ProbeStopped) {
		return
	}
	for f := range r.feeds {
		f.results[result.Key()] = result
		f.wake()
	}
}

// WithdrawMembers takes back all the results of one port or proxy.
func (r *Reports) WithdrawMembers(proberID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, old := range r.results[proberID] {
		r.setMember(messages.ProbeResult{ProberID: proberID, MemberID: old.MemberID, LoadBalancerID: old.LoadBalancerID})
	}
}

// Members returns the results of one port or proxy.
func (r *Reports) Members(proberID string) []messages.ProbeResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.results[proberID]))
}

// SetProxy with a removed proxy takes back its members and its traffic too.
func (r *Reports) SetProxy(state messages.ProxyState) {
	if state.Removed {
		r.WithdrawMembers(state.ID)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if reflect.DeepEqual(r.proxies[state.ID], state) {
		return
	}
	if r.proxies[state.ID] = state; state.Removed {
		delete(r.proxies, state.ID)
		delete(r.traffic, state.ID)
	}
	for f := range r.feeds {
		f.proxies[state.ID] = state
		f.wake()
	}
}

// SetTraffic without an epoch withdraws the listener. It wakes no feed, since traffic can wait for the next heartbeat.
func (r *Reports) SetTraffic(traffic messages.Traffic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if set(r.traffic, traffic.ProxyID, traffic.ListenerID, traffic, traffic.Epoch == "") {
		for f := range r.feeds {
			f.traffic[traffic.Key()] = traffic
		}
	}
}

// set stores or removes a value, and reports whether that has changed anything.
func set[V comparable](all map[string]map[string]V, owner, key string, value V, remove bool) bool {
	old, had := all[owner][key]
	if remove {
		if delete(all[owner], key); len(all[owner]) == 0 {
			delete(all, owner)
		}
		return had
	}
	if all[owner] == nil {
		all[owner] = map[string]V{}
	}
	all[owner][key] = value
	return old != value
}

// CountProxies leaves out those that have retired.
func (r *Reports) CountProxies(up bool) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, state := range r.proxies {
		if state.Up == up && !state.Finished {
			count++
		}
	}
	return count
}

func (r *Reports) CountMembers(state messages.ProbeState) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, results := range r.results {
		for _, result := range results {
			if result.State == state {
				count++
			}
		}
	}
	return count
}
