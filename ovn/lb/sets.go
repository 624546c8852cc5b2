package lb

import (
	"slices"

	"ovnlb/messages"
)

// sorted returns the distinct items in order.
func sorted(items []string) []string {
	items = slices.Clone(items)
	slices.Sort(items)
	return slices.Compact(items)
}

// without returns the items that are not among the others.
func without(items, others []string) (rest []string) {
	for _, item := range items {
		if !slices.Contains(others, item) {
			rest = append(rest, item)
		}
	}
	return rest
}

func setOf(objects []messages.Object) map[messages.Object]bool {
	set := make(map[messages.Object]bool, len(objects))
	for _, object := range objects {
		set[object] = true
	}
	return set
}
