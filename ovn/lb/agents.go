package lb

import (
	"maps"
	"slices"

	"ovnlb/messages"
)

// OVN knows nothing of these verdicts, so they are stored and take the member out of vips.
const (
	// reasonAgentsRejected means that the member answers the agents' probes, but not as expected.
	reasonAgentsRejected reason = "check_failed"
	// reasonAgentsUnanswered may be the fault of the agents' hosts or of a security group, so it never
	// removes a pool's last members.
	reasonAgentsUnanswered reason = "check_unanswered"
	// reasonOutOfReach means that the address to probe is not in a network of the load balancer's.
	reasonOutOfReach reason = "check_out_of_reach"
)

// agentWitnesses is like witnessesOf. Such a member needs no port, since any host of its subnet can be probed.
func agentWitnesses(member messages.Member, pool messages.Pool, intent Intent, facts Facts) witnesses {
	w := witnesses{byAgents: true, agents: facts.AgentResults(member.ID)}
	_, _, w.mapped = intent.probeSubnet(member, facts)
	// While Neutron does not show the subnet, nobody probes the member and nothing is known against it.
	_, known := intent.Subnets[member.SubnetID]
	// A proxy checks a member wherever it would send it traffic.
	w.mapped = w.mapped || !known || pool.Proxied()
	if port, ok := facts.PortAt(intent.networkOf(member), member.Address); ok {
		w.port, w.host = port, facts.Host(port.ID)
	}
	return w
}

// judgeByAgents takes a member for down when every agent that has an opinion says so. Silence is no
// opinion: with every agent silent, the member keeps the verdict that they last gave.
func (w witnesses) judgeByAgents(was verdict) verdict {
	says := func(state messages.ProbeState) bool {
		return slices.ContainsFunc(w.agents, func(r messages.AgentResult) bool { return r.State == state })
	}
	passing, pending := says(messages.ProbePassing), says(messages.ProbePending)
	decided := !passing && !pending
	switch {
	case !w.mapped:
		return verdict{true, reasonOutOfReach}
	case w.port.Disabled || w.port.Link == LinkDown:
		return verdict{true, reasonPortDown}
	case decided && says(messages.ProbeFailing):
		return verdict{true, reasonAgentsRejected}
	case w.host.State == HostSilent, w.host.State == HostLate && was.reason == reasonHostSilent:
		return verdict{true, reasonHostSilent}
	case passing:
		return verdict{false, reasonPassing}
	case decided && says(messages.ProbeUnanswered):
		return verdict{true, reasonAgentsUnanswered}
	case was.reason == reasonAgentsRejected || was.reason == reasonAgentsUnanswered:
		return was
	case was.reason == reasonProbeFailed || was.down && pending: // It returns once it has passed.
		return verdict{true, reasonAgentsUnanswered}
	}
	return verdict{false, reasonUnprobed}
}

// probeSubnet returns the subnet from which agents probe a member. An agent's port is inside its subnet,
// where security groups often admit everything. So an address outside the subnet that was named for the member
// must belong to a port of the load balancer's project.
func (intent Intent) probeSubnet(member messages.Member, facts Facts) (string, messages.Subnet, bool) {
	address, named := member.MonitorEndpoint().Addr(), intent.Subnets[member.SubnetID]
	if !messages.Probeable(address) || len(intent.VIPs) == 0 {
		return "", messages.Subnet{}, false
	}
	homes := map[string]messages.Subnet{member.SubnetID: named}
	if !named.Prefix.Contains(address) {
		homes = homesOf(address, intent.routers(facts), facts)
	} else if _, provider := facts.Switch(named.NetworkID); !provider || address == member.Address {
		return member.SubnetID, named, true
	}
	vip, _ := facts.Port(intent.VIPs[0].PortID)
	for _, id := range slices.Sorted(maps.Keys(homes)) {
		if port, ok := facts.PortAt(homes[id].NetworkID, address); ok && port.ProjectID == vip.ProjectID {
			return id, homes[id], true
		}
	}
	return "", messages.Subnet{}, false
}

// SubnetProbes is what agents must probe in one subnet.
type SubnetProbes struct {
	messages.Subnet
	Pools []messages.PoolProbes
}

// AgentProbes returns what agents must probe for a load balancer, by subnet.
func AgentProbes(intent Intent, facts Facts) (due map[string]SubnetProbes) {
	for _, pool := range intent.permitted().Pools {
		if !pool.ProbedByAgents() || pool.Proxied() || switchedOff(intent.LoadBalancer, pool) {
			continue
		}
		if due == nil {
			due = map[string]SubnetProbes{}
		}
		for _, member := range pool.Members {
			id, subnet, ok := intent.probeSubnet(member, facts)
			if !ok || member.Disabled {
				continue
			}
			pools := due[id].Pools
			if len(pools) == 0 || pools[len(pools)-1].Monitor.ID != pool.Monitor.ID {
				pools = append(pools, messages.PoolProbes{Monitor: pool.AgentMonitor()})
			}
			last := &pools[len(pools)-1]
			target := messages.Target{MemberID: member.ID, Endpoint: member.MonitorEndpoint()}
			last.Targets = append(last.Targets, target)
			due[id] = SubnetProbes{subnet, pools}
		}
	}
	return due
}
