package intent

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Locked lists what Octavia keeps pending for an operation, as far as this intent shows.
func Locked(intent Intent, operation messages.Operation) []messages.Object {
	h := operation.Head()
	locked := append(operation.Subjects(), messages.Object{Kind: messages.KindLoadBalancer, ID: h.LoadBalancerID})
	if h.PoolID == "" {
		return append(locked, parentsOf(operation)...)
	}
	locked = append(locked, messages.Object{Kind: messages.KindPool, ID: h.PoolID})
	onPool, _ := operation.(messages.PoolOperation)
	for _, listener := range intent.Listeners {
		if listener.Uses(h.PoolID) || listener.ID == onPool.ListenerID {
			locked = append(locked, messages.Object{Kind: messages.KindListener, ID: listener.ID})
		}
	}
	return locked
}

// Removed lists what an operation deletes, children included: Octavia frees the quota only of
// objects that it is told about.
func Removed(before Intent, operation messages.Operation) []messages.Object {
	h := operation.Head()
	pool := before.Pool(h.PoolID)
	switch {
	case h.Verb == messages.ReplaceMembers && pool != nil:
		kept := sets.SetOf(operation.Subjects())
		return slices.DeleteFunc(pool.Objects(), func(o messages.Object) bool { return o.Kind != messages.KindMember || kept[o] })
	case h.Verb == messages.Delete: // The target comes first in both lists.
		return slices.Concat(operation.Subjects(), before.Family(h.Target)[1:])
	}
	return nil
}

// Outcome collects the provisioning statuses that a piece of work owes Octavia. It outlasts an
// attempt, because rows that were already written no longer show what was removed from them.
type Outcome map[messages.Object]messages.Provisioning

// Mark records a status. ACTIVE never replaces DELETED.
func (o Outcome) Mark(status messages.Provisioning, objects ...messages.Object) {
	for _, object := range objects {
		if status != messages.Active || o[object] != messages.Deleted {
			o[object] = status
		}
	}
}

// Report pairs the outcome with operating statuses, and adds the objects whose status changed.
func (o Outcome) Report(tree messages.Tree, changed []messages.Object) messages.Statuses {
	report := make(messages.Statuses, len(o)+len(changed))
	for _, object := range changed {
		if operating, exists := tree[object]; exists {
			report[object] = messages.Status{Operating: operating}
		}
	}
	for object, provisioning := range o {
		status := messages.Status{Provisioning: provisioning, Operating: tree[object]}
		switch provisioning {
		case messages.Deleted:
			status.Operating = messages.Offline
		case messages.Failed:
			status.Operating = messages.Down
		}
		report[object] = status
	}
	return report
}

// Refresh gives a report the operating statuses of a newer tree, and drops the objects that have gone.
func Refresh(report messages.Statuses, tree messages.Tree) messages.Statuses {
	outcome, changed := Outcome{}, make([]messages.Object, 0, len(report))
	for object, status := range report {
		if status.Provisioning == "" {
			changed = append(changed, object)
		} else {
			outcome[object] = status.Provisioning
		}
	}
	return outcome.Report(tree, changed)
}

// Failure is the outcome of a request that cannot succeed: its subjects fail, and every parent
// is released.
func Failure(intent Intent, operation messages.Operation) Outcome {
	outcome, subjects := Outcome{}, operation.Subjects()
	outcome.Mark(messages.Active, Locked(intent, operation)...)
	if h := operation.Head(); h.Verb == messages.Delete {
		for _, child := range subjects { // Octavia has not locked them
			delete(outcome, child)
		}
		subjects = h.Subjects()
	}
	if operation.Head().Verb == messages.ReplaceMembers {
		// The old members go on serving. Left pending, they would be deleted with nothing in their place.
		outcome.Mark(messages.Active, Removed(intent, operation)...)
	}
	outcome.Mark(messages.Failed, subjects...)
	return outcome
}
