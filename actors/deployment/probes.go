package deployment

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// prober is a port or a proxy through which one agent probes members.
type prober struct {
	host   string
	work   messages.WorkID
	source netip.Addr
}

// orderProbes gives the load balancer's probes to each agent that has a port in their subnet, and takes back the rest.
func (s *step) orderProbes() {
	wanted := map[string][]messages.WorkID{}
	for _, subnetID := range slices.Sorted(maps.Keys(s.facts.Probes)) {
		due := s.facts.Probes[subnetID]
		ports, _ := ovn.UsableProberPorts(due.Subnet, s.facts.ProberPorts[subnetID])
		slices.SortFunc(ports, func(a, b ovn.AgentPort) int { return cmp.Compare(a.Host, b.Host) })
		var probers []prober
		for _, port := range ports {
			address, _ := port.AddressIn(due.Subnet)
			work := messages.Work{Probes: &messages.Probes{
				LoadBalancerID: s.machine.loadBalancerID,
				Port:           messages.AgentPort{ID: port.ID, MAC: port.MAC, Address: address, Probes: due.Pools},
			}}
			probers, wanted[port.Host] = append(probers, prober{port.Host, work.ID(), address.Addr()}), append(wanted[port.Host], work.ID())
			s.order(port.Host, func(orders *messages.HostOrders) {
				orders.HasPorts, orders.Work = true, append(orders.Work, work)
			})
		}
		for _, pool := range due.Pools {
			s.work.Probed = with(s.work.Probed, subnetID, s.work.Probed[subnetID]+len(pool.Targets))
			for _, target := range pool.Targets {
				s.describeMember(target.MemberID, probers)
			}
		}
	}
	for host, holding := range s.holdings(messages.WorkProbes) {
		if !slices.Contains(wanted[host], holding.Work) {
			s.remove(host, holding.Work)
		}
	}
}

// describeMember believes an agent only about the members that it should probe.
func (s *step) describeMember(memberID string, probers []prober) {
	var results []messages.AgentResult
	for _, prober := range probers {
		report := s.report(prober.host)
		result := messages.AgentResult{Host: prober.host, Source: prober.source, ProberID: prober.work.ID}
		if report.Awaited { // Otherwise whichever agent dialled first would decide alone.
			result.State = messages.ProbePending
		} else if report.Unsent[prober.work] == "" {
			own := report.Results[messages.ResultKey{ProberID: prober.work.ID, MemberID: memberID}]
			result.State, result.Detail = own.State, own.Detail
		}
		results = append(results, result)
	}
	s.work.Results = with(s.work.Results, memberID, results)
}
