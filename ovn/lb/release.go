package lb

import (
	"slices"

	"ovnlb/messages"
)

// Locked lists what Octavia keeps pending for a request, as far as this intent shows.
func Locked(intent Intent, r messages.Request) []messages.Object {
	locked := append(r.Subjects(), messages.Object{Kind: messages.KindLoadBalancer, ID: r.LoadBalancerID})
	if r.PoolID == "" {
		return locked
	}
	locked = append(locked, messages.Object{Kind: messages.KindPool, ID: r.PoolID})
	for _, listener := range intent.Listeners {
		if listener.PoolID == r.PoolID || listener.ID == r.ListenerID {
			locked = append(locked, messages.Object{Kind: messages.KindListener, ID: listener.ID})
		}
	}
	return locked
}

// Removed lists what a request deletes, children included: Octavia frees the quota only of
// objects that it is told about.
func Removed(before Intent, r messages.Request) []messages.Object {
	pool := before.Pool(r.PoolID)
	switch {
	case r.Verb == messages.ReplaceMembers && pool != nil:
		kept := setOf(r.Subjects())
		return slices.DeleteFunc(pool.Objects(), func(o messages.Object) bool { return o.Kind != messages.KindMember || kept[o] })
	case r.Is(messages.Delete, messages.KindLoadBalancer):
		return append(before.Objects(), r.Subjects()...)
	case r.Is(messages.Delete, messages.KindPool) && pool != nil:
		return append(pool.Objects(), r.Subjects()...)
	case r.Verb == messages.Delete:
		return r.Subjects()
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

// Failure is the outcome of a request that cannot succeed: its subjects fail, and every parent
// is released.
func Failure(intent Intent, r messages.Request) Outcome {
	outcome, subjects := Outcome{}, r.Subjects()
	if r.Verb == messages.Delete {
		subjects, r.LoadBalancer, r.Pool = []messages.Object{r.Target}, nil, nil // children were not locked
	}
	outcome.Mark(messages.Active, Locked(intent, r)...)
	outcome.Mark(messages.Failed, subjects...)
	return outcome
}

// NeedsBarrier reports whether a status that beat Octavia's commit could do harm without an error.
// In an update, Octavia marks a pool, member or monitor pending only after the driver has returned,
// and skips the write to a listener that still looks ACTIVE. In a deletion, Octavia 19 has not locked
// the listener's row, no release locks the children's, and each frees the quota before it waits for
// a lock. In any other request, the status's first record waits for a row lock or is refused.
func NeedsBarrier(r messages.Request) bool {
	return r.Verb == messages.ReplaceMembers || r.Verb == messages.Delete ||
		r.Verb == messages.Update && r.Target.Kind != messages.KindLoadBalancer
}
