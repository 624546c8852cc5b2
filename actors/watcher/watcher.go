// Package watcher routes changes in OVN to the balancers that they concern. The goroutine that
// reads the database only drops a change in a watcher's inbox, so it never waits, and a burst about
// one load balancer becomes a single message.
package watcher

import (
	"runtime"
	"sync"

	"ovnlb/actors/supervisor"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/observed"
)

// Cache knows which load balancers there are, and which of them probe a backend.
type Cache interface{ Read(func(ovn.View)) }

// Balancers is their directory.
type Balancers interface {
	Nudge(loadBalancerID string, message any)
	Keys() []string
}

// What a watcher receives. The first two say that its inbox has something.
type (
	changed         struct{}
	backendsChanged struct{}
	reloaded        struct{}
)

// Inbox is the way to a watcher.
type Inbox struct {
	*supervisor.Ref

	mu       sync.Mutex
	ids      map[string]bool
	backends map[observed.Backend]bool
}

// Spawn starts a watcher that sends this message to each balancer that a change concerns.
func Spawn(s *supervisor.Supervisor, name string, message any, cache Cache, balancers Balancers) *Inbox {
	inbox := &Inbox{ids: map[string]bool{}, backends: map[observed.Backend]bool{}}
	inbox.Ref = s.Spawn("watcher", "watcher:"+name, func(self *supervisor.Ref) supervisor.Actor {
		return watcher{self, inbox, message, cache, balancers}
	})
	return inbox
}

// Changed says that a load balancer's facts have changed.
func (i *Inbox) Changed(loadBalancerID string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.ids[loadBalancerID] = true
	i.Nudge(changed{})
}

// BackendChanged says that a Service_Monitor row has.
func (i *Inbox) BackendChanged(backend observed.Backend) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.backends[backend] = true
	i.Nudge(backendsChanged{})
}

// Reloaded says that anything may have.
func (i *Inbox) Reloaded() { i.Nudge(reloaded{}) }

func take[K comparable](i *Inbox, set *map[K]bool) map[K]bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	taken := *set
	*set = map[K]bool{}
	return taken
}

type watcher struct {
	self      *supervisor.Ref
	inbox     *Inbox
	message   any
	cache     Cache
	balancers Balancers
}

func (w watcher) Receive(message any) {
	switch message := message.(type) {
	case changed:
		w.tell(take(w.inbox, &w.inbox.ids))
	case backendsChanged:
		w.tell(w.usersOf(take(w.inbox, &w.inbox.backends)))
	case reloaded:
		w.tell(w.everyone())
	case supervisor.Started:
		if message.Restarted { // the crash has lost what was taken from the inbox
			w.tell(w.everyone())
			w.self.Enter(supervisor.Idle)
		}
	}
}

// pace is how many balancers are woken before they get to run.
const pace = 16

// tell yields now and then. Thousands of balancers that were all ready to run would each hold a stack,
// and every step of a user's request would queue behind them.
func (w watcher) tell(loadBalancerIDs map[string]bool) {
	told := 0
	for id := range loadBalancerIDs {
		w.balancers.Nudge(id, w.message)
		if told++; told%pace == 0 {
			runtime.Gosched()
		}
	}
}

func (w watcher) usersOf(backends map[observed.Backend]bool) map[string]bool {
	ids := map[string]bool{}
	w.cache.Read(func(view ovn.View) {
		for backend := range backends {
			for _, id := range view.UsersOf(backend) {
				ids[id] = true
			}
		}
	})
	return ids
}

func (w watcher) everyone() map[string]bool {
	ids := map[string]bool{}
	w.cache.Read(func(view ovn.View) {
		for _, id := range append(view.LoadBalancerIDs(), view.ProxyPortOwners()...) {
			ids[id] = true
		}
	})
	for _, id := range w.balancers.Keys() { // their rows may be gone
		ids[id] = true
	}
	return ids
}
