// Package sets does arithmetic on sets of names and of addresses.
package sets

import (
	"slices"
)

// Sorted returns the distinct items in order.
func Sorted(items []string) []string {
	items = slices.Clone(items)
	slices.Sort(items)
	return slices.Compact(items)
}

// Without returns the items that are not among the others.
func Without[T comparable](items, others []T) (rest []T) {
	for _, item := range items {
		if !slices.Contains(others, item) {
			rest = append(rest, item)
		}
	}
	return rest
}

func SetOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
