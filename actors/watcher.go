package actors

import (
	"context"
	"sync"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// watcher turns one kind of news into wake-ups. It takes that work off the goroutine that reads
// the database, and a burst about one load balancer becomes a single wake-up.
type watcher struct {
	system *System
	worker *worker

	mu         sync.Mutex
	noted      map[string]bool
	everything bool
}

func newWatcher(s *System, cause messages.Cause) *watcher {
	w := &watcher{system: s, noted: map[string]bool{}}
	w.worker = newWorker(s.supervisor, "watcher", "watcher:"+string(cause), w.pass)
	return w
}

func (w *watcher) note(id string) {
	w.mu.Lock()
	w.noted[id] = true
	w.mu.Unlock()
	w.worker.poke()
}

func (w *watcher) noteEverything() {
	w.mu.Lock()
	w.everything = true
	w.mu.Unlock()
	w.worker.poke()
}

func (w *watcher) pass(context.Context) error {
	w.mu.Lock()
	ids, everything := w.noted, w.everything
	w.noted, w.everything = map[string]bool{}, false
	w.mu.Unlock()
	done := false
	defer func() {
		if !done {
			w.noteEverything() // a crash has lost the names
		}
	}()

	if everything {
		w.system.OVN.Read(func(view ovn.View) {
			for _, id := range view.LoadBalancerIDs() {
				ids[id] = true
			}
		})
		for _, b := range w.system.allBalancers() { // their rows may be gone
			ids[b.id] = true
		}
	}
	for id := range ids {
		w.system.with(id, func(b *balancer) { b.woken = true })
	}
	done = true
	return nil
}
