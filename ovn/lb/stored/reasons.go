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

// formatReasons is the value of ovnlb:down.
func formatReasons(reasons map[string]health.Reason) string {
	if len(reasons) == 0 {
		return ""
	}
	var pairs []string
	for _, id := range slices.Sorted(maps.Keys(reasons)) {
		pairs = append(pairs, id+"="+string(reasons[id]))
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
	}
}
