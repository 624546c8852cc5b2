package stored

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
)

// Adopt completes rows that are not Stamped with Octavia's copy, ahead of a request. The copy
// does not show which objects have failed, so those that foreign rows lack are left to Recover.
func Adopt(stored Stored, octavia messages.LoadBalancer, h messages.Header) intent.Intent {
	whole := stored.Origin != Foreign || stored.Problem != nil || intent.MissingTarget(stored.Intent, h)
	known := sets.SetOf(stored.Intent.Objects())
	stored.Intent.LearnProvider(h.Provider)
	return intent.Merge(stored.Intent, octavia, func(object messages.Object) bool {
		// Old checks do not always tell which pool they are for.
		return whole || known[object] || object.Kind == messages.KindMonitor && stored.Checked[object.ID]
	})
}
