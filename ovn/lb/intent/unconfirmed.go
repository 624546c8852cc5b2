package intent

import (
	"maps"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Unconfirmed has, by object id, what requests have done that Octavia may yet have rolled back. Nothing else
// is undone unasked, so a loss in Octavia's database takes away nothing that has served.
type Unconfirmed map[string]Doubt

// Doubt is what a request did to an object.
type Doubt string

const (
	Added   Doubt = "added"
	Changed Doubt = "changed"
)

// With adds what an operation does to an intent.
func (u Unconfirmed) With(before Intent, operation messages.Operation) Unconfirmed {
	more := Unconfirmed{}
	maps.Copy(more, u)
	if operation.Head().Is(messages.Create, messages.KindLoadBalancer) { // Its children come and go with it.
		more[before.ID] = Added
		return more
	}
	subjects := operation.Subjects()
	added := sets.SetOf(subjects)
	for object := range before.All {
		delete(added, object)
	}
	for _, object := range subjects {
		if added[object] {
			more[object.ID] = Added
		} else if more[object.ID] == "" {
			more[object.ID] = Changed
		}
	}
	return more
}
