package intent

import (
	"slices"

	"ovnlb/messages"
)

// update copies the fields that an operation names onto the stored object.
func (intent *Intent) update(operation messages.Operation) {
	h := operation.Head()
	pool := intent.Pool(h.PoolID)
	switch o := operation.(type) {
	case messages.LoadBalancerOperation:
		set(h, messages.FieldName, &intent.Name, o.LoadBalancer.Name)
		set(h, messages.FieldAdminState, &intent.Disabled, o.LoadBalancer.Disabled)
		set(h, messages.FieldQoSPolicy, &intent.VIPSettings.QoSPolicyID, o.LoadBalancer.VIPSettings.QoSPolicyID)
		intent.VIPSettings.Unread = o.LoadBalancer.VIPSettings.Unread
	case messages.ListenerOperation:
		listener := &intent.Listeners[slices.IndexFunc(intent.Listeners, func(l messages.Listener) bool { return l.ID == h.Target.ID })]
		set(h, messages.FieldAdminState, &listener.Disabled, o.Listener.Disabled)
		set(h, messages.FieldDefaultPool, &listener.PoolID, o.Listener.PoolID)
		set(h, messages.FieldAllowedCIDRs, &listener.AllowedCIDRs, o.Listener.AllowedCIDRs)
		updateListenerSettings(h, &listener.Settings, o.Listener.Settings)
	case messages.PoolOperation:
		set(h, messages.FieldAdminState, &pool.Disabled, o.Pool.Disabled)
		set(h, messages.FieldAlgorithm, &pool.Algorithm, o.Pool.Algorithm)
		set(h, messages.FieldPersistence, &pool.Persistence, o.Pool.Persistence)
		updatePoolSettings(h, &pool.Settings, o.Pool.Settings)
	case messages.MemberOperation:
		pool.Members = slices.Clone(pool.Members)
		member := &pool.Members[slices.IndexFunc(pool.Members, func(m messages.Member) bool { return m.ID == h.Target.ID })]
		set(h, messages.FieldAdminState, &member.Disabled, o.Member.Disabled)
		set(h, messages.FieldWeight, &member.Weight, o.Member.Weight)
		set(h, messages.FieldBackup, &member.Backup, o.Member.Backup)
		set(h, messages.FieldMonitorAddress, &member.MonitorAddress, o.Member.MonitorAddress)
		set(h, messages.FieldMonitorPort, &member.MonitorPort, o.Member.MonitorPort)
	case messages.MonitorOperation:
		pool.Monitor = new(*pool.Monitor)
		set(h, messages.FieldAdminState, &pool.Monitor.Disabled, o.Monitor.Disabled)
		set(h, messages.FieldInterval, &pool.Monitor.Interval, o.Monitor.Interval)
		set(h, messages.FieldTimeout, &pool.Monitor.Timeout, o.Monitor.Timeout)
		set(h, messages.FieldRise, &pool.Monitor.Rise, o.Monitor.Rise)
		set(h, messages.FieldFall, &pool.Monitor.Fall, o.Monitor.Fall)
		set(h, messages.FieldMethod, &pool.Monitor.Method, o.Monitor.Method)
		set(h, messages.FieldPath, &pool.Monitor.Path, o.Monitor.Path)
		set(h, messages.FieldVersion, &pool.Monitor.Version, o.Monitor.Version)
		set(h, messages.FieldDomain, &pool.Monitor.Domain, o.Monitor.Domain)
		set(h, messages.FieldCodes, &pool.Monitor.Codes, o.Monitor.Codes)
	case messages.PolicyOperation:
		intent.applyPolicy(o)
	case messages.RuleOperation:
		intent.applyRule(o)
	case messages.BatchOperation, messages.FailoverOperation:
	}
}

func set[T any](h messages.Header, field messages.Field, stored *T, value T) {
	if slices.Contains(h.Changes, field) {
		*stored = value
	}
}
