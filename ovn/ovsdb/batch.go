package ovsdb

import (
	"errors"
	"slices"
	"sync"
)

const (
	// maxBatch bounds the operations that are sent again when one guard among them fails.
	maxBatch = 256
	// scanCost is what an operation counts for that scans a table. A server sends no heartbeat
	// during a transaction, so many scans in one could cost it the leadership.
	scanCost = 32
)

// Batcher joins transactions that arrive while another is under way. The server commits one at
// a time anyway, and in a cluster each costs a round of consensus whatever its size.
// Named UUIDs must differ between transactions.
type Batcher struct {
	client *Client

	mu      sync.Mutex
	waiting []*batched
	sending bool
}

type batched struct {
	operations []Operation
	done       chan error
}

func NewBatcher(client *Client) *Batcher { return &Batcher{client: client} }

// Commit is Transact without results. One transaction's rejection does not fail another.
func (b *Batcher) Commit(operations []Operation) error {
	own := &batched{operations, make(chan error, 1)}
	b.mu.Lock()
	b.waiting = append(b.waiting, own)
	if !b.sending {
		b.sending = true
		go b.drain()
	}
	b.mu.Unlock()
	return <-own.done
}

func (b *Batcher) drain() {
	for batch := b.take(); len(batch) > 0; batch = b.take() {
		b.send(batch)
	}
}

func (b *Batcher) take() []*batched {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := 0
	for size := 0; n < len(b.waiting) && size < maxBatch; n++ {
		for _, operation := range b.waiting[n].operations {
			if size++; len(operation.Where) > 0 && operation.Where[0][0] != "_uuid" {
				size += scanCost
			}
		}
	}
	batch := slices.Clone(b.waiting[:n])
	b.waiting = slices.Delete(b.waiting, 0, n)
	b.sending = n > 0
	return batch
}

func (b *Batcher) send(batch []*batched) {
	parts := make([][]Operation, len(batch))
	for i, part := range batch {
		parts[i] = part.operations
	}
	_, err := b.client.transact(parts...)
	if _, rejected := errors.AsType[*Rejection](err); rejected && len(batch) > 1 {
		// Nothing was committed. Halving finds the culprits, even of a failed commit.
		b.send(batch[:len(batch)/2])
		b.send(batch[len(batch)/2:])
		return
	}
	for _, part := range batch {
		part.done <- err
	}
}
