package chaos

import (
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"
)

// dice is one seeded stream of choices. Each source of requests or faults has its own, so a seed
// fixes what each of them does, though not how they interleave.
type dice struct{ *rand.Rand }

func newDice(seed uint64, owner string) dice {
	stream := fnv.New64()
	stream.Write([]byte(owner))
	return dice{rand.New(&lockedSource{source: rand.NewPCG(seed, stream.Sum64())})}
}

type lockedSource struct {
	mu     sync.Mutex
	source rand.Source
}

func (s *lockedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}

func (d dice) percent(chance float64) bool { return 100*d.Float64() < chance }

func (d dice) upTo(longest time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(longest)))
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }
