package cloud

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ovnlb/messages"
)

// ErrImmutable is Octavia's 409: something is pending, so the driver was not called.
var ErrImmutable = errors.New("immutable")

// ErrNoSuchObject is Octavia's 404.
var ErrNoSuchObject = errors.New("no such object")

// Octavia is Octavia's database, with the row locks of InnoDB.
type Octavia struct {
	alive context.Context
	old   bool

	mu sync.Mutex
	// trees is by the id of any object, committed or not, that a tree has ever held.
	trees      map[string]*tree
	listed     []*tree // in order of creation
	oneProject bool

	providerHidden bool
	statistics     map[string][]messages.Statistics
	deletedSecrets sync.Map
}

// tree is the rows of one load balancer.
type tree struct {
	committed *LoadBalancer // nil until its creation commits
	nodes     map[string]Node
	position  int
	createdAt time.Time
	updatedAt time.Time
	// locked holds the ids of the rows that an open transaction has written. It is nil without one.
	locked map[string]bool
	// changed is closed and replaced at each change.
	changed chan struct{}
}

func newOctavia(alive context.Context, old bool) *Octavia {
	return &Octavia{alive: alive, old: old, trees: map[string]*tree{}, statistics: map[string][]messages.Statistics{}}
}

// LoadBalancer returns a copy of the load balancer that holds an object, or nil. Like the
// database, it keeps a deleted one, with whatever children were not reported deleted.
func (o *Octavia) LoadBalancer(objectID string) *LoadBalancer {
	o.mu.Lock()
	defer o.mu.Unlock()
	if t := o.trees[objectID]; t != nil && t.committed != nil {
		return t.committed.clone()
	}
	return nil
}

// LoadBalancers returns a copy of each, deleted ones included.
func (o *Octavia) LoadBalancers() []*LoadBalancer {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := make([]*LoadBalancer, len(o.listed))
	for i, t := range o.listed {
		all[i] = t.committed.clone()
	}
	return all
}

// Status is zero for an object that does not exist.
func (o *Octavia) Status(objectID string) messages.Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	if node, found := o.node(objectID); found {
		return *node.Status
	}
	return messages.Status{}
}

// Await waits until the load balancer that holds an object passes a test. The test sees the
// committed objects themselves, under the database's lock.
func (o *Octavia) Await(ctx context.Context, objectID string, test func(*LoadBalancer) bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	t := o.trees[objectID]
	if t == nil {
		return fmt.Errorf("%s: %w", objectID, ErrNoSuchObject)
	}
	return o.wait(ctx, t, func() bool { return t.committed != nil && test(t.committed) })
}

// Age makes a load balancer look as if it had last changed that much earlier.
func (o *Octavia) Age(objectID string, by time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	t := o.trees[objectID]
	if t.createdAt = t.createdAt.Add(-by); !t.updatedAt.IsZero() {
		t.updatedAt = t.updatedAt.Add(-by)
	}
}

// ShowOneProject takes away the service user's right to read other projects, or gives it back.
// Lists then leave their objects out silently, and showing one is forbidden.
func (o *Octavia) ShowOneProject(only bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.oneProject = only
}

func (o *Octavia) node(id string) (node Node, found bool) {
	if t := o.trees[id]; t != nil {
		node, found = t.nodes[id]
	}
	return node, found
}

// wait releases the lock while it waits.
func (o *Octavia) wait(ctx context.Context, t *tree, done func() bool) error {
	for !done() {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		changed := t.changed
		o.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		o.mu.Lock()
	}
	return nil
}

func (t *tree) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tree) reindex() {
	t.nodes = make(map[string]Node, len(t.nodes)+1)
	for node := range t.committed.Nodes {
		t.nodes[node.ID] = node
	}
}

// transaction is one API request. Its writes are a function, because they run twice: on a draft
// that only the driver sees, and at the commit on whatever the rows hold by then.
type transaction struct {
	// objectID is any object of the load balancer.
	objectID string
	write    func(*LoadBalancer) error
	// late lists the rows that Octavia writes only after the driver has returned. They are not locked
	// meanwhile, so the commit overwrites a status that came too soon.
	late map[string]bool
	// call is given the state before and after the writes.
	call func(before, draft *LoadBalancer) error
}

func (o *Octavia) run(txn transaction) error {
	t, before, draft, err := o.begin(txn)
	if err != nil {
		return err
	}
	err = txn.call(before, draft)

	o.mu.Lock()
	defer o.mu.Unlock()
	defer t.notify()
	if t.locked = nil; err != nil {
		return err
	}
	if t.committed == nil {
		t.committed, t.createdAt, t.position = draft.clone(), time.Now(), len(o.listed)
		o.listed = append(o.listed, t)
	} else {
		after := t.committed.clone()
		if err := txn.write(after); err != nil {
			return err
		}
		after.link()
		t.committed, t.updatedAt = after, time.Now()
	}
	t.reindex()
	return nil
}

// begin takes the row locks. Where Octavia would wait for another transaction and then find the
// load balancer pending, it refuses at once.
func (o *Octavia) begin(txn transaction) (t *tree, before, draft *LoadBalancer, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if t = o.trees[txn.objectID]; t == nil {
		t = &tree{changed: make(chan struct{})}
	}
	if t.locked != nil {
		return nil, nil, nil, ErrImmutable
	}
	before = new(LoadBalancer)
	if t.committed != nil {
		before = t.committed.clone()
	}
	draft = before.clone()
	if err := txn.write(draft); err != nil {
		return nil, nil, nil, err
	}
	draft.link()
	t.locked = map[string]bool{draft.ID: true}
	for node := range draft.Nodes {
		o.trees[node.ID] = t
		if old, exists := t.nodes[node.ID]; !exists || *old.Status != *node.Status && !txn.late[node.ID] {
			t.locked[node.ID] = true
		}
	}
	return t, before, draft, nil
}
