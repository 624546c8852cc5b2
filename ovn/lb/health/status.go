package health

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// DeriveTree derives every operating status from the members' health, over all protocols.
// Health also has ERROR for any other object that the proxies do not serve as it was asked for.
// With closed, listeners that have allowed_cidrs are withdrawn.
func DeriveTree(wanted intent.Intent, health map[string]messages.Operating, closed bool) messages.Tree {
	lb := wanted.LoadBalancer
	tree := make(messages.Tree, 1+len(lb.Listeners)+2*len(lb.Pools)+len(health))
	listened := map[string]bool{}
	for _, listener := range lb.Listeners {
		listened[listener.PoolID] = true
		for _, policy := range listener.Policies {
			listened[policy.PoolID] = true
		}
	}
	for _, pool := range lb.Pools {
		down, idle, off := 0, 0, intent.SwitchedOff(lb, pool)
		for _, member := range pool.Members {
			status := memberStatus(pool, member, health[member.ID])
			if off && pool.Monitored() && health[member.ID] == messages.NoMonitor {
				status = messages.Offline
			}
			if wanted.Forbids(member.ID) {
				status = unless(member.Disabled, messages.Down)
			}
			tree[messages.Object{Kind: messages.KindMember, ID: member.ID}] = status
			if status == messages.Down {
				down++
			} else if lb.Provider == messages.ProviderOVNLB && (member.Disabled || member.Weight == 0) {
				idle++ // The amphora's pool is in ERROR when no member can serve, and ovn-octavia-provider's is not.
			}
		}
		if pool.Monitor != nil {
			tree[messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID}] = worse(monitorStatus(pool), health[pool.Monitor.ID])
		}
		status := messages.Degraded
		switch {
		case down+idle == len(pool.Members) && len(pool.Members) > 0:
			status = messages.Down
		case down == 0:
			status = messages.Online
		}
		unused := len(pool.Members) == 0 && !listened[pool.ID]
		tree[messages.Object{Kind: messages.KindPool, ID: pool.ID}] = unless(pool.Disabled || unused, worse(status, health[pool.ID]))
	}

	overall := messages.Online
	if wanted.Forbidden[lb.ID] {
		overall = messages.Down
	}
	for _, listener := range lb.Listeners {
		status := worse(messages.Online, tree[messages.Object{Kind: messages.KindPool, ID: listener.PoolID}])
		status = worse(worse(status, derivePolicies(listener, health, tree)), health[listener.ID])
		if closed && len(listener.AllowedCIDRs) > 0 || wanted.Forbids(listener.ID) || wanted.Unfilterable(listener) {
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
	case stored == Unproven && pool.Monitored():
		return messages.Offline
	case stored == Unchecked:
		return messages.NoMonitor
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
	if pool.Monitored() && !Probed(pool) {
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

// derivePolicies adds the statuses of a listener's policies and rules to a tree that has those of the
// pools, and returns the worst that they mean for the listener.
func derivePolicies(listener messages.Listener, health map[string]messages.Operating, tree messages.Tree) messages.Operating {
	overall := messages.Online
	for _, policy := range listener.Policies {
		status := worse(messages.Online, health[policy.ID])
		for _, rule := range policy.Rules {
			own := unless(rule.Disabled, worse(messages.Online, health[rule.ID]))
			tree[messages.Object{Kind: messages.KindRule, ID: rule.ID}], status = own, worse(status, own)
		}
		tree[messages.Object{Kind: messages.KindPolicy, ID: policy.ID}] = unless(policy.Disabled, status)
		// Requests that match no failing policy are still served.
		status = worse(status, tree[messages.Object{Kind: messages.KindPool, ID: policy.PoolID}])
		if policy.InForce() && status != messages.Online {
			overall = messages.Degraded
		}
	}
	return overall
}

// NoteForbidden gives the forbidden members of some pools their statuses.
func NoteForbidden(intent intent.Intent, pools []messages.Pool, health map[string]messages.Operating) {
	for _, pool := range pools {
		for _, member := range pool.Members {
			if intent.Forbids(member.ID) {
				health[member.ID] = unless(member.Disabled, messages.Down)
			}
		}
	}
}
