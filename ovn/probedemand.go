package ovn

import (
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/stored"
)

// ProbeDemand says in which subnets load balancers need host agents to probe their members.
type ProbeDemand struct {
	Subnets map[string]ProbedSubnet
	// Uncertain means that some rows of the provider ovnlb cannot be read, and may need more than this.
	Uncertain bool
}

type ProbedSubnet struct {
	messages.Subnet
	LoadBalancerIDs []string
}

func mayNeedProbers(decoded stored.Stored) bool {
	byProbers := func(pool messages.Pool) bool { return pool.ProbedByAgents() && !pool.Proxied() }
	return decoded.Intent.Provider == messages.ProviderOVNLB &&
		(decoded.Origin != stored.Stamped || slices.ContainsFunc(decoded.Intent.Pools, byProbers))
}

// ProbeDemand reads the rows themselves, so it is complete before any load balancer's actor has run.
func (v View) ProbeDemand() ProbeDemand {
	demand := ProbeDemand{Subnets: map[string]ProbedSubnet{}}
	for _, id := range slices.Sorted(maps.Keys(v.north.probing)) {
		decoded := v.Stored(id)
		demand.Uncertain = demand.Uncertain || decoded.Origin != stored.Stamped
		for subnetID, own := range health.AgentProbes(decoded.Intent, v) {
			demand.Subnets[subnetID] = ProbedSubnet{own.Subnet, append(demand.Subnets[subnetID].LoadBalancerIDs, id)}
		}
	}
	return demand
}

// UsableProberPorts returns those of one subnet's ports that agents are to probe from. The spare ones lack
// an address in the subnet, or are a host's second because two daemons have both made one.
func UsableProberPorts(subnet messages.Subnet, ports []AgentPort) (usable, spare []AgentPort) {
	for _, port := range ports {
		_, fits := port.AddressIn(subnet)
		if fits && !slices.ContainsFunc(usable, func(other AgentPort) bool { return other.Host == port.Host }) {
			usable = append(usable, port)
		} else {
			spare = append(spare, port)
		}
	}
	return usable, spare
}
