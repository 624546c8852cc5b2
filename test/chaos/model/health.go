package model

import (
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func portsDown(c *cloud.Cloud) map[string]bool {
	down := map[string]bool{}
	for _, row := range c.NB.Select("Logical_Switch_Port", ovsdb.Equal("up", false)) {
		down[row.Text("name")] = true
	}
	return down
}

func portsOnSilentHosts(c *cloud.Cloud) map[string]bool {
	silent := map[string]bool{}
	for _, global := range c.SB.Select("SB_Global") {
		for _, host := range c.SB.Select("Chassis_Private", ovsdb.Condition{"nb_cfg", "!=", global["nb_cfg"]}) {
			for _, row := range c.SB.Select("Port_Binding", ovsdb.Equal("chassis", host["chassis"])) {
				silent[row.Text("logical_port")] = true
			}
		}
	}
	return silent
}

func isSCTP(pool *cloud.Pool) bool { return pool.Protocol == "SCTP" }

// withoutFailed takes out the members that OVN would go on using although they are in ERROR.
func (w *world) withoutFailed(lb *cloud.LoadBalancer, pool *cloud.Pool, members []*cloud.Member) []*cloud.Member {
	if !monitored(pool) || isSCTP(pool) {
		return members
	}
	pinned := pool.Protocol == "UDP" || slices.ContainsFunc(lb.Pools, func(other *cloud.Pool) bool {
		return other.Protocol == pool.Protocol && other.Persistence != nil
	})
	healthy := func(m *cloud.Member) bool { return w.memberStatus(lb, pool, m) != messages.Down }
	off := func(m *cloud.Member) bool { return w.off[w.portOf(lb, m).ID] }
	silent := func(m *cloud.Member) bool { return w.silent[w.portOf(lb, m).ID] && !off(m) }
	anyHealthy, anySilent := slices.ContainsFunc(members, healthy), slices.ContainsFunc(members, silent)
	return slices.DeleteFunc(members, func(m *cloud.Member) bool {
		if silent(m) {
			return anyHealthy
		}
		return off(m) || !healthy(m) && pinned && (anyHealthy || anySilent)
	})
}

// auxiliary describes what a load balancer's auxiliary rows do.
func auxiliary(rows []cloud.Balancer) facts {
	have := facts{}
	for _, row := range rows {
		for front, backends := range row.VIPs {
			for _, backend := range split(backends) {
				address := backend[:max(0, strings.LastIndexByte(backend, ':'))]
				attached, checked := len(row.Networks)+len(row.Routers) > 0, slices.Contains(row.Checks, front)
				switch {
				case checked && !attached && row.Mappings[address] != "":
					have.set(true, row.Protocol, "probes", backend)
				case front == "127.0.0.1" || front == "::1":
					have.set(row.Routers, row.Protocol, "translates fragments from", backend)
				case attached && checked && len(row.Mappings) == 0 && row.Protocol != "sctp", attached && isLoopback(front):
					have.set(row.Routers, row.Protocol, "keeps connections to", backend)
				default:
					have.set(backend, row.Protocol, "serves", front)
				}
			}
		}
	}
	return have
}

func isLoopback(front string) bool {
	return strings.HasPrefix(front, "127.0.0.1:") || strings.HasPrefix(front, "[::1]:")
}

func (w *world) serves(lb *cloud.LoadBalancer, protocol string) bool {
	for name := range w.rendered(lb) {
		if strings.HasPrefix(name, protocol+" backends of") {
			return true
		}
	}
	return false
}

// auxiliary expects every member that is out of vips to be probed, and to keep its connections. It
// expects gateways to translate the fragments of UDP and SCTP members that can have clients outside.
func (w *world) auxiliary(lb *cloud.LoadBalancer) facts {
	want := facts{}
	_, routers := w.reach(lb)
	routers = w.withoutRivals(lb, routers)
	gateways := slices.DeleteFunc(slices.Clone(routers), func(router string) bool { return w.gatewayOf(router).ID == "" })
	exposed := len(w.floatingIPs(lb)) > 0 || w.hasProviderVIP(lb)
	for _, pool := range lb.Pools {
		open := slices.ContainsFunc(lb.Listeners, func(l *cloud.Listener) bool {
			return l.Pool == pool && !bool(l.Disabled)
		})
		if !open || bool(lb.Disabled || pool.Disabled) {
			continue
		}
		protocol := strings.ToLower(pool.Protocol)
		for _, member := range pool.Members {
			ipv6 := isIPv6(member.Address)
			fronted := slices.ContainsFunc(w.fronts(lb), func(front string) bool { return isIPv6(front) == ipv6 })
			if protocol != "tcp" && fronted && len(gateways) > 0 && (ipv6 || exposed) {
				want.set(gateways, protocol, "translates fragments from", member.Address)
			}
			backend, port := endpoint(member.Address, member.Port), w.portOf(lb, member)
			if slices.Contains(w.backends(lb, pool, ipv6), backend) {
				continue
			}
			probed := monitored(pool) && !isSCTP(pool) && !bool(member.Disabled) && port.ID != ""
			if probed {
				want.set(true, protocol, "probes", backend)
			}
			if protocol != "udp" && (len(gateways) > 0 || len(routers) > 0 && !w.serves(lb, protocol)) {
				want.set(routers, protocol, "keeps connections to", backend)
			}
		}
	}
	return want
}
