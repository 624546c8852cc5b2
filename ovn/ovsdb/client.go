// Package ovsdb is a small client of the OVSDB protocol (RFC 7047 and ovsdb-server(7)). It keeps
// one connection to a database's leader, streams some columns into a replica, holds a lock, and
// commits transactions. After any failure it reconnects, and asks for the changes that it has missed.
// If the server no longer has them, it loads everything again.
package ovsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"ovnlb/backoff"
)

const (
	firstRetry = 50 * time.Millisecond
	// electionRetry bounds the delay while servers answer that they do not lead, since one soon will.
	electionRetry = 200 * time.Millisecond
	// A session that lasted this long starts the back-off afresh.
	healthySession = time.Second
	// deposedFor is how long a leader whose log is too short is taken for one that has been deposed.
	deposedFor = 5 * time.Second
)

// Table names what to monitor.
type Table struct {
	Name    string
	Columns []string
	// Optional columns are monitored if the schema has them.
	Optional []string
	Where    []Condition
}

// Replica receives the monitored rows. It is called by the goroutine that reads the connection,
// so it must not wait for a transaction.
type Replica interface {
	// Load replaces everything. If it fails, the replica must stay as it was.
	Load(Changes) error
	Update(Changes) error
}

type Config struct {
	Database    string
	Endpoints   []string
	Credentials Credentials
	// Timeout bounds the opening of a session and each transaction.
	Timeout time.Duration
	// ProbeInterval is the silence after which the server is asked for an echo; zero is never.
	ProbeInterval    time.Duration
	RetryMaxInterval time.Duration

	Tables []Table
	// Replica may be nil. The tables are then only looked for in the schema.
	Replica Replica
	// Described, if not nil, is shown the schema on each connection, before any row.
	Described func(Schema)
	// Resuming, if not nil, is called before an Update that takes the place of a Load.
	Resuming func()
	// Lock, if not empty, is requested on every connection.
	Lock string
	// Changed, if not nil, is told of each new state, in order.
	Changed func(State)
}

// State describes the connection.
type State struct {
	// Connected means that the replica is whole and current.
	Connected bool   `json:"connected"`
	Locked    bool   `json:"lock_held"`
	Endpoint  string `json:"endpoint,omitzero"`
	Schema    string `json:"schema,omitzero"`
	Problem   string `json:"problem,omitzero"`
	// Resumed means that the connection began with the changes missed, and not with a dump.
	Resumed bool `json:"-"`
	// Since is when the connection was made.
	Since time.Time `json:"-"`
}

// ErrDisconnected means that a transaction was not sent.
var ErrDisconnected = errors.New("not connected")

type Client struct {
	config  Config
	state   atomic.Pointer[State]
	current atomic.Pointer[session]

	locking sync.Mutex
	// position is the id of the last transaction that the replica holds, or empty if that is not known.
	// Only a session touches it, and one ends before the next begins.
	position string

	mu      sync.Mutex
	cluster string
	index   int
	// behindSince is when a leader's log was first found too short.
	behindSince time.Time
}

// New returns a client, which connects while Run runs.
func New(config Config) *Client {
	c := &Client{config: config}
	c.state.Store(&State{Problem: "connecting"})
	return c
}

func (c *Client) State() State { return *c.state.Load() }

// Run keeps the client connected until the context ends.
func (c *Client) Run(ctx context.Context) {
	delay := firstRetry
	for {
		var problems []error
		for _, endpoint := range c.config.Endpoints {
			began := time.Now()
			opened, err := c.serve(ctx, endpoint)
			if opened && time.Since(began) > healthySession {
				delay = firstRetry
			}
			if ctx.Err() != nil {
				c.state.Store(&State{Problem: "stopped"}) // which is no news to whoever stopped it
				return
			}
			problems = append(problems, fmt.Errorf("%s: %w", endpoint, err))
			if opened {
				c.update(func(state *State) { *state = State{Problem: errors.Join(problems...).Error()} })
			}
		}
		c.update(func(state *State) { *state = State{Problem: fmt.Sprint(errors.Join(problems...))} })
		if errors.Is(errors.Join(problems...), errNotLeader) {
			delay = min(delay, electionRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay/2 + rand.N(delay/2)):
		}
		delay = backoff.Next(delay, firstRetry, c.config.RetryMaxInterval)
	}
}

// Try goes through the endpoints once, and returns the state of the first connection that opens.
func Try(ctx context.Context, config Config) (opened State, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	config.Changed = func(state State) {
		if opened = state; state.Connected {
			hangUp()
		}
	}
	c := New(config)
	for _, endpoint := range config.Endpoints {
		ok, problem := c.serve(ctx, endpoint)
		if ok {
			return opened, nil
		}
		err = errors.Join(err, fmt.Errorf("%s: %w", endpoint, problem))
	}
	return State{}, err
}

// serve runs one session to its end, and says why it ended.
func (c *Client) serve(ctx context.Context, endpoint string) (opened bool, err error) {
	conn, err := dial(ctx, endpoint, c.config.Credentials)
	if err != nil {
		return false, err
	}
	s := &session{peer: newPeer(ctx, conn), client: c}
	s.notified = s.notify
	var running sync.WaitGroup
	defer running.Wait() // nothing of this session may reach the replica during the next
	defer func() { s.fail(err) }()
	running.Go(s.serve)
	if c.config.ProbeInterval > 0 {
		running.Go(func() { s.probe(c.config.ProbeInterval) })
	}

	deadline := c.deadline(s.peer)
	version, err := s.open()
	if err == nil && c.config.Lock != "" {
		err = s.lock()
	}
	deadline.Stop()
	if err != nil {
		return false, err
	}
	c.current.Store(s)
	c.update(func(state *State) {
		*state = State{Connected: true, Locked: state.Locked, Endpoint: endpoint, Schema: version, Since: time.Now()}
		state.Resumed = s.resumed
	})
	<-s.alive.Done()
	c.current.Store(nil)
	return true, context.Cause(s.alive)
}

// deadline ends the connection if the server stalls. Only a new connection can tell what became of
// an unanswered transaction.
func (c *Client) deadline(p *peer) *time.Timer {
	return time.AfterFunc(c.config.Timeout, func() { p.fail(fmt.Errorf("no answer in %s", c.config.Timeout)) })
}

// Transact commits the operations together. When it returns, the replica holds every change up
// to and including this one. An error other than a Rejection or ErrDisconnected leaves the
// outcome unknown.
func (c *Client) Transact(operations ...Operation) ([]Result, error) { return c.transact(operations) }

func (c *Client) transact(parts ...[]Operation) ([]Result, error) {
	p := c.current.Load()
	if p == nil {
		return nil, fmt.Errorf("%s: %w: %s", c.config.Database, ErrDisconnected, c.State().Problem)
	}
	params := []any{c.config.Database}
	for _, operations := range parts {
		for i := range operations {
			params = append(params, &operations[i])
		}
	}
	defer c.deadline(p.peer).Stop()
	results := make([]Result, 0, len(params)-1)
	if err := p.call("transact", params, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", c.config.Database, err)
	}
	return results, check(results, len(params)-1)
}

func (c *Client) update(change func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.State()
	change(&state)
	if old := c.state.Swap(&state); *old != state && c.config.Changed != nil {
		c.config.Changed(state)
	}
}

// advance refuses a leader that knows less than we have seen, because it has probably been deposed.
// Such a leader soon steps down. One that stays leads a cluster that was restored from copies.
func (c *Client) advance(cluster string, index int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cluster == c.cluster && index < c.index {
		c.behindSince = cmp.Or(c.behindSince, time.Now())
		if time.Since(c.behindSince) < deposedFor {
			return fmt.Errorf("its log ends at %d, before the %d already seen", index, c.index)
		}
	}
	c.cluster, c.index, c.behindSince = cluster, index, time.Time{}
	return nil
}
