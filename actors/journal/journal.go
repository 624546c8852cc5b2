// Package journal keeps on disk what the daemon owes Octavia: accepted requests, and flags on
// load balancers about which Octavia may be wrong. Concurrent writes share one fsync.
package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"ovnlb/messages"
)

// lazyDelay is how long a removal may wait for another write to share its fsync. Losing one
// costs only a needless comparison with Octavia.
const lazyDelay = 100 * time.Millisecond

var errClosed = errors.New("the journal is closed")

type Journal struct {
	db     *bbolt.DB
	unlock func() error
	urgent chan struct{}
	lazy   *time.Timer
	done   chan struct{}

	mu       sync.Mutex
	sequence uint64
	batch    *batch
	closed   bool
	// generations holds them all, by digest, and unstored those that wait to be written.
	generations map[uint64]int64
	unstored    map[string]int64
}

// batch is the writes of one transaction, in order.
type batch struct {
	writes    []write
	committed chan struct{}
	err       error
}

// write with no value deletes its key.
type write struct{ bucket, key, value []byte }

func start(db *bbolt.DB, unlock func() error, sequence uint64) *Journal {
	j := &Journal{db: db, unlock: unlock, sequence: sequence, urgent: make(chan struct{}, 1), done: make(chan struct{})}
	j.generations = readGenerations(db)
	j.lazy = time.AfterFunc(lazyDelay, j.hurry)
	go j.commitAll()
	return j
}

// Append stores a request, and flags its load balancer.
func (j *Journal) Append(operation messages.Operation) (messages.Request, error) {
	request := messages.Request{Accepted: time.Now(), Operation: operation}
	value, err := encode(request)
	if err != nil {
		return messages.Request{}, err
	}
	j.mu.Lock()
	j.sequence++
	request.Sequence = j.sequence
	j.mu.Unlock()
	if err := j.commit(write{requestsBucket, sequenceKey(request.Sequence), value}, flag(operation.Head().LoadBalancerID)); err != nil {
		j.Remove(request.Sequence) // in case only the fsync failed
		return messages.Request{}, err
	}
	return request, nil
}

// Remove forgets a request, soon.
func (j *Journal) Remove(sequence uint64) {
	j.enqueue(write{requestsBucket, sequenceKey(sequence), nil})
}

// Flag notes that a load balancer must be compared with Octavia if the daemon dies.
func (j *Journal) Flag(loadBalancerID string) error { return j.commit(flag(loadBalancerID)) }

// Unflag takes that back, soon.
func (j *Journal) Unflag(loadBalancerID string) {
	j.enqueue(write{flagsBucket, []byte(loadBalancerID), nil})
}

func flag(loadBalancerID string) write { return write{flagsBucket, []byte(loadBalancerID), []byte{1}} }

func sequenceKey(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }

func (j *Journal) commit(writes ...write) error {
	b := j.enqueue(writes...)
	if b == nil {
		return errClosed
	}
	j.hurry()
	<-b.committed
	return b.err
}

func (j *Journal) enqueue(writes ...write) *batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil
	}
	if j.batch == nil {
		j.batch = &batch{committed: make(chan struct{})}
		j.lazy.Reset(lazyDelay)
	}
	j.batch.writes = append(j.batch.writes, writes...)
	return j.batch
}

func (j *Journal) hurry() {
	select {
	case j.urgent <- struct{}{}:
	default:
	}
}

func (j *Journal) commitAll() {
	defer close(j.done)
	var owed []write // removals that a failed transaction took with it
	var pruned time.Time
	for closed := false; !closed; {
		<-j.urgent
		j.mu.Lock()
		b := j.batch
		j.batch, closed = nil, j.closed
		j.mu.Unlock()
		if b == nil {
			continue
		}
		if time.Since(pruned) > pruneEvery {
			owed, pruned = append(owed, j.expireGenerations()...), time.Now()
		}
		writes := append(owed, b.writes...) //nolint:gocritic // owed is replaced below
		owed = nil
		if j.store(b, writes) != nil {
			owed = slices.DeleteFunc(writes, func(w write) bool { return w.value != nil || slices.Equal(w.bucket, flagsBucket) })
		}
	}
}

func (j *Journal) store(b *batch, writes []write) error {
	defer close(b.committed)
	err := j.db.Update(func(tx *bbolt.Tx) (err error) {
		for _, w := range writes {
			if bucket := tx.Bucket(w.bucket); w.value == nil {
				err = bucket.Delete(w.key)
			} else if !bytes.Equal(bucket.Get(w.key), w.value) { // a flag is often there, and Put would rewrite its page
				err = bucket.Put(w.key, w.value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		b.err = fmt.Errorf("cannot write the journal %s: %w", j.db.Path(), err)
	}
	return b.err
}

// Close writes what is outstanding, and releases the directory.
func (j *Journal) Close() error {
	j.storeGenerations()
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.hurry()
	<-j.done
	return errors.Join(j.db.Close(), j.unlock())
}
