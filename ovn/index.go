package ovn

import (
	"hash/maphash"
	"slices"
	"unique"

	"github.com/google/uuid"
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

// sparseIndex is an index in which most keys have one value, which then needs no slice.
type sparseIndex[V comparable] struct {
	single  map[digest]V
	several index[digest, V]
}

func newSparseIndex[V comparable]() sparseIndex[V] {
	return sparseIndex[V]{map[digest]V{}, index[digest, V]{}}
}

func (x sparseIndex[V]) get(key digest) []V {
	if value, ok := x.single[key]; ok {
		return []V{value}
	}
	return x.several[key]
}

func (x sparseIndex[V]) add(key digest, value V) {
	if first, ok := x.single[key]; ok {
		delete(x.single, key)
		x.several[key] = []V{first, value}
	} else if len(x.several[key]) > 0 {
		x.several.add(key, value)
	} else {
		x.single[key] = value
	}
}

func (x sparseIndex[V]) remove(key digest, value V) {
	if only, ok := x.single[key]; ok && only == value {
		delete(x.single, key)
	} else {
		x.several.remove(key, value)
	}
}

// digest stands for a larger key in the biggest indexes, which halves them and spares the
// garbage collector their pointers. Among a million keys, a lookup errs once in 10^13.
type digest uint64

var seed = maphash.MakeSeed()

func digestOf[K comparable](key K) digest { return digest(maphash.Comparable(seed, key)) }

// entry returns the row with that uuid, adding an empty one if need be.
func entry[K comparable, R any](table map[K]*R, uuid K) *R {
	row := table[uuid]
	if row == nil {
		row = new(R)
		table[uuid] = row
	}
	return row
}

// rowID is a uuid in binary, for the tables that have a row for every port.
type rowID [16]byte

func rowIDOf(text string) rowID {
	id, _ := uuid.Parse(text) // The server's are well-formed.
	return rowID(id)
}

func (id rowID) uuid() string { return uuid.UUID(id).String() }

// intern lets the many rows that repeat a text share one copy.
func intern(text string) string { return unique.Make(text).Value() }
