package supervisor

import (
	"container/list"
	"sync"
)

// Limiter bounds how many actors do one kind of work at once. An actor that finds it full holds no
// goroutine and is free for other work, until a slot is handed to it with Granted.
type Limiter struct {
	size int

	mu      sync.Mutex
	holders map[*Ref]bool
	line    list.List // of *Ref
	waiting map[*Ref]*list.Element
}

// Granted tells an actor that it now holds the slot that it was waiting for.
type Granted struct{ Limiter *Limiter }

func NewLimiter(size int) *Limiter {
	return &Limiter{size: size, holders: map[*Ref]bool{}, waiting: map[*Ref]*list.Element{}}
}

// Acquire takes a slot, or else puts the actor in line and reports false.
func (l *Limiter) Acquire(actor *Ref) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.holders) < l.size {
		l.holders[actor] = true
		return true
	}
	l.waiting[actor] = l.line.PushBack(actor)
	return false
}

// Release gives up a slot, or a place in the line.
func (l *Limiter) Release(actor *Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.waiting[actor]; place != nil {
		l.line.Remove(place)
		delete(l.waiting, actor)
	}
	delete(l.holders, actor)
	if len(l.holders) < l.size && l.line.Len() > 0 {
		next := l.line.Remove(l.line.Front()).(*Ref)
		delete(l.waiting, next)
		l.holders[next] = true
		next.Send(Granted{l})
	}
}
