package reporter

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/messages"
)

// These count the policies and rules in one message. The first is small, because with 1,000 policies
// Octavia needs seconds for each record.
const firstPartSize, largestPartSize = 4, 32

// cut divides statuses into the next message, which holds at most size policies and rules, and the rest.
//
// Other objects cost Octavia little, so they all go in one message. Their provisioning statuses wait for
// those of the policies and rules, since the load balancer's lets the next operation begin. They do not
// wait for policies and rules that have only an operating status.
func cut(statuses messages.Statuses, listeners []messages.Listener, size int) (part, rest messages.Statuses) {
	queue := inSendingOrder(statuses, listeners)
	pending := slices.DeleteFunc(slices.Clone(queue), func(o messages.Object) bool { return statuses[o].Provisioning == "" })
	if len(pending) > 0 {
		queue = pending
	}
	part, rest = messages.Statuses{}, maps.Clone(statuses)
	move := func(object messages.Object) {
		part[object] = statuses[object]
		delete(rest, object)
	}
	for _, object := range queue[:min(size, len(queue))] {
		move(object)
	}
	for object, status := range statuses {
		switch {
		case object.IsL7():
		case status.Provisioning == "" || len(pending) <= size:
			move(object)
		case object.Kind == messages.KindLoadBalancer && status.Operating != "":
			// This renews the load balancer's updated_at, by which other daemons see that it is not abandoned.
			part[object] = messages.Status{Operating: status.Operating}
		}
	}
	return part, rest
}

// inSendingOrder lists the policies and rules among the statuses, with each policy just after its rules.
// A comparison can then tell from the policies alone how far an interrupted report has got.
func inSendingOrder(statuses messages.Statuses, listeners []messages.Listener) []messages.Object {
	place := map[messages.Object]int{}
	for _, listener := range listeners {
		for _, policy := range listener.Policies {
			for _, object := range slices.Backward(slices.Collect(policy.All)) {
				place[object] = len(place) + 1
			}
		}
	}
	objects := slices.DeleteFunc(slices.Collect(maps.Keys(statuses)), func(o messages.Object) bool { return !o.IsL7() })
	// Deleted objects have no place in the rows. Their rules go first too, because Octavia would delete
	// them along with their policy, and not free their quota.
	depth := map[messages.Kind]int{messages.KindPolicy: 1, messages.KindRule: 2}
	slices.SortFunc(objects, func(a, b messages.Object) int {
		return cmp.Or(cmp.Compare(place[a], place[b]), cmp.Compare(depth[b.Kind], depth[a.Kind]), cmp.Compare(a.ID, b.ID))
	})
	return objects
}
