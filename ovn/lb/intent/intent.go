// Package intent holds what the tenant asked for. It applies an operation, recovers from Octavia's copy,
// and says which provisioning statuses either owes Octavia.
package intent

import (
	"cmp"
	"slices"

	"ovnlb/messages"
)

// Intent is what a load balancer's rows remember: Octavia's objects and a few facts that are
// costly or impossible to find again.
type Intent struct {
	messages.LoadBalancer
	Subnets map[string]messages.Subnet
	// Found holds the subnet of each member that is outside the one named for it, by member id.
	Found map[string]string
	// Inherited names switches and routers that held the rows at adoption for no known reason.
	Inherited []string
	// Created is when ovnlb made the first row, in Unix seconds. It is zero for adopted rows.
	Created int64
	// Owner is the project that the VIP's port has last had, under the provider ovnlb. A tenant can delete that port.
	Owner string

	// Rebuild is when the user last asked for new proxies, in Unix milliseconds.
	Rebuild int64
	// Forbidden has the ids of the objects that go beyond the rights of the load balancer's project.
	Forbidden map[string]bool
	// These three are derived, and are empty unless some listener is proxied. Registered has the proxies
	// that the rows name.
	Fronts      []Front
	Registered  []Proxy
	ProxyDigest string
	// EverHeld means that some proxy has held the VIPs. They then stay held, whatever router is added.
	EverHeld bool
	Handover messages.Handover
	// Routes has the host_routes of the proxies' subnets.
	Routes map[string][]messages.Route
	// PartialDigest is set only if the rows have settings that this release does not know. It is the
	// ProxyDigest of the rest, as it was stored.
	PartialDigest string
	// StandIns are the forms that the proxies serve in place of the policies which HAProxy refuses.
	StandIns []messages.Policy
}

// SubnetOf returns the subnet that a member is in.
func (intent Intent) SubnetOf(member messages.Member) string {
	return cmp.Or(intent.Found[member.ID], member.SubnetID)
}

// NetworkOf returns the network that a member is on.
func (intent Intent) NetworkOf(member messages.Member) string {
	return intent.Subnets[intent.SubnetOf(member)].NetworkID
}

func (intent Intent) OfProtocol(protocol messages.Protocol) ([]messages.Listener, []messages.Pool) {
	return slices.DeleteFunc(slices.Clone(intent.Listeners), func(l messages.Listener) bool { return l.Protocol != protocol }),
		slices.DeleteFunc(slices.Clone(intent.Pools), func(p messages.Pool) bool { return p.Protocol != protocol })
}

// ProtocolsOf lists the rows that a load balancer needs. With nothing to balance, that is one
// row without a protocol.
func ProtocolsOf(lb messages.LoadBalancer) (protocols []messages.Protocol) {
	for _, protocol := range messages.Protocols {
		if slices.ContainsFunc(lb.Listeners, func(l messages.Listener) bool { return l.Protocol == protocol }) ||
			slices.ContainsFunc(lb.Pools, func(p messages.Pool) bool { return p.Protocol == protocol }) {
			protocols = append(protocols, protocol)
		}
	}
	if len(protocols) == 0 {
		return []messages.Protocol{""}
	}
	return protocols
}

// SwitchedOff reports whether an admin state keeps a pool out of vips, so that OVN stops probing it.
func SwitchedOff(lb messages.LoadBalancer, pool messages.Pool) bool {
	listeners, enabled := 0, 0
	for _, listener := range lb.Listeners {
		if listener.Uses(pool.ID) {
			listeners++
			if !listener.Disabled {
				enabled++
			}
		}
	}
	return lb.Disabled || pool.Disabled || listeners > 0 && enabled == 0
}

// Filtered reports whether some listener has allowed_cidrs.
func (intent Intent) Filtered() bool {
	return slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return len(l.AllowedCIDRs) > 0 })
}
