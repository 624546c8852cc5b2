package intent

import (
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Recover returns the intent that Octavia's database holds, and the outcome that releases
// whatever is pending there. Failed objects stay out of OVN unless they are in it, or retry is set.
func Recover(stored Intent, octavia messages.LoadBalancer, statuses messages.Statuses, retry bool) (Intent, Outcome) {
	outcome := Outcome{}
	for object, status := range statuses {
		switch provisioning := status.Provisioning; {
		case provisioning == messages.PendingDelete:
			outcome.Mark(messages.Deleted, object)
			outcome.Mark(messages.Deleted, octavia.Family(object)...)
			if object.Kind == messages.KindLoadBalancer { // The copy may be only what the rows still have.
				outcome.Mark(messages.Deleted, slices.Collect(maps.Keys(statuses))...)
			}
		case provisioning.Pending() || provisioning == messages.Failed && retry:
			outcome.Mark(messages.Active, object)
		}
	}
	known := sets.SetOf(stored.Objects())
	return Merge(stored, octavia, func(object messages.Object) bool {
		// Without one of its rules, a policy would match more than its user meant.
		kept := retry || known[object] || object.Kind == messages.KindRule
		return outcome[object] != messages.Deleted && (kept || statuses[object].Provisioning != messages.Failed)
	}), outcome
}

// depths says how far below the load balancer each kind of object lies.
var depths = map[messages.Kind]int{
	messages.KindListener: 1, messages.KindPool: 2, messages.KindPolicy: 2,
	messages.KindMember: 3, messages.KindMonitor: 3, messages.KindRule: 3,
}

// Abandon is the outcome of a recovery that cannot succeed. What was being created or deleted
// fails, or else the lowest objects being updated do; their parents are released.
func Abandon(statuses messages.Statuses) Outcome {
	rank := func(object messages.Object) int {
		if statuses[object].Provisioning != messages.PendingUpdate {
			return len(depths)
		}
		return depths[object.Kind]
	}
	pending, highest := slices.Collect(maps.Keys(Pending(statuses))), 0
	for _, object := range pending {
		highest = max(highest, rank(object))
	}
	outcome := Outcome{}
	for _, object := range pending {
		outcome[object] = messages.Active
		if rank(object) == highest {
			outcome[object] = messages.Failed
		}
	}
	return outcome
}

// Pending returns the objects that Octavia is waiting for.
func Pending(statuses messages.Statuses) map[messages.Object]messages.Provisioning {
	pending := map[messages.Object]messages.Provisioning{}
	for object, status := range statuses {
		if status.Provisioning.Pending() {
			pending[object] = status.Provisioning
		}
	}
	return pending
}

// Stale lists the working objects whose operating status Octavia has wrong.
func Stale(statuses messages.Statuses, tree messages.Tree) (objects []messages.Object) {
	for object, operating := range tree {
		if status := statuses[object]; status.Provisioning == messages.Active && status.Operating != operating {
			objects = append(objects, object)
		}
	}
	return objects
}

// LeftPending returns the statuses that Octavia holds while a request is unanswered.
func LeftPending(intent Intent, operation messages.Operation) map[messages.Object]messages.Provisioning {
	pending := map[messages.Object]messages.Provisioning{}
	for _, object := range Locked(intent, operation) {
		pending[object] = messages.PendingUpdate
	}
	if operation.Head().Verb == messages.Create {
		for _, object := range operation.Subjects() {
			pending[object] = messages.PendingCreate
		}
	}
	for _, object := range Removed(intent, operation) {
		pending[object] = messages.PendingDelete
	}
	return pending
}

// MatchOf compares a request with what is pending in Octavia, whose copy is given.
func MatchOf(operation messages.Operation, octavia messages.LoadBalancer, pending map[messages.Object]messages.Provisioning) messages.Match {
	r, expected := operation.Head(), LeftPending(Intent{LoadBalancer: octavia}, operation)
	if own := pending[r.Target]; own == expected[r.Target] && (own == messages.PendingCreate || own == messages.PendingDelete) {
		return messages.ExactMatch // whatever else is pending: an object is created and deleted only once
	}
	for object, status := range pending {
		// A batch does not say which of its members are new.
		inBatch := r.Verb == messages.ReplaceMembers && object.Kind == messages.KindMember && expected[object] != ""
		// A deleted pool no longer shows which listeners it locked.
		orphaned := r.Is(messages.Delete, messages.KindPool) && object.Kind == messages.KindListener && status == messages.PendingUpdate
		if expected[object] != status && !inBatch && !orphaned {
			return messages.NoMatch
		}
	}
	if pending[r.Target] != "" {
		return messages.ExactMatch
	}
	return messages.LikelyMatch
}

// LowestOf returns the objects that are furthest from the load balancer. The others are only their parents.
func LowestOf(objects []messages.Object) []messages.Object {
	deepest := 0
	for _, object := range objects {
		deepest = max(deepest, depths[object.Kind])
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o messages.Object) bool { return depths[o.Kind] < deepest })
}
