package driver

import (
	"context"
	"slices"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

const useOVNLB = `, or make the load balancer with the provider "ovnlb"`

func (d Driver) admitMonitor(monitor models.Monitor) error {
	kind := messages.MonitorType(monitor.Type)
	switch known := slices.Contains(messages.MonitorTypes, kind); {
	case kind == messages.MonitorTCP || kind == messages.MonitorUDP || known && d.provider == messages.ProviderOVNLB:
		return nil
	case known:
		return messages.Unsupported("the OVN provider does not support health monitors of type %.40q: "+
			"use TCP or UDP-CONNECT"+useOVNLB, kind)
	}
	return messages.Unsupported("the OVN provider does not support health monitors of type %.40q: "+
		"use TCP or UDP-CONNECT", kind)
}

func (d Driver) admitMonitorTarget(member messages.Member) error {
	switch set := member.MonitorAddress.IsValid(); {
	case d.provider != messages.ProviderOVNLB && (set || member.MonitorPort != 0):
		return messages.Unsupported("the OVN provider does not support monitor_address or monitor_port: " +
			"leave them out, and the member's own address and port are probed" + useOVNLB)
	case set && !messages.Probeable(member.MonitorAddress):
		return messages.Unsupported("monitor_address %s cannot be probed: "+
			"it must be a unicast address in one of your subnets", member.MonitorAddress)
	}
	return nil
}

// admitProbing is for a pool whose monitor is new or starts probing.
func (d Driver) admitProbing(ctx context.Context, pool messages.Pool) error {
	pool.Monitor = new(*pool.Monitor)
	pool.Monitor.Disabled = false
	switch {
	case d.provider == messages.ProviderOVNLB && pool.ProbedByAgents():
		return d.requireAgent(ctx)
	case pool.Protocol == messages.SCTP:
		return messages.Unsupported("the OVN provider does not support health monitors on SCTP pools, " +
			"because OVN cannot probe SCTP")
	}
	return nil
}

// admitHandover covers members that would move a pool's probing from OVN to the agents. Once a pool
// is theirs, its members can be changed while they are silent.
func (d Driver) admitHandover(ctx context.Context, pool messages.Pool, members []messages.Member) error {
	if pool.ProbedByAgents() || d.provider != messages.ProviderOVNLB {
		return nil
	}
	if pool.Members = members; !pool.ProbedByAgents() {
		return nil
	}
	return d.requireAgent(ctx)
}

func (d Driver) requireAgent(ctx context.Context) error {
	if d.Agents.AnyLive(ctx) {
		return nil
	}
	return messages.Unsupported("this health monitor needs a host agent, and none is connected: " +
		"use the pool's own TCP or UDP-CONNECT check without monitor_address and monitor_port, " +
		"or ask your cloud's operator to run `ovnlb host-agent`")
}
