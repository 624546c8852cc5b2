package stored

import (
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// keyForbidden lists the ids of a row's forbidden objects, so that every daemon leaves out the same ones.
const keyForbidden = "ovnlb:forbidden"

func formatForbidden(intent intent.Intent, listeners []messages.Listener, pools []messages.Pool) string {
	if len(intent.Forbidden) == 0 {
		return ""
	}
	own := map[string]bool{}
	for object := range (messages.LoadBalancer{ID: intent.ID, Listeners: listeners, Pools: pools}).All {
		if intent.Forbidden[object.ID] {
			own[object.ID] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(own)), ",")
}

func (d *decoder) readForbidden(text string) {
	for _, id := range SplitList(text) {
		if d.Intent.Forbidden == nil {
			d.Intent.Forbidden = map[string]bool{}
		}
		d.Intent.Forbidden[id] = true
	}
}
