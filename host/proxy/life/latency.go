package life

import "time"

const (
	// minProbeTimeout lets a round of probes end before the next is due.
	minProbeTimeout = 800 * time.Millisecond
	maxProbeTimeout = 16 * time.Second
)

// latency is how long the slowest recent answer of a gateway or a peer took. A fixed timeout would either
// take a slow host's for dead, or be late in noticing a dead one where the hosts are fast.
type latency time.Duration

// after takes in an answer, or zero for none. Each one makes the earlier ones count a little less.
func (l latency) after(took time.Duration) latency { return max(latency(took), l-l/20) }

func (l latency) timeout() time.Duration {
	return min(max(3*time.Duration(l), minProbeTimeout), maxProbeTimeout)
}
