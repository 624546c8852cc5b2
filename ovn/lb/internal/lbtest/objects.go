package lbtest

import (
	"net/netip"

	"ovnlb/messages"
)

var MainVIP = messages.VIP{Address: Address("a", 100), PortID: "vip", SubnetID: "a"}

func Member(id, subnetID string, n int) messages.Member {
	return messages.Member{ID: id, Address: Address(subnetID, n), Port: 8080, SubnetID: subnetID, Weight: 1}
}

func Monitor() *messages.Monitor {
	return &messages.Monitor{ID: "hm", Interval: 5, Timeout: 3, Rise: 2, Fall: 3}
}

// Web has listener l on TCP port 80, and pool p with these members.
func Web(members ...messages.Member) messages.LoadBalancer {
	return messages.LoadBalancer{
		ID: "lb", VIPs: []messages.VIP{MainVIP},
		Listeners: []messages.Listener{{ID: "l", Protocol: messages.TCP, Port: 80, PoolID: "p"}},
		Pools:     []messages.Pool{{ID: "p", Protocol: messages.TCP, Algorithm: messages.SourceIPPort, Members: members}},
	}
}

func Monitored(members ...messages.Member) messages.LoadBalancer {
	lb := Web(members...)
	lb.Pools[0].Monitor = Monitor()
	return lb
}

func Header(verb messages.Verb, kind messages.Kind, id, poolID string) messages.Header {
	return messages.Header{
		Verb: verb, Target: messages.Object{Kind: kind, ID: id}, LoadBalancerID: "lb", PoolID: poolID, Changes: messages.Fields,
	}
}

func Creation(lb messages.LoadBalancer) messages.LoadBalancerOperation {
	return messages.LoadBalancerOperation{Header: Header(messages.Create, messages.KindLoadBalancer, "lb", ""), LoadBalancer: lb}
}

func MemberRequest(verb messages.Verb, poolID string, m messages.Member) messages.Operation {
	return messages.MemberOperation{Header: Header(verb, messages.KindMember, m.ID, poolID), Member: m}
}

func Batch(members ...messages.Member) messages.Operation {
	return messages.BatchOperation{Header: Header(messages.ReplaceMembers, messages.KindPool, "p", "p"), Members: members}
}

func Octavias() messages.LoadBalancer { return Monitored(Member("m1", "a", 11), Member("m2", "b", 12)) }

func Filtered() messages.LoadBalancer {
	lb := Web(Member("m", "a", 11))
	lb.VIPs = append(lb.VIPs, messages.VIP{Address: Address("a6", 100), SubnetID: "a6"})
	lb.Listeners[0].AllowedCIDRs = []netip.Prefix{CIDR("64.0.0.0/2")}
	return lb
}
