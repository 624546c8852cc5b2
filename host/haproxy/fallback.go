package haproxy

import (
	"reflect"
	"slices"

	"ovnlb/messages"
)

// fallBack gives an object its previous form. If it has none, or has it already, a policy is closed and
// any other object is left out. The objects below a listener or a pool keep their new forms, and so does
// a listener's filter. It reports whether there is such an object.
func (s *planner) fallBack(fault messages.Rejection, env Environment) bool {
	object, previous := fault.Object, s.previous.Proxy
	// A secret is usually a moment away, and closing a listener for that moment would drop its clients.
	waiting := fault.AwaitsSecret && env.ExpectsSecrets
	switch object.Kind {
	case messages.KindListener:
		return revert(&s.Proxy.Listeners, previous.Listeners, object.ID, listenerID,
			func(now, old messages.Listener) messages.Listener {
				if !waiting {
					old.Settings = keepClientAuthentication(now.Settings, old.Settings)
				}
				now.Port, now.Settings = old.Port, old.Settings
				return now
			})
	case messages.KindPool:
		return revert(&s.Proxy.Pools, previous.Pools, object.ID, poolID, func(now, old messages.Pool) messages.Pool {
			if !waiting {
				old.Settings = keepMemberVerification(now.Settings, old.Settings)
			}
			old.Members, old.Monitor, old.Disabled = now.Members, now.Monitor, now.Disabled || old.Disabled
			return old
		})
	case messages.KindMember, messages.KindMonitor:
		for i := range s.Proxy.Pools {
			if pool := &s.Proxy.Pools[i]; fallBackInPool(pool, orZero(previous.Pools, pool.ID, poolID), object) {
				return true
			}
		}
	default:
		for i := range s.Proxy.Listeners {
			if s.fallBackInListener(&s.Proxy.Listeners[i], object) {
				return true
			}
		}
	}
	return false
}

// keepClientAuthentication returns the old settings, changed so that they admit no client whom the new ones refuse.
func keepClientAuthentication(now, old messages.ListenerSettings) messages.ListenerSettings {
	if now.ClientAuthentication == "" {
		return old
	}
	if old.ClientAuthentication != "MANDATORY" {
		old.ClientAuthentication = now.ClientAuthentication
	}
	old.ClientCA, old.ClientCRL = now.ClientCA, now.ClientCRL
	return old
}

// keepMemberVerification returns the old settings, changed so that they trust no member whom the new ones refuse.
func keepMemberVerification(now, old messages.PoolSettings) messages.PoolSettings {
	old.Encrypted = old.Encrypted || now.Encrypted
	if now.Encrypted && now.CA != "" {
		old.CA, old.CRL = now.CA, now.CRL
	}
	return old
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

// editable copies the lists that fallBack changes, and drops what a plan does not need.
func editable(proxy messages.Proxy) messages.Proxy {
	proxy.Listeners, proxy.Pools = slices.Clone(proxy.Listeners), slices.Clone(proxy.Pools)
	proxy.Secrets, proxy.StandIns = nil, nil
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
