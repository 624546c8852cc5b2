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
				address := backend[:strings.LastIndexByte(backend, ':')]
				attached, checked := len(row.Networks)+len(row.Routers) > 0, slices.Contains(row.Checks, front)
				switch {
				case checked && !attached && row.Mappings[address] != "":
					have.set(true, row.Protocol, "probes", backend)
				case checked && attached && len(row.Mappings) == 0:
					have.set(row.Routers, row.Protocol, "keeps connections to", backend)
				default:
					have.set(backend, row.Protocol, "serves", front)
				}
			}
		}
	}
	return have
}

func (w *world) servesTCP(lb *cloud.LoadBalancer) bool {
	for name := range w.rendered(lb) {
		if strings.HasPrefix(name, "tcp backends of") {
			return true
		}
	}
	return false
}

// auxiliary expects every member that is out of vips to be probed, and to keep its TCP connections.
func (w *world) auxiliary(lb *cloud.LoadBalancer) facts {
	want := facts{}
	_, routers := w.reach(lb)
	routers = w.withoutRivals(lb, routers)
	hasGateway := slices.ContainsFunc(routers, func(router string) bool { return w.gatewayOf(router).ID != "" })
	for _, pool := range lb.Pools {
		open := slices.ContainsFunc(lb.Listeners, func(l *cloud.Listener) bool {
			return l.Pool == pool && !bool(l.Disabled)
		})
		if !open || bool(lb.Disabled || pool.Disabled) || isSCTP(pool) {
			continue
		}
		for _, member := range pool.Members {
			backend, port := endpoint(member.Address, member.Port), w.portOf(lb, member)
			if slices.Contains(w.backends(lb, pool, isIPv6(member.Address)), backend) {
				continue
			}
			probed := monitored(pool) && !bool(member.Disabled) && port.ID != ""
			if probed {
				want.set(true, strings.ToLower(pool.Protocol), "probes", backend)
			}
			if pool.Protocol == "TCP" && (hasGateway || len(routers) > 0 && !w.servesTCP(lb)) {
				want.set(routers, "tcp", "keeps connections to", backend)
			}
		}
	}
	return want
}
