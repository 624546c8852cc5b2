package cloud

import (
	"maps"
	"slices"

	"ovnlb/messages"
)

// ProberPorts returns the ids of the ports that the agent has been ordered to probe from.
func (a *HostAgent) ProberPorts() (ids []string) {
	a.change(func() { ids = slices.Sorted(maps.Keys(a.book.Probes)) })
	return ids
}

func (a *HostAgent) reportProbes(portID string) {
	probed := map[string]string{}
	for loadBalancerID, probes := range a.book.Probes[portID] {
		for _, pool := range probes.Port.Probes {
			for _, target := range pool.Targets {
				probed[target.MemberID] = loadBalancerID
			}
		}
	}
	a.reportMembers(portID, probed)
}

// reportMembers takes each member's load balancer, and withdraws the results of all other members.
func (a *HostAgent) reportMembers(proberID string, probed map[string]string) {
	for _, old := range a.reports.Members(proberID) {
		if _, kept := probed[old.MemberID]; !kept {
			a.reports.SetMember(messages.ProbeResult{ProberID: proberID, MemberID: old.MemberID, LoadBalancerID: old.LoadBalancerID})
		}
	}
	for id, loadBalancerID := range probed {
		a.reports.SetMember(messages.ProbeResult{ProberID: proberID, MemberID: id, LoadBalancerID: loadBalancerID, State: a.opinion(id)})
	}
}
