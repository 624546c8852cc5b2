package journal

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"maps"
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

var seed = maphash.MakeSeed()

// digest stands for a load balancer's id in memory, where deleted ones are remembered too. Among a
// million of them, a lookup errs once in 10^13.
func digest(loadBalancerID string) uint64 { return maphash.String(seed, loadBalancerID) }

func readGenerations(db *bbolt.DB) map[uint64]int64 {
	generations := map[uint64]int64{}
	_ = db.View(func(tx *bbolt.Tx) error { // it fails only once the journal is closed
		return tx.Bucket(generationsBucket).ForEach(func(key, value []byte) error {
			generations[digest(string(key))] = decodeGeneration(value)
			return nil
		})
	})
	return generations
}

// Remember notes, soon, the generation at which this daemon has left a load balancer, negated if it
// has deleted it. Rows that are later found at a lower one have come from a backup.
func (j *Journal) Remember(loadBalancerID string, generation int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.unstored == nil {
		j.unstored = map[string]int64{}
		time.AfterFunc(rememberDelay, j.storeGenerations)
	}
	j.unstored[loadBalancerID], j.generations[digest(loadBalancerID)] = generation, generation
}

func (j *Journal) storeGenerations() {
	j.mu.Lock()
	due := j.unstored
	j.unstored = nil
	j.mu.Unlock()
	var writes []write
	for id, generation := range due {
		writes = append(writes, write{generationsBucket, []byte(id), binary.BigEndian.AppendUint64(nil, uint64(generation))})
	}
	if len(writes) > 0 {
		j.enqueue(writes...)
	}
}

// Generation returns what Remember noted, or zero. It never waits for the file.
func (j *Journal) Generation(loadBalancerID string) int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.generations[digest(loadBalancerID)]
}

func decodeGeneration(value []byte) int64 {
	if len(value) != 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(value))
}

// expired takes a generation for what it is: a time in Unix milliseconds.
func expired(generation int64) bool {
	return time.Since(time.UnixMilli(max(generation, -generation))) > generationLifetime
}

// expireGenerations forgets the old ones, and returns their removals from the file.
func (j *Journal) expireGenerations() (removals []write) {
	j.mu.Lock()
	maps.DeleteFunc(j.generations, func(_ uint64, generation int64) bool { return expired(generation) })
	j.mu.Unlock()
	_ = j.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(generationsBucket).ForEach(func(key, value []byte) error {
			if expired(decodeGeneration(value)) {
				removals = append(removals, write{generationsBucket, bytes.Clone(key), nil})
			}
			return nil
		})
	})
	return removals
}
