package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"go.etcd.io/bbolt"
)

// Generations are kept for this long, which bounds the age of a backup whose restoring they reveal.
const (
	generationLifetime = 30 * 24 * time.Hour
	pruneEvery         = 24 * time.Hour
)

// rememberDelay is how long generations wait in memory, so that a burst of requests writes each once.
const rememberDelay = time.Second

// Remember notes, soon, the generation at which this daemon has left a load balancer, negated if it
// has deleted it. Rows that are later found at a lower one have come from a backup.
func (j *Journal) Remember(loadBalancerID string, generation int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.generations == nil {
		j.generations = map[string]int64{}
		time.AfterFunc(rememberDelay, j.storeGenerations)
	}
	j.generations[loadBalancerID] = generation
}

func (j *Journal) storeGenerations() {
	j.mu.Lock()
	due := j.generations
	j.generations, j.storing = nil, due
	j.mu.Unlock()
	var writes []write
	for id, generation := range due {
		writes = append(writes, write{generationsBucket, []byte(id), binary.BigEndian.AppendUint64(nil, uint64(generation))})
	}
	if len(writes) > 0 {
		j.enqueue(writes...)
	}
}

// Generation returns what Remember noted, or zero. It reads from memory, and waits for no write.
func (j *Journal) Generation(loadBalancerID string) int64 {
	j.mu.Lock()
	generation := cmp.Or(j.generations[loadBalancerID], j.storing[loadBalancerID])
	j.mu.Unlock()
	if generation == 0 {
		_ = j.db.View(func(tx *bbolt.Tx) error { // it fails only once the journal is closed
			generation = decodeGeneration(tx.Bucket(generationsBucket).Get([]byte(loadBalancerID)))
			return nil
		})
	}
	return generation
}

func decodeGeneration(value []byte) int64 {
	if len(value) != 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(value))
}

// expiredGenerations returns their removals. A generation is a time in Unix milliseconds.
func (j *Journal) expiredGenerations() (removals []write) {
	_ = j.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(generationsBucket).ForEach(func(key, value []byte) error {
			if g := decodeGeneration(value); time.Since(time.UnixMilli(max(g, -g))) > generationLifetime {
				removals = append(removals, write{generationsBucket, bytes.Clone(key), nil})
			}
			return nil
		})
	})
	return removals
}
