package ovn

import (
	"slices"
	"unique"
)

// index maps a key to a few values. Slices cost far less memory than sets.
type index[K, V comparable] map[K][]V

func (x index[K, V]) add(key K, value V) { x[key] = append(x[key], value) }

func (x index[K, V]) remove(key K, value V) (found bool) {
	values := x[key]
	i := slices.Index(values, value)
	switch {
	case i < 0:
	case len(values) == 1:
		delete(x, key)
	default:
		x[key] = slices.Delete(values, i, i+1)
	}
	return i >= 0
}

// toggle applies one element of a set's difference.
func (x index[K, V]) toggle(key K, value V) {
	if !x.remove(key, value) {
		x.add(key, value)
	}
}

// entry returns the row with that uuid, adding an empty one if need be.
func entry[R any](table map[string]*R, uuid string) *R {
	row := table[uuid]
	if row == nil {
		row = new(R)
		table[uuid] = row
	}
	return row
}

// intern lets the many rows that repeat a text share one copy.
func intern(text string) string { return unique.Make(text).Value() }
