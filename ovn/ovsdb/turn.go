package ovsdb

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// turnLock is a session's side of a lock that clients hold for a moment each.
type turnLock struct {
	// asking is held from the request to the release, since a session may ask for a lock only once at a time.
	asking sync.Mutex
	// granted holds one notification at most.
	granted chan struct{}
}

func (s *session) turnLock(name string) *turnLock {
	lock, _ := s.turnLocks.LoadOrStore(name, &turnLock{granted: make(chan struct{}, 1)})
	return lock.(*turnLock)
}

func (l *turnLock) grant() {
	select {
	case l.granted <- struct{}{}:
	default:
	}
}

// TakeTurn queues for a lock other than the client's own, calls begin when it has it, and keeps it until the context ends.
// It also calls begin if there is no connection, or if that ends. The names must be few, because each is remembered.
func (c *Client) TakeTurn(ctx context.Context, name string, begin func()) {
	s := c.current.Load()
	if s == nil {
		begin()
		return
	}
	lock := s.turnLock(name)
	lock.asking.Lock()
	defer lock.asking.Unlock()
	deadline := c.deadline(s.peer)
	err := s.callInOrder("lock", []any{name}, func(result jsontext.Value) {
		select {
		case <-lock.granted: // This was meant for an earlier request.
		default:
		}
		if isLocked(result) {
			lock.grant()
		}
	})
	if deadline.Stop(); err != nil {
		begin()
		return
	}
	select {
	case <-lock.granted:
		begin()
	case <-s.alive.Done():
		begin()
	case <-ctx.Done():
	}
	<-ctx.Done()
	defer c.deadline(s.peer).Stop()
	_ = s.call("unlock", []any{name}, nil) // It fails only with the connection, which releases the lock too.
}

func isLocked(result jsontext.Value) bool {
	var reply struct {
		Locked bool `json:"locked"`
	}
	_ = json.Unmarshal(result, &reply) // A refusal is not a lock.
	return reply.Locked
}
