package supervisor

import (
	"context"
	"sync/atomic"
)

const (
	// maxIdleWorkers bounds the stacks that are kept for the next burst.
	maxIdleWorkers = 128
	// throughput is how many messages an actor handles before it lets others run. It is protoactor's default.
	throughput = 300
)

// workers runs each function at once on a goroutine of its own, which it takes from an earlier
// function where it can. A new goroutine would have to grow its stack again, by copying it.
type workers struct {
	alive context.Context
	next  chan func()
	idle  atomic.Int32
}

func newWorkers(alive context.Context) *workers {
	return &workers{alive: alive, next: make(chan func())}
}

// Schedule never waits. With Throughput, it makes workers a dispatcher of protoactor's.
func (w *workers) Schedule(work func()) {
	select {
	case w.next <- work:
	default:
		go w.run(work)
	}
}

func (*workers) Throughput() int { return throughput }

func (w *workers) run(work func()) {
	for ; work != nil; work = w.await() {
		work()
	}
}

// await returns nil if the goroutine should end.
func (w *workers) await() (work func()) {
	defer w.idle.Add(-1)
	if w.idle.Add(1) <= maxIdleWorkers {
		select {
		case work = <-w.next:
		case <-w.alive.Done():
		}
	}
	return work
}
