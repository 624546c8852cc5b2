package actors

import (
	"container/list"
	"sync"
	"time"
)

// recallDelay is how long a free place is left for a worker that was called to it. That worker
// may no longer want it, or may have something slow to do first.
const recallDelay = 20 * time.Millisecond

// Each kind of work has its own gate, so that background work cannot hold up what users wait for.
type gates struct {
	following *gate // wake-ups, of which there can be one for every load balancer at once
	verifying *gate // routine comparisons with Octavia
	rescuing  *gate // recoveries of requests
	// The driver-agent forks at most 50 processes for statuses.
	completing *gate
	informing  *gate // statuses of health alone
}

func newGates() gates {
	return gates{following: newGate(32), verifying: newGate(2), rescuing: newGate(8), completing: newGate(32), informing: newGate(8)}
}

// gate bounds how many workers do one kind of work at once. Nobody blocks at it: a worker that
// finds it full is free for other work, holds no goroutine, and is poked when there is room.
type gate struct {
	mu     sync.Mutex
	room   int
	line   list.List // of *worker
	inLine map[*worker]bool
	recall *time.Timer
}

func newGate(room int) *gate {
	g := &gate{room: room, inLine: map[*worker]bool{}}
	g.recall = time.AfterFunc(recallDelay, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.call(g.room)
	})
	return g
}

// enter takes a place, or else puts the worker in line. Only the worker's own pass may call it.
func (g *gate) enter(w *worker) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	called := w.calledBy.CompareAndSwap(g, nil)
	switch {
	case g.room > 0:
		g.room--
		return true
	case g.inLine[w]:
	case called: // and overtaken
		g.line.PushFront(w)
	default:
		g.line.PushBack(w)
	}
	g.inLine[w], w.turnedAway = true, true
	return false
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.room++
	g.call(1)
}

func (g *gate) call(count int) {
	for ; count > 0 && g.line.Len() > 0; count-- {
		w := g.line.Remove(g.line.Front()).(*worker)
		delete(g.inLine, w)
		w.calledBy.Store(g)
		w.poke()
	}
	if g.line.Len() > 0 && g.room > 0 {
		g.recall.Reset(recallDelay)
	}
}
