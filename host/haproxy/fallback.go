package haproxy

import (
	"reflect"
	"slices"

	"ovnlb/messages"
)

// fallBack gives an object its previous form. If it has none, or has it already, the object is left
// out. The objects below a listener or a pool keep their new forms. It reports whether there is such an object.
func (s *settlement) fallBack(object messages.Object) bool {
	switch object.Kind {
	case messages.KindListener:
		return revert(&s.Proxy.Listeners, s.previous.Listeners, object.ID, listenerID,
			func(now, old messages.Listener) messages.Listener {
				now.Port, now.Settings = old.Port, old.Settings
				return now
			})
	case messages.KindPool:
		return revert(&s.Proxy.Pools, s.previous.Pools, object.ID, poolID, func(now, old messages.Pool) messages.Pool {
			old.Members, old.Monitor, old.Disabled = now.Members, now.Monitor, now.Disabled || old.Disabled
			return old
		})
	case messages.KindMember, messages.KindMonitor:
		for i := range s.Proxy.Pools {
			if pool := &s.Proxy.Pools[i]; fallBackInPool(pool, orZero(s.previous.Pools, pool.ID, poolID), object) {
				return true
			}
		}
	default:
		for i := range s.Proxy.Listeners {
			listener := &s.Proxy.Listeners[i]
			if fallBackInListener(listener, orZero(s.previous.Listeners, listener.ID, listenerID), object) {
				return true
			}
		}
	}
	return false
}

func fallBackInPool(pool *messages.Pool, old messages.Pool, object messages.Object) bool {
	if object.Kind == messages.KindMember {
		return revert(&pool.Members, old.Members, object.ID, memberID, whole)
	}
	if pool.Monitor == nil || pool.Monitor.ID != object.ID {
		return false
	}
	if old.Monitor == nil || old.Monitor.ID != object.ID || *old.Monitor == *pool.Monitor {
		old.Monitor = nil
	}
	pool.Monitor = old.Monitor
	return true
}

// fallBackInListener never leaves a rule out by itself, because its policy would then match more requests.
func fallBackInListener(listener *messages.Listener, old messages.Listener, object messages.Object) bool {
	if object.Kind == messages.KindPolicy {
		return revert(&listener.Policies, old.Policies, object.ID, policyID, whole)
	}
	for _, policy := range listener.Policies {
		rule := find(policy.Rules, object.ID, ruleID)
		if rule == nil {
			continue
		}
		before := find(orZero(old.Policies, policy.ID, policyID).Rules, object.ID, ruleID)
		if before != nil && *before != *rule && !before.Disabled {
			*rule = *before
			return true
		}
		return revert(&listener.Policies, old.Policies, policy.ID, policyID, whole)
	}
	return false
}

func revert[T any](list *[]T, previous []T, id string, idOf func(T) string, merge func(now, old T) T) bool {
	now, old := find(*list, id, idOf), find(previous, id, idOf)
	if now == nil {
		return false
	}
	if old != nil && !reflect.DeepEqual(merge(*now, *old), *now) {
		*now = merge(*now, *old)
	} else {
		*list = slices.DeleteFunc(*list, func(item T) bool { return idOf(item) == id })
	}
	return true
}

func whole[T any](_, old T) T { return old }

func find[T any](list []T, id string, idOf func(T) string) *T {
	if i := slices.IndexFunc(list, func(item T) bool { return idOf(item) == id }); i >= 0 {
		return &list[i]
	}
	return nil
}

func orZero[T any](list []T, id string, idOf func(T) string) (item T) {
	if found := find(list, id, idOf); found != nil {
		return *found
	}
	return item
}

func listenerID(l messages.Listener) string { return l.ID }
func poolID(p messages.Pool) string         { return p.ID }
func memberID(m messages.Member) string     { return m.ID }
func policyID(p messages.Policy) string     { return p.ID }
func ruleID(r messages.Rule) string         { return r.ID }

// editable copies the lists that fallBack changes, and drops the secrets.
func editable(proxy messages.Proxy) messages.Proxy {
	proxy.Listeners, proxy.Pools, proxy.Secrets = slices.Clone(proxy.Listeners), slices.Clone(proxy.Pools), nil
	for i := range proxy.Listeners {
		policies := slices.Clone(proxy.Listeners[i].Policies)
		for j := range policies {
			policies[j].Rules = slices.Clone(policies[j].Rules)
		}
		proxy.Listeners[i].Policies = policies
	}
	for i := range proxy.Pools {
		proxy.Pools[i].Members = slices.Clone(proxy.Pools[i].Members)
	}
	return proxy
}
