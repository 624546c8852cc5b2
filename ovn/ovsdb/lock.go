package ovsdb

import (
	"github.com/go-json-experiment/json/jsontext"
)

// Yield passes the lock to the next client that waits for it, and stops waiting itself. If nobody
// waits, it keeps or takes the lock. Clients that all yield therefore do not pass it round.
func (c *Client) Yield() error {
	return c.withSession(func(s *session) error {
		if err := s.unlock(); err != nil {
			return err
		}
		if err := s.lock(); err != nil || c.State().Locked {
			return err
		}
		err := s.unlock()
		c.update(func(state *State) { state.Locked = false }) // it may have come in between
		return err
	})
}

// Queue waits for the lock again after Yield, as every new connection does.
func (c *Client) Queue() error { return c.withSession((*session).lock) }

func (c *Client) withSession(do func(*session) error) error {
	s := c.current.Load()
	if s == nil {
		return ErrDisconnected
	}
	c.locking.Lock()
	defer c.locking.Unlock()
	defer c.deadline(s.peer).Stop()
	return do(s)
}

// lock queues for the lock. The server says "locked" later if someone else holds it now.
func (s *session) lock() error {
	if s.requested {
		return nil
	}
	s.requested = true
	// The reader handles the answer, so that it cannot overtake a notification that follows it.
	return s.callInOrder("lock", []any{s.client.config.Lock}, func(result jsontext.Value) {
		s.client.update(func(state *State) { state.Locked = isLocked(result) })
	})
}

func (s *session) unlock() error {
	if !s.requested {
		return nil
	}
	s.requested = false
	return s.call("unlock", []any{s.client.config.Lock}, nil)
}
