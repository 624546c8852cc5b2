package journal

import (
	"slices"
	"sync"
	"time"

	"ovnlb/messages"
)

// Unfinished indexes, in memory, the requests that the journal holds. It answers without an actor's
// help, so a blocked or crashed balancer's requests still show.
type Unfinished struct {
	mu       sync.Mutex
	requests map[string][]messages.Request // by load balancer, oldest first
	count    int                           // with those that are being written
}

// Reserve counts a request that is about to be written, unless there are as many as the limit.
func (u *Unfinished) Reserve(limit int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.count >= limit {
		return false
	}
	u.count++
	return true
}

// Cancel takes back a reservation.
func (u *Unfinished) Cancel() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.count--
}

// Add fills a reservation.
func (u *Unfinished) Add(request messages.Request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.requests == nil {
		u.requests = map[string][]messages.Request{}
	}
	id := request.Operation.Head().LoadBalancerID
	u.requests[id] = append(u.requests[id], request)
}

func (u *Unfinished) Remove(loadBalancerID string, sequence uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	before := u.requests[loadBalancerID]
	after := slices.DeleteFunc(before, func(r messages.Request) bool { return r.Sequence == sequence })
	u.count -= len(before) - len(after)
	if len(after) == 0 {
		delete(u.requests, loadBalancerID)
	} else {
		u.requests[loadBalancerID] = after
	}
}

// Of lists a load balancer's requests, oldest first.
func (u *Unfinished) Of(loadBalancerID string) []messages.Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.requests[loadBalancerID])
}

func (u *Unfinished) Count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.count
}

// Oldest returns the age of the oldest request, or zero.
func (u *Unfinished) Oldest() (age time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, requests := range u.requests {
		age = max(age, time.Since(requests[0].Accepted))
	}
	return age
}
