package intent

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/messages"
)

// Apply returns the intent after an operation, other than the deletion of the load balancer.
// It changes nothing if MissingObject is true.
func Apply(intent Intent, operation messages.Operation) Intent {
	h := operation.Head()
	if MissingObject(intent, operation) {
		return intent
	}
	intent.Listeners, intent.Pools = slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	intent.LearnProvider(h.Provider)
	if h.Verb == messages.Update {
		intent.update(operation)
		intent.normalise()
		return intent
	}
	pool := intent.Pool(h.PoolID)
	switch o := operation.(type) {
	case messages.LoadBalancerOperation:
		return Merge(intent, o.LoadBalancer, func(messages.Object) bool { return true })
	case messages.ListenerOperation:
		intent.applyListener(o)
	case messages.PoolOperation:
		intent.applyPool(o)
	case messages.MemberOperation:
		if h.Verb == messages.Delete {
			pool.Members = slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return m.ID == h.Target.ID })
		} else {
			pool.Members = upsertMembers(pool.Members, []messages.Member{o.Member}, true)
		}
	case messages.BatchOperation:
		pool.Members = upsertMembers(pool.Members, o.Members, false)
	case messages.MonitorOperation:
		if h.Verb != messages.Delete {
			pool.Monitor = &o.Monitor
		} else if pool.Monitor != nil && pool.Monitor.ID == h.Target.ID {
			pool.Monitor = nil
		}
	case messages.PolicyOperation:
		intent.applyPolicy(o)
	case messages.RuleOperation:
		intent.applyRule(o)
	case messages.FailoverOperation:
	}
	intent.defaultSubnets()
	intent.normalise()
	return intent
}

// MissingObject reports whether an operation needs a parent, or an object to update, that the intent lacks.
func MissingObject(intent Intent, operation messages.Operation) bool {
	absent := func(parent messages.Object) bool { return !intent.Has(parent) }
	return MissingTarget(intent, operation.Head()) || slices.ContainsFunc(parentsOf(operation), absent)
}

// MissingTarget is like MissingObject, but looks only at the objects that a header names.
func MissingTarget(intent Intent, h messages.Header) bool {
	pool := intent.Pool(h.PoolID)
	switch underPool := h.Target.Kind == messages.KindMember || h.Target.Kind == messages.KindMonitor; {
	case len(intent.VIPs) == 0:
		return !h.Is(messages.Create, messages.KindLoadBalancer)
	case underPool && h.Verb == messages.Update:
		return pool == nil || !messages.LoadBalancer{Pools: []messages.Pool{*pool}}.Has(h.Target)
	case underPool || h.Verb == messages.ReplaceMembers:
		return pool == nil
	}
	return h.Verb == messages.Update && !intent.Has(h.Target)
}

func (intent *Intent) applyListener(o messages.ListenerOperation) {
	intent.Listeners = slices.DeleteFunc(intent.Listeners, func(old messages.Listener) bool {
		// Ports are unique in Octavia, so another listener on this one was rolled back.
		return old.ID == o.Target.ID ||
			o.Verb != messages.Delete && old.Protocol == o.Listener.Protocol && old.Port == o.Listener.Port
	})
	if o.Verb != messages.Delete {
		intent.Listeners = append(intent.Listeners, o.Listener)
	}
}

func (intent *Intent) applyPool(o messages.PoolOperation) {
	if o.Verb == messages.Delete {
		intent.Pools = slices.DeleteFunc(intent.Pools, func(p messages.Pool) bool { return p.ID == o.PoolID })
	} else if intent.Pool(o.PoolID) == nil {
		intent.Pools = append(intent.Pools, o.Pool)
	}
	for i, listener := range intent.Listeners {
		if o.Verb == messages.Create && listener.ID == o.ListenerID {
			intent.Listeners[i].PoolID = o.PoolID
		} else if o.Verb == messages.Delete && listener.PoolID == o.PoolID {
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

// Merge replaces the intent's objects by those of Octavia's copy that are admitted.
func Merge(intent Intent, octavia messages.LoadBalancer, admit func(messages.Object) bool) Intent {
	stored := intent.LoadBalancer
	intent.LoadBalancer = octavia
	intent.Provider = stored.Provider
	intent.ProxyTCP, intent.ProxyUDP = stored.ProxyTCP || octavia.ProxyTCP, stored.ProxyUDP || octavia.ProxyUDP // Octavia knows only the flavor.
	if len(octavia.Zones) == 0 {
		intent.Zones = stored.Zones
	}
	intent.LearnProvider(octavia.Provider)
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
		listener.Policies = admitPolicies(listener.Policies, admit)
		if admit(messages.Object{Kind: messages.KindListener, ID: listener.ID}) {
			intent.Listeners = append(intent.Listeners, listener)
		}
	}
	intent.normalise()
	return intent
}

// UnknownSubnets lists the subnets that Neutron must be asked about before rendering.
func (intent Intent) UnknownSubnets() (unknown []string) {
	for subnetID := range intent.SubnetIDs {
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

// SubnetIDs yields the subnet of every VIP, front and member, enabled or not, with repeats.
func (intent Intent) SubnetIDs(yield func(string) bool) {
	for _, front := range intent.Fronts {
		if !yield(front.SubnetID) {
			return
		}
	}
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
