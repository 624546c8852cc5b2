package health

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// OVN knows nothing of these verdicts, so they are stored and take the member out of vips.
const (
	// ReasonAgentsRejected means that the member answers the agents' probes, but not as expected.
	ReasonAgentsRejected Reason = "check_failed"
	// ReasonAgentsUnanswered may be the fault of the agents' hosts or of a security group, so it never
	// removes a pool's last members.
	ReasonAgentsUnanswered Reason = "check_unanswered"
	// ReasonOutOfReach means that the address to probe is not in a network of the load balancer's.
	ReasonOutOfReach Reason = "check_out_of_reach"
)

// AgentWitnesses is like WitnessesOf. Such a member needs no port, since any host of its subnet can be probed.
func AgentWitnesses(member messages.Member, pool messages.Pool, intent intent.Intent, facts observed.Facts) Witnesses {
	w := Witnesses{ByAgents: true, Agents: facts.AgentResults(member.ID)}
	_, _, w.Mapped = locate.ProbeSubnet(intent, member, facts)
	// While Neutron does not show the subnet, nobody probes the member and nothing is known against it.
	_, known := intent.Subnets[member.SubnetID]
	// A proxy checks a member wherever it would send it traffic.
	w.Mapped = w.Mapped || !known || pool.Proxied()
	w.Beyond = !w.Mapped && member.MonitorEndpoint().Addr() == member.Address && locate.Beyond(intent, member, facts)
	if pool.Proxied() {
		w.Agents = ofReachableProxies(w.Agents, intent.Registered)
	}
	if port, ok := facts.PortAt(intent.NetworkOf(member), member.Address); ok {
		w.Port, w.Host = port, facts.Host(port.ID)
	}
	return w
}

// ofReachableProxies leaves out the proxies that are cut off, unless all are. They carry no traffic, so a member
// that only they reach gets none.
func ofReachableProxies(results []messages.AgentResult, proxies []intent.Proxy) []messages.AgentResult {
	cutOff := func(result messages.AgentResult) bool {
		return slices.ContainsFunc(proxies, func(p intent.Proxy) bool { return p.ID == result.ProberID && p.Unreachable })
	}
	if !slices.ContainsFunc(results, cutOff) {
		return results
	}
	if others := slices.DeleteFunc(slices.Clone(results), cutOff); len(others) > 0 {
		return others
	}
	return results
}

// Unattended reports whether agents should probe the member, and none says that it does.
func (w Witnesses) Unattended() bool {
	return w.ByAgents && messages.Unprobed(w.Agents)
}

// judgeByAgents takes a member for down when every agent that has an opinion says so. Silence is no
// opinion: with every agent silent, the member keeps the verdict that they last gave.
func (w Witnesses) judgeByAgents(was Verdict) Verdict {
	says := func(state messages.ProbeState) bool {
		return slices.ContainsFunc(w.Agents, func(r messages.AgentResult) bool { return r.State == state })
	}
	passing, pending := says(messages.ProbePassing), says(messages.ProbePending)
	decided := !passing && !pending
	switch {
	case !w.Mapped:
		return Verdict{true, ReasonOutOfReach}
	case w.Port.Disabled || w.Port.Link == observed.LinkDown:
		return Verdict{true, ReasonPortDown}
	case decided && says(messages.ProbeFailing):
		return Verdict{true, ReasonAgentsRejected}
	case passing: // A host whose ovn-controller is silent goes on forwarding.
		return Verdict{false, ReasonPassing}
	case w.Host.State == observed.HostSilent, w.Host.State == observed.HostLate && was.Reason == ReasonHostSilent:
		return Verdict{true, ReasonHostSilent}
	case decided && says(messages.ProbeUnanswered):
		return Verdict{true, ReasonAgentsUnanswered}
	case was.Reason == ReasonAgentsRejected || was.Reason == ReasonAgentsUnanswered:
		return was
	case was.Reason == ReasonProbeFailed || was.Down && pending: // It returns once it has passed.
		return Verdict{true, ReasonAgentsUnanswered}
	}
	return Verdict{false, ReasonUnprobed}
}

// SubnetProbes is what agents must probe in one subnet.
type SubnetProbes struct {
	messages.Subnet
	Pools []messages.PoolProbes
}

// AgentProbes returns what agents must probe for a load balancer, by subnet.
func AgentProbes(wanted intent.Intent, facts observed.Facts) (due map[string]SubnetProbes) {
	for _, pool := range wanted.Permitted().Pools {
		if !pool.ProbedByAgents() || pool.Proxied() || intent.SwitchedOff(wanted.LoadBalancer, pool) {
			continue
		}
		if due == nil {
			due = map[string]SubnetProbes{}
		}
		for _, member := range pool.Members {
			id, subnet, ok := locate.ProbeSubnet(wanted, member, facts)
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
