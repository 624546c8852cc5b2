package lb

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/messages"
)

// Apply returns the intent after a request, other than the deletion of the load balancer.
// A request under a pool that the intent lacks changes nothing: see MissingObject.
func Apply(intent Intent, r messages.Request) Intent {
	intent.Listeners, intent.Pools = slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	if r.Verb == messages.Update {
		intent.update(r)
		return intent
	}
	switch r.Target.Kind {
	case messages.KindLoadBalancer:
		return merge(intent, *r.LoadBalancer, func(messages.Object) bool { return true })
	case messages.KindListener:
		intent.applyListener(r)
	case messages.KindPool:
		intent.applyPool(r)
	case messages.KindMember:
		if pool := intent.Pool(r.PoolID); pool != nil && r.Verb == messages.Delete {
			pool.Members = slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return m.ID == r.Target.ID })
		} else if pool != nil {
			pool.Members = upsertMembers(pool.Members, r.Members, true)
		}
	case messages.KindMonitor:
		if pool := intent.Pool(r.PoolID); pool != nil && r.Verb != messages.Delete {
			pool.Monitor = r.Monitor
		} else if pool != nil && pool.Monitor != nil && pool.Monitor.ID == r.Target.ID {
			pool.Monitor = nil
		}
	}
	intent.defaultSubnets()
	return intent
}

// MissingObject reports whether a request needs a parent, or an object to update, that the intent does not hold.
func MissingObject(intent Intent, r messages.Request) bool {
	if r.Verb == messages.Update && !intent.Has(r.Target) {
		return true
	}
	underPool := r.Verb == messages.ReplaceMembers || r.Target.Kind == messages.KindMember || r.Target.Kind == messages.KindMonitor
	return len(intent.VIPs) == 0 && !r.Is(messages.Create, messages.KindLoadBalancer) || underPool && intent.Pool(r.PoolID) == nil
}

func (intent *Intent) applyListener(r messages.Request) {
	intent.Listeners = slices.DeleteFunc(intent.Listeners, func(old messages.Listener) bool {
		// Ports are unique in Octavia, so another listener on this one was rolled back.
		return old.ID == r.Target.ID ||
			r.Verb != messages.Delete && old.Protocol == r.Listener.Protocol && old.Port == r.Listener.Port
	})
	if r.Verb != messages.Delete {
		intent.Listeners = append(intent.Listeners, *r.Listener)
	}
}

func (intent *Intent) applyPool(r messages.Request) {
	switch pool := intent.Pool(r.PoolID); {
	case r.Verb == messages.Delete:
		intent.Pools = slices.DeleteFunc(intent.Pools, func(p messages.Pool) bool { return p.ID == r.PoolID })
	case r.Verb == messages.ReplaceMembers:
		if pool != nil {
			pool.Members = upsertMembers(pool.Members, r.Members, false)
		}
	case pool == nil:
		intent.Pools = append(intent.Pools, *r.Pool)
	default:
		// The request's children may be ones that failed, so the stored ones stay.
		members, monitor := pool.Members, pool.Monitor
		*pool = *r.Pool
		pool.Members, pool.Monitor = members, monitor
	}
	for i, listener := range intent.Listeners {
		if r.Verb == messages.Create && listener.ID == r.ListenerID {
			intent.Listeners[i].PoolID = r.PoolID
		} else if r.Verb == messages.Delete && listener.PoolID == r.PoolID {
			intent.Listeners[i].PoolID = ""
		}
	}
}

// upsertMembers keeps the stored order and puts new members last: OVN picks a backend by its
// position, so reordering would move clients.
func upsertMembers(stored, given []messages.Member, keepOthers bool) []messages.Member {
	fresh := make(map[string]messages.Member, len(given))
	for _, member := range given {
		fresh[member.ID] = member
	}
	members := make([]messages.Member, 0, len(stored)+len(given))
	for _, old := range stored {
		if member, ok := fresh[old.ID]; ok {
			member.SubnetID = cmp.Or(member.SubnetID, old.SubnetID) // a batch may leave it out
			members = append(members, member)
			delete(fresh, old.ID)
		} else if keepOthers {
			members = append(members, old)
		}
	}
	for _, member := range given {
		if _, ok := fresh[member.ID]; ok {
			members = append(members, member)
			delete(fresh, member.ID)
		}
	}
	return members
}

// defaultSubnets gives the main VIP's subnet to members that have none.
func (intent *Intent) defaultSubnets() {
	for i, pool := range intent.Pools {
		if len(intent.VIPs) == 0 || !slices.ContainsFunc(pool.Members, func(m messages.Member) bool { return m.SubnetID == "" }) {
			continue
		}
		members := slices.Clone(pool.Members)
		for j := range members {
			members[j].SubnetID = cmp.Or(members[j].SubnetID, intent.VIPs[0].SubnetID)
		}
		intent.Pools[i].Members = members
	}
}

// merge replaces the intent's objects by those of Octavia's copy that are admitted.
func merge(intent Intent, octavia messages.LoadBalancer, admit func(messages.Object) bool) Intent {
	stored := intent.LoadBalancer
	intent.LoadBalancer = octavia
	intent.VIPs, intent.Listeners, intent.Pools = slices.Clone(octavia.VIPs), nil, nil
	for i, vip := range intent.VIPs {
		for _, old := range stored.VIPs {
			if old.Address == vip.Address {
				intent.VIPs[i].PortID = cmp.Or(vip.PortID, old.PortID)
			}
		}
	}
	for _, pool := range octavia.Pools {
		if !admit(messages.Object{Kind: messages.KindPool, ID: pool.ID}) {
			continue
		}
		if pool.Monitor != nil && !admit(messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID}) {
			pool.Monitor = nil
		}
		pool.Members = slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool {
			return !admit(messages.Object{Kind: messages.KindMember, ID: m.ID})
		})
		intent.Pools = append(intent.Pools, pool)
	}
	intent.defaultSubnets() // before the stored subnets are seen: old rows have a network id there
	for i, pool := range intent.Pools {
		if old := stored.Pool(pool.ID); old != nil {
			intent.Pools[i].Members = upsertMembers(old.Members, pool.Members, false)
		}
	}
	for _, listener := range octavia.Listeners {
		if intent.Pool(listener.PoolID) == nil {
			listener.PoolID = ""
		}
		if admit(messages.Object{Kind: messages.KindListener, ID: listener.ID}) {
			intent.Listeners = append(intent.Listeners, listener)
		}
	}
	return intent
}

// Adopt completes rows that are not Stamped with Octavia's copy, ahead of a request. The copy
// does not show which objects have failed, so those that foreign rows lack are left to Recover.
func Adopt(stored Stored, octavia messages.LoadBalancer, r messages.Request) Intent {
	whole := stored.Origin != Foreign || stored.Problem != nil || MissingObject(stored.Intent, r)
	known := setOf(stored.Intent.Objects())
	return merge(stored.Intent, octavia, func(object messages.Object) bool {
		// Old checks do not always tell which pool they are for.
		return whole || known[object] || object.Kind == messages.KindMonitor && stored.checked[object.ID]
	})
}

// UnknownSubnets lists the subnets that Neutron must be asked about before rendering.
func (intent Intent) UnknownSubnets() (unknown []string) {
	for subnetID := range intent.subnetIDs {
		if _, known := intent.Subnets[subnetID]; !known && subnetID != "" && !slices.Contains(unknown, subnetID) {
			unknown = append(unknown, subnetID)
		}
	}
	return unknown
}

// WithSubnet returns the intent with one more subnet known.
func (intent Intent) WithSubnet(id string, subnet messages.Subnet) Intent {
	subnets := map[string]messages.Subnet{id: subnet}
	maps.Copy(subnets, intent.Subnets)
	intent.Subnets = subnets
	return intent
}

// subnetIDs yields the subnet of every VIP and member, enabled or not, with repeats.
func (intent Intent) subnetIDs(yield func(string) bool) {
	for _, vip := range intent.VIPs {
		if !yield(vip.SubnetID) {
			return
		}
	}
	for _, pool := range intent.Pools {
		for _, member := range pool.Members {
			if !yield(member.SubnetID) {
				return
			}
		}
	}
}
