package migrations

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
)

// evidence is all that a load balancer is judged by.
type evidence struct {
	Source    messages.Source
	Migration messages.Migration
	// Intent is the load balancer as ovnlb would have it, and Refusals are what ovnlb would refuse in a new one like it.
	Intent   intent.Intent
	Refusals []string
	// Ports are the amphorae's, and Groups the members'.
	Ports  []messages.Port
	Groups map[locate.Site]observed.SecurityGroups
	// HolderKnown means that an amphora has the VIP by its own word or by OVN's.
	HolderKnown bool
}

type verdict struct{ messages.Survey }

func (v *verdict) block(when bool, format string, arguments ...any) {
	if when {
		v.Blockers = append(v.Blockers, fmt.Sprintf(format, arguments...))
	}
}

func (v *verdict) differ(when bool, format string, arguments ...any) {
	if when {
		v.Differences = append(v.Differences, fmt.Sprintf(format, arguments...))
	}
}

func judge(e evidence) messages.Survey {
	v := &verdict{messages.Survey{Migration: e.Migration}}
	v.block(e.Source.Provisioning == messages.Failed, "it is in ERROR: fail it over first")
	switch from := e.Migration.From; {
	case from == messages.ProviderOVN:
		v.judgeOVN(e)
	case slices.Contains(messages.AmphoraProviders, from):
		v.judgeAmphora(e)
	default:
		v.block(true, "only load balancers of the amphora and of the provider ovn can move, and this is one of %.80q", from)
	}
	return v.Survey
}

// judgeOVN lets pass what the provider ovn has accepted and ignored, unless ovnlb would act on it.
func (v *verdict) judgeOVN(e evidence) {
	grouped := len(e.Intent.VIPSettings.GroupIDs) > 0
	v.block(grouped, "its vip_sg_ids have no effect now, and would close its listeners: have the tenant remove them")
	for _, refusal := range e.Refusals {
		v.differ(!grouped, "this stays without effect: %s", refusal)
	}
	for _, pool := range e.Intent.Pools {
		v.block(pool.Monitored() && (pool.Monitor.Type == messages.MonitorUDP) != (pool.Protocol == messages.UDP) && pool.Monitor.Type != "",
			"OVN probes pool %s with the pool's protocol, and ovnlb would use the monitor's: have the tenant give it a monitor that fits", pool.ID)
	}
}

func (v *verdict) judgeAmphora(e evidence) {
	source, m := e.Source, e.Migration
	v.Blockers = append(v.Blockers, e.Refusals...)
	v.block(source.SRIOV, "it uses SR-IOV, which ovnlb lacks: leave it on the amphora")
	unready := slices.ContainsFunc(source.Amphorae, func(a messages.SourceAmphora) bool { return !a.Ready })
	v.block(len(source.Amphorae) == 0 || unready || len(m.Amphorae) != len(source.Amphorae),
		"not all its amphorae are in service, with their ports: fail it over first")
	// A guess could send the open connections to the amphora that does not have them.
	unsure := len(source.Amphorae) > 1 && !e.HolderKnown
	v.block(unsure && source.Asked, "neither OVN nor its amphorae say which of them has the VIP: run this on a controller that reaches the amphorae")
	v.differ(unsure && !source.Asked, "OVN does not know which of its amphorae has the VIP, so start needs a controller that reaches them")
	v.differ(source.ComputeFlavor != "", "its flavor's compute_flavor %s has no counterpart, so it gets proxies of the default size", source.ComputeFlavor)
	v.differ(e.Intent.ZoneName != "" && len(e.Intent.Zones) == 0, "its availability zone names no compute_zone, so its proxies may be in any zone")
	v.differ(slices.ContainsFunc(m.VIPs, netip.Addr.Is6), "its open IPv6 connections end when it moves")
	v.differ(m.Distributed, "its floating IP will go through the gateway, and a connection that is silent for all of --idle meanwhile is reset")
	v.differ(m.Held, "its VIP has no router, so one proxy holds the address, and the other stands by")
	for _, listener := range e.Intent.Listeners {
		v.differ(listener.Forwarded() && listener.Settings.ConnectionLimit > 0,
			"connection_limit on port %d will hold for the listener, and not for each member", listener.Port)
	}
	for _, pool := range e.Intent.Pools {
		v.differ(!pool.Monitored() && len(pool.Members) > 0, "pool %s has no health monitor, so nothing checks that its members' own firewalls admit the proxies", pool.ID)
		for _, member := range pool.Members {
			v.judgeGroups(e, pool, member)
		}
	}
}

// judgeGroups looks for a member that admits the amphorae, and might not admit other addresses of their subnet.
func (v *verdict) judgeGroups(e evidence, pool messages.Pool, member messages.Member) {
	subnet := e.Intent.Subnets[member.SubnetID].Prefix
	admitted := paths.Admit(e.Groups[locate.Site{NetworkID: e.Intent.NetworkOf(member), Address: member.Address}], pool.Protocol, member.Endpoint())
	whole := func(prefix netip.Prefix) bool {
		return prefix.Bits() <= subnet.Bits() && prefix.Contains(subnet.Addr())
	}
	if member.Disabled || !admitted.Filtered || slices.ContainsFunc(admitted.Prefixes, whole) {
		return
	}
	for _, port := range e.Ports {
		own, has := port.AddressIn(member.SubnetID)
		byAddress := slices.ContainsFunc(admitted.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(own.Address) })
		byGroup := slices.ContainsFunc(admitted.Groups, func(id string) bool { return slices.Contains(port.GroupIDs, id) })
		if has && (byAddress || byGroup) {
			v.block(true, "the security groups of member %s admit the amphora's %s, and not the rest of its subnet: "+
				"have the tenant run `openstack security group rule create --protocol %s --dst-port %d --remote-ip %s GROUP`",
				member.Endpoint(), own.Address, pool.Protocol, member.Port, subnet)
			return
		}
	}
}

// forOperator turns a refusal that was written for a tenant into advice.
func forOperator(refusal string, e evidence) string {
	cause, _, _ := strings.Cut(refusal, ": ")
	if strings.Contains(cause, "availability zone") {
		return fmt.Sprintf("%s: give some agents' chassis the availability zone %s", cause, strings.Join(e.Intent.Zones, " or "))
	}
	return cause + ": add hosts, or raise the port quota, [ovnlb] project_proxies or project_ports"
}
