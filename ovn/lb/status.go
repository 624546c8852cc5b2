package lb

import "ovnlb/messages"

// deriveTree derives every operating status from the members' health, over all protocols.
// Health also has ERROR for any other object that the proxies do not serve as it was asked for.
// With closed, listeners that have allowed_cidrs are withdrawn.
func deriveTree(intent Intent, health map[string]messages.Operating, closed bool) messages.Tree {
	lb := intent.LoadBalancer
	tree := make(messages.Tree, 1+len(lb.Listeners)+2*len(lb.Pools)+len(health))
	listened := map[string]bool{}
	for _, listener := range lb.Listeners {
		listened[listener.PoolID] = true
		for _, policy := range listener.Policies {
			listened[policy.PoolID] = true
		}
	}
	for _, pool := range lb.Pools {
		down, off := 0, switchedOff(lb, pool)
		for _, member := range pool.Members {
			status := memberStatus(pool, member, health[member.ID])
			if off && pool.Monitored() && health[member.ID] == messages.NoMonitor {
				status = messages.Offline
			}
			if intent.forbids(member.ID) {
				status = unless(member.Disabled, messages.Down)
			}
			tree[messages.Object{Kind: messages.KindMember, ID: member.ID}] = status
			if status == messages.Down {
				down++
			}
		}
		if pool.Monitor != nil {
			tree[messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID}] = worse(monitorStatus(pool), health[pool.Monitor.ID])
		}
		status := messages.Degraded
		switch down {
		case 0:
			status = messages.Online
		case len(pool.Members):
			status = messages.Down
		}
		unused := len(pool.Members) == 0 && !listened[pool.ID]
		tree[messages.Object{Kind: messages.KindPool, ID: pool.ID}] = unless(pool.Disabled || unused, worse(status, health[pool.ID]))
	}

	overall := messages.Online
	if intent.Forbidden[lb.ID] {
		overall = messages.Down
	}
	for _, listener := range lb.Listeners {
		status := worse(messages.Online, tree[messages.Object{Kind: messages.KindPool, ID: listener.PoolID}])
		status = worse(worse(status, derivePolicies(listener, health, tree)), health[listener.ID])
		if closed && len(listener.AllowedCIDRs) > 0 || intent.forbids(listener.ID) {
			status = messages.Down
		}
		status = unless(listener.Disabled, status)
		tree[messages.Object{Kind: messages.KindListener, ID: listener.ID}] = status
		overall = worse(overall, status)
	}
	tree[messages.Object{Kind: messages.KindLoadBalancer, ID: lb.ID}] = unless(lb.Disabled, overall)
	return tree
}

// memberStatus fills in for foreign rows, whose stored statuses may be missing or out of date.
func memberStatus(pool messages.Pool, member messages.Member, stored messages.Operating) messages.Operating {
	switch {
	case member.Disabled || stored == messages.Offline:
		return messages.Offline
	case stored == messages.Down && pool.Proxied():
		return stored
	case pool.Monitor == nil || pool.Monitor.Disabled && stored != messages.Online && stored != messages.Down:
		return messages.NoMonitor
	case stored == messages.Down || stored == messages.Draining:
		return stored
	case pool.Protocol == messages.SCTP && !pool.ProbedByAgents():
		return messages.NoMonitor
	}
	return messages.Online
}

// monitorStatus is ERROR for the monitors that earlier providers accepted on SCTP pools, which probe nothing.
func monitorStatus(pool messages.Pool) messages.Operating {
	if pool.Monitored() && !probed(pool) {
		return messages.Down
	}
	return unless(pool.Monitor.Disabled, messages.Online)
}

func unless(disabled bool, status messages.Operating) messages.Operating {
	if disabled {
		return messages.Offline
	}
	return status
}

// worse lets only trouble travel upwards.
func worse(parent, child messages.Operating) messages.Operating {
	if child == messages.Down || child == messages.Degraded && parent != messages.Down {
		return child
	}
	return parent
}

// Changed lists the objects whose status is new or different.
func Changed(before, after messages.Tree) (objects []messages.Object) {
	for object, status := range after {
		if before[object] != status {
			objects = append(objects, object)
		}
	}
	return objects
}
