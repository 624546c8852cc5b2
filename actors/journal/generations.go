package journal

import (
	"bytes"
	"encoding/binary"
	"time"

	"go.etcd.io/bbolt"
)

// Generations are kept for this long, which bounds the age of a backup whose restoring they reveal.
const (
	generationLifetime = 30 * 24 * time.Hour
	pruneEvery         = 24 * time.Hour
)

// Remember notes, soon, the generation at which this daemon has left a load balancer. Rows that
// are later found at a lower one have come from a backup.
func (j *Journal) Remember(loadBalancerID string, generation int64) {
	j.enqueue(write{generationsBucket, []byte(loadBalancerID), binary.BigEndian.AppendUint64(nil, uint64(generation))})
}

// Generation returns what Remember noted, or zero. It reads from memory, and waits for no write.
func (j *Journal) Generation(loadBalancerID string) (generation int64) {
	_ = j.db.View(func(tx *bbolt.Tx) error { // it fails only once the journal is closed
		generation = decodeGeneration(tx.Bucket(generationsBucket).Get([]byte(loadBalancerID)))
		return nil
	})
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
			if time.Since(time.UnixMilli(decodeGeneration(value))) > generationLifetime {
				removals = append(removals, write{generationsBucket, bytes.Clone(key), nil})
			}
			return nil
		})
	})
	return removals
}
