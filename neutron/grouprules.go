package neutron

import (
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"ovnlb/messages"
)

// otherSpellings has the further names and numbers that Neutron takes for a protocol.
var otherSpellings = map[rules.RuleProtocol][]string{
	rules.ProtocolTCP:      {"6"},
	rules.ProtocolICMP:     {"1"},
	rules.ProtocolIPv6ICMP: {"58", "icmpv6", "icmp"},
}

// missingRules returns the rules that the group of one device owner needs besides those that it has.
//
// Everything may leave. ICMP may enter, because the kernel's datapath takes a router's answer to a ping for a
// new connection. Proxies also admit all TCP, and HAProxy itself enforces allowed_cidrs.
func missingRules(owner string, present []rules.SecGroupRule) []rules.CreateOpts {
	needed := []rules.CreateOpts{
		{Direction: rules.DirEgress, EtherType: rules.EtherType4},
		{Direction: rules.DirEgress, EtherType: rules.EtherType6},
		{Direction: rules.DirIngress, EtherType: rules.EtherType4, Protocol: rules.ProtocolICMP},
		{Direction: rules.DirIngress, EtherType: rules.EtherType6, Protocol: rules.ProtocolIPv6ICMP},
	}
	if owner == messages.ProxyOwner {
		needed = append(needed,
			rules.CreateOpts{Direction: rules.DirIngress, EtherType: rules.EtherType4, Protocol: rules.ProtocolTCP},
			rules.CreateOpts{Direction: rules.DirIngress, EtherType: rules.EtherType6, Protocol: rules.ProtocolTCP})
	}
	return slices.DeleteFunc(needed, func(rule rules.CreateOpts) bool {
		return slices.ContainsFunc(present, func(other rules.SecGroupRule) bool { return covers(other, rule) })
	})
}

// covers must know every form of a rule that Neutron takes for the same, since it refuses a duplicate.
func covers(present rules.SecGroupRule, needed rules.CreateOpts) bool {
	protocol := present.Protocol == "" || present.Protocol == string(needed.Protocol) ||
		slices.Contains(otherSpellings[needed.Protocol], present.Protocol)
	anyPeer := present.RemoteGroupID+present.RemoteAddressGroupID == "" &&
		(present.RemoteIPPrefix == "" || strings.HasSuffix(present.RemoteIPPrefix, "/0"))
	anyPort := present.PortRangeMin+present.PortRangeMax == 0 || present.PortRangeMin == 1 && present.PortRangeMax == 65535
	return present.Direction == string(needed.Direction) && present.EtherType == string(needed.EtherType) &&
		protocol && anyPeer && anyPort
}
