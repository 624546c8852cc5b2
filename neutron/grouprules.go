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
	rules.ProtocolUDP:      {"17"},
	rules.ProtocolSCTP:     {"132"},
	rules.ProtocolVRRP:     {"112"},
	rules.ProtocolICMP:     {"1"},
	rules.ProtocolIPv6ICMP: {"58", "icmpv6", "icmp"},
}

// missingRules returns the rules that a group needs besides those that it has.
//
// Everything may leave. ICMP may enter, because the kernel's datapath takes a router's answer to a ping for a
// new connection. Proxies admit each other, and unless the tenant's groups filter they admit all clients, and
// enforce allowed_cidrs themselves.
func missingRules(name messages.Group, present []rules.SecGroupRule) (needed []rules.CreateOpts) {
	icmp := map[rules.RuleEtherType]rules.RuleProtocol{rules.EtherType4: rules.ProtocolICMP, rules.EtherType6: rules.ProtocolIPv6ICMP}
	for _, family := range []rules.RuleEtherType{rules.EtherType4, rules.EtherType6} {
		admit := func(protocol rules.RuleProtocol, low, high int) {
			needed = append(needed, rules.CreateOpts{
				Direction: rules.DirIngress, EtherType: family, Protocol: protocol, PortRangeMin: low, PortRangeMax: high,
			})
		}
		needed = append(needed, rules.CreateOpts{Direction: rules.DirEgress, EtherType: family})
		switch admit(icmp[family], 0, 0); name {
		case messages.ProxiesGroup:
			for _, protocol := range []rules.RuleProtocol{rules.ProtocolTCP, rules.ProtocolUDP, rules.ProtocolSCTP, rules.ProtocolVRRP} {
				admit(protocol, 0, 0)
			}
		case messages.FilteredGroup:
			admit(rules.ProtocolTCP, messages.PeerPort, messages.HealthPort)
			admit(rules.ProtocolVRRP, 0, 0)
		case messages.ProbersGroup:
		}
	}
	return slices.DeleteFunc(needed, func(rule rules.CreateOpts) bool {
		return slices.ContainsFunc(present, func(other rules.SecGroupRule) bool { return covers(other, rule) })
	})
}

// admitsClients reports whether a rule, such as one that the cloud gives every new group, would let clients past the
// tenants' own groups.
func admitsClients(name messages.Group, rule rules.SecGroupRule) bool {
	return name == messages.FilteredGroup && rule.Direction == string(rules.DirIngress) &&
		!slices.ContainsFunc(missingRules(name, nil), func(own rules.CreateOpts) bool {
			return rule.Protocol != "" && rule.PortRangeMin == own.PortRangeMin && rule.PortRangeMax == own.PortRangeMax && covers(rule, own)
		})
}

// covers must know every form of a rule that Neutron takes for the same, since it refuses a duplicate.
func covers(present rules.SecGroupRule, needed rules.CreateOpts) bool {
	protocol := present.Protocol == "" || present.Protocol == string(needed.Protocol) ||
		slices.Contains(otherSpellings[needed.Protocol], present.Protocol)
	anyPeer := present.RemoteGroupID+present.RemoteAddressGroupID == "" &&
		(present.RemoteIPPrefix == "" || strings.HasSuffix(present.RemoteIPPrefix, "/0"))
	anyPort := present.PortRangeMin+present.PortRangeMax == 0 || present.PortRangeMin == 1 && present.PortRangeMax == 65535 ||
		present.PortRangeMin == needed.PortRangeMin && present.PortRangeMax == needed.PortRangeMax
	return present.Direction == string(needed.Direction) && present.EtherType == string(needed.EtherType) &&
		protocol && anyPeer && anyPort
}
