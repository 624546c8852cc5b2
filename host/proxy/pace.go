package proxy

import "time"

const (
	// minSurveyTimeout lets a survey end before the next step begins another.
	minSurveyTimeout = 800 * time.Millisecond
	maxSurveyTimeout = 16 * time.Second
)

// pace is how long the slowest recent answer of a gateway or a peer took. A fixed timeout would either
// take a slow host's for dead, or be late in noticing a dead one where the hosts are fast.
type pace time.Duration

// after takes in an answer, or zero for none. Each one makes the earlier ones count a little less.
func (p pace) after(took time.Duration) pace { return max(pace(took), p-p/20) }

func (p pace) timeout() time.Duration {
	return min(max(3*time.Duration(p), minSurveyTimeout), maxSurveyTimeout)
}
