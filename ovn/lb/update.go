package lb

import (
	"slices"

	"ovnlb/messages"
)

// update copies the fields that a request names onto the stored object.
func (intent *Intent) update(r messages.Request) {
	pool := intent.Pool(r.PoolID)
	switch id := r.Target.ID; {
	case r.Target.Kind == messages.KindLoadBalancer:
		set(r, messages.FieldName, &intent.Name, r.LoadBalancer.Name)
		set(r, messages.FieldAdminState, &intent.Disabled, r.LoadBalancer.Disabled)
	case r.Target.Kind == messages.KindListener:
		i := slices.IndexFunc(intent.Listeners, func(l messages.Listener) bool { return l.ID == id })
		if i < 0 {
			return
		}
		set(r, messages.FieldAdminState, &intent.Listeners[i].Disabled, r.Listener.Disabled)
		set(r, messages.FieldDefaultPool, &intent.Listeners[i].PoolID, r.Listener.PoolID)
		set(r, messages.FieldAllowedCIDRs, &intent.Listeners[i].AllowedCIDRs, r.Listener.AllowedCIDRs)
	case pool == nil:
	case r.Target.Kind == messages.KindPool:
		set(r, messages.FieldAdminState, &pool.Disabled, r.Pool.Disabled)
		set(r, messages.FieldAlgorithm, &pool.Algorithm, r.Pool.Algorithm)
		set(r, messages.FieldPersistence, &pool.Persistence, r.Pool.Persistence)
	case r.Target.Kind == messages.KindMember:
		i := slices.IndexFunc(pool.Members, func(m messages.Member) bool { return m.ID == id })
		if i < 0 {
			return
		}
		pool.Members = slices.Clone(pool.Members)
		set(r, messages.FieldAdminState, &pool.Members[i].Disabled, r.Members[0].Disabled)
		set(r, messages.FieldWeight, &pool.Members[i].Weight, r.Members[0].Weight)
		set(r, messages.FieldBackup, &pool.Members[i].Backup, r.Members[0].Backup)
	case pool.Monitor != nil && pool.Monitor.ID == id:
		pool.Monitor = new(*pool.Monitor)
		set(r, messages.FieldAdminState, &pool.Monitor.Disabled, r.Monitor.Disabled)
		set(r, messages.FieldInterval, &pool.Monitor.Interval, r.Monitor.Interval)
		set(r, messages.FieldTimeout, &pool.Monitor.Timeout, r.Monitor.Timeout)
		set(r, messages.FieldRise, &pool.Monitor.Rise, r.Monitor.Rise)
		set(r, messages.FieldFall, &pool.Monitor.Fall, r.Monitor.Fall)
	}
}

func set[T any](r messages.Request, field messages.Field, stored *T, value T) {
	if slices.Contains(r.Changes, field) {
		*stored = value
	}
}
