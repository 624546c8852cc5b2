package stored

import (
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
)

// VerdictOf returns the verdict that the rows hold. A reason counts only beside the status ERROR,
// because ovn-octavia-provider changes statuses without knowing of reasons.
func (s Stored) VerdictOf(memberID string) health.Verdict {
	switch {
	case s.Health[memberID] != messages.Down:
		return health.Verdict{}
	case s.reasons[memberID] != "":
		return health.Verdict{Down: true, Reason: s.reasons[memberID]}
	}
	return health.Verdict{Down: true, Reason: health.ReasonProbeFailed}
}

// formatPairs writes ID=WORD, between commas.
func formatPairs[Word ~string](words map[string]Word) string {
	if len(words) == 0 {
		return ""
	}
	var pairs []string
	for _, id := range slices.Sorted(maps.Keys(words)) {
		pairs = append(pairs, id+"="+string(words[id]))
	}
	return strings.Join(pairs, ",")
}

func (d *decoder) readReasons(text string) {
	for _, pair := range SplitList(text) {
		if d.reasons == nil {
			d.reasons = map[string]health.Reason{}
		}
		id, why, _ := strings.Cut(pair, "=")
		d.reasons[id] = health.Reason(why)
		if own := messages.Operating(why); isOwnStatus(own) && d.Health[id] == messages.NoMonitor {
			d.Health[id] = own
		}
	}
}

func isOwnStatus(status messages.Operating) bool {
	return status == health.Unproven || status == health.Unchecked
}

// withoutOwnStatuses stores them as NO_MONITOR with a reason, because ovn-octavia-provider passes on what it finds.
func withoutOwnStatuses(c Contents) Contents {
	copied := false
	for id, status := range c.Health {
		if !isOwnStatus(status) {
			continue
		}
		if !copied {
			reasons := map[string]health.Reason{}
			maps.Copy(reasons, c.Reasons)
			c.Health, c.Reasons, copied = maps.Clone(c.Health), reasons, true
		}
		c.Health[id], c.Reasons[id] = messages.NoMonitor, health.Reason(status)
	}
	return c
}
