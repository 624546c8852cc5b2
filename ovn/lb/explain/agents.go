package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
)

// agentHealth is health for a member that host agents probe.
func (e *explainer) agentHealth(member messages.Member) {
	w := health.AgentWitnesses(member, e.pool, e.stored.Intent, e.world)
	var heard, silent []string
	for _, result := range w.Agents {
		if result.State == "" {
			silent = append(silent, result.Host)
			continue
		}
		detail := cmp.Or(result.Detail, "not probed yet")
		if result.State == messages.ProbeUnanswered && e.shutsOut(result, member, w.Port) {
			detail += "; its security group does not admit " + result.Source.String()
		}
		heard = append(heard, result.Host+": "+detail)
	}
	monitor := e.pool.AgentMonitor()
	subject := fmt.Sprintf("its %s check on %s", monitor.Type, member.MonitorEndpoint())
	if monitor.Type == messages.MonitorPing {
		subject = fmt.Sprintf("its PING check on %s", member.MonitorEndpoint().Addr())
	}
	results := strings.Join(heard, ", ")
	switch v := w.Judge(e.stored.VerdictOf(member.ID), 0); {
	case v.Reason == health.ReasonOutOfReach:
		e.blocked(true, "%s cannot be made: that address is neither in the member's own tenant subnet, "+
			"nor on a port of this project behind the load balancer's routers", subject)
		return
	case v.Reason == health.ReasonUnprobeable:
		e.note(true, "nothing checks it, because %s lies beyond the subnets that host agents probe in", member.Address)
		return
	case v.Reason == health.ReasonPortDown && w.Port.Disabled:
		e.down(health.Verdict{Down: true, Reason: health.ReasonPortDisabled}, w)
	case v.Reason == health.ReasonAgentsRejected || v.Reason == health.ReasonAgentsUnanswered:
		e.blocked(true, "%s fails (%s)", subject, cmp.Or(results, "as the host agents last reported"))
		e.note(v.Reason == health.ReasonAgentsUnanswered && e.listed[e.Endpoint],
			"it is still sent traffic, because the pool has no healthier member and only the probes may be lost")
	case v.Down:
		e.down(v, w)
	default:
		doubted := slices.ContainsFunc(w.Agents, func(result messages.AgentResult) bool { return result.State != messages.ProbePassing })
		e.confirm(len(heard) > 0, !doubted, "%s gives (%s)", subject, results)
		e.note(v.Reason == health.ReasonUnprobed && !e.unproven(), "it has not passed a check yet, and counts as healthy until it fails")
		if v.Reason == health.ReasonPassing {
			e.checked("its probe")
		}
	}
	e.note(len(w.Agents) == 0 && !e.pool.Proxied(), "no host agent has a port in its subnet yet; `ovnlb agents` says why")
	e.note(len(silent) > 0, "no result comes from the host agent on %s", strings.Join(silent, " or "))
}

// shutsOut reports whether the security groups of a member's port drop an agent's probes, and if so
// adds the command that admits them.
func (e *explainer) shutsOut(result messages.AgentResult, member messages.Member, port observed.Port) bool {
	groups, read := e.evidence.Ports[port.ID]
	target, kind := member.MonitorEndpoint(), e.pool.AgentMonitor().Type
	if !read || target.Addr() != member.Address || kind == messages.MonitorUDP {
		return false
	}
	protocol, rule := messages.TCP, fmt.Sprint("tcp --dst-port ", target.Port())
	if kind == messages.MonitorPing {
		protocol, rule = "icmp4", "icmp"
		if target.Addr().Is6() {
			protocol, rule = "icmp6", "ipv6-icmp"
		}
	}
	a := paths.Admit(groups, protocol, target)
	for _, prefix := range a.Prefixes {
		a.Filtered = a.Filtered && !prefix.Contains(result.Source)
	}
	if !a.Filtered || len(a.Obscure) > 0 {
		return false
	}
	if len(groups.IDs) > 0 && messages.ValidID(groups.IDs[0]) {
		_, subnet, _ := locate.ProbeSubnet(e.stored.Intent, member, e.world)
		remedy := fmt.Sprintf(
			"openstack security group rule create --ingress --ethertype %s --protocol %s --remote-ip %s %s",
			map[bool]string{true: "IPv4", false: "IPv6"}[target.Addr().Is4()], rule, subnet.Prefix, groups.IDs[0])
		if !slices.Contains(e.Remedies, remedy) {
			e.Remedies = append(e.Remedies, remedy)
		}
	}
	return true
}
