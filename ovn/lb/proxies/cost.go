package proxies

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
)

// ProbersPerSubnet is how many agents probe each subnet.
const ProbersPerSubnet = 2

// Cost is what a load balancer takes of all that projects share.
type Cost struct{ Proxies, Ports int }

// CostOf counts the probers' ports in full, although load balancers share them.
func CostOf(balancer messages.LoadBalancer) (cost Cost) {
	var probed []string
	for _, pool := range balancer.Pools {
		if !pool.Proxied() && pool.ProbedByAgents() {
			for _, member := range pool.Members {
				probed = append(probed, member.SubnetID)
			}
		}
	}
	if balancer.NeedsProxies() {
		cost.Proxies = intent.Intent{LoadBalancer: balancer}.ProxyCount()
	}
	cost.Ports = cost.Proxies*len(NamedSubnets(balancer)) + ProbersPerSubnet*len(sets.Sorted(probed))
	return cost
}

// NamedSubnets lists those of the VIPs and of the proxied members, which needs no facts.
func NamedSubnets(balancer messages.LoadBalancer) []string {
	ids, families := proxiedSubnets(intent.Intent{LoadBalancer: balancer}), map[bool]bool{}
	for _, vip := range balancer.VIPs {
		if !families[vip.Address.Is4()] {
			ids, families[vip.Address.Is4()] = append(ids, vip.SubnetID), true
		}
	}
	return sets.Sorted(ids)
}
