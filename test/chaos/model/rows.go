package model

import (
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func rendered(rows []cloud.Balancer) facts {
	have := facts{}
	for _, row := range rows {
		for front, backends := range row.VIPs {
			have.set(append(split(backends), "(served)"), row.Protocol, "backends of", front)
		}
		for address, source := range row.Mappings {
			have.set(source, row.Protocol, "mapping of", address)
		}
		have.set(row.Options["ct_flush"], row.Protocol, "flushes")
		var checks []string
		for _, front := range row.Checks {
			checks = append(checks, "("+front+")")
		}
		have.set(checks, row.Protocol, "checks")
		have.set(row.Networks, row.Protocol, "networks")
		have.set(row.Routers, row.Protocol, "routers")
		have.set(split(row.ExternalIDs["neutron:vip_fip"]+","+row.ExternalIDs["neutron:additional_vip_fips"]), row.Protocol, "floating IPs")
	}
	return have
}

func (w *world) rendered(lb *cloud.LoadBalancer) facts {
	want := facts{}
	networks, routers := w.reach(lb)
	routers = w.withoutRivals(lb, routers)
	for _, protocol := range protocols(lb) {
		want.set(networks, protocol, "networks")
		want.set(routers, protocol, "routers")
		want.set(w.floatingIPs(lb), protocol, "floating IPs")
	}
	for _, listener := range lb.Listeners {
		if listener.Pool == nil || lb.Disabled || listener.Disabled || listener.Pool.Disabled {
			continue
		}
		for _, front := range w.fronts(lb) {
			if backends := w.backends(lb, listener.Pool, isIPv6(front)); backends != nil {
				want.set(append(backends, "(served)"), strings.ToLower(listener.Protocol), "backends of", endpoint(front, listener.Port))
				if listener.Protocol == "UDP" {
					want.set(true, "udp", "flushes")
				}
			}
		}
	}
	checks := map[string][]string{}
	for _, pool := range lb.Pools {
		if protocol := strings.ToLower(pool.Protocol); monitored(pool) {
			checks[protocol] = append(checks[protocol], w.checks(lb, pool)...)
			want.set(checks[protocol], protocol, "checks")
			w.addMappings(want, lb, pool)
		}
	}
	return want
}

// backends lists each member as often as its share of the traffic asks. It knows nothing of the
// cap on repeats, so weights must be small.
func (w *world) backends(lb *cloud.LoadBalancer, pool *cloud.Pool, ipv6 bool) (endpoints []string) {
	members := slices.DeleteFunc(slices.Clone(pool.Members), func(m *cloud.Member) bool {
		return bool(m.Disabled) || isIPv6(m.Address) != ipv6 || *m.Weight == 0
	})
	primaryUp := slices.ContainsFunc(members, func(m *cloud.Member) bool {
		return !m.Backup && w.memberStatus(lb, pool, m) != messages.Down
	})
	if primaryUp {
		members = slices.DeleteFunc(members, func(m *cloud.Member) bool { return m.Backup })
	}
	members = w.withoutFailed(lb, pool, members)
	unit := 256
	for slices.ContainsFunc(members, func(m *cloud.Member) bool { return *m.Weight%unit != 0 }) {
		unit--
	}
	for _, m := range members {
		endpoints = append(endpoints, slices.Repeat([]string{endpoint(m.Address, m.Port)}, *m.Weight/unit)...)
	}
	return endpoints
}

func (w *world) checks(lb *cloud.LoadBalancer, pool *cloud.Pool) (checks []string) {
	for _, front := range w.fronts(lb) {
		for _, listener := range lb.Listeners {
			if listener.Pool == pool {
				checks = append(checks, "("+endpoint(front, listener.Port)+")")
			}
		}
		if pool.ListenerID == "" {
			checks = append(checks, "()")
		}
	}
	return checks
}

func (w *world) addMappings(want facts, lb *cloud.LoadBalancer, pool *cloud.Pool) {
	bracket := func(address string) string { return strings.TrimSuffix(endpoint(address, 0), ":0") }
	for _, member := range pool.Members {
		port := w.portOf(lb, member)
		source := w.firstPort(func(p cloud.Port) bool { return p.Name == probePortName(w.homeOf(lb, member)) })
		if !member.Disabled && port.ID != "" && source.ID != "" {
			want.set(port.ID+":"+bracket(source.Address()), strings.ToLower(pool.Protocol), "mapping of", bracket(member.Address))
		}
	}
}

// reach lists the networks and routers that must carry the load balancer.
func (w *world) reach(lb *cloud.LoadBalancer) (networks, routers []string) {
	var subnets []string
	families := map[bool]bool{}
	for _, vip := range vips(lb) {
		subnets, families[isIPv6(vip.Address)] = append(subnets, vip.SubnetID), true
	}
	for _, pool := range lb.Pools {
		for _, member := range pool.Members {
			subnets = append(subnets, subnetOf(lb, member))
		}
	}
	interfaces := slices.DeleteFunc(slices.Clone(w.ports), func(p cloud.Port) bool { return p.DeviceOwner != "network:router_interface" })
	for _, port := range interfaces {
		if slices.Contains(subnets, port.SubnetID()) {
			routers = append(routers, port.DeviceID)
		}
	}
	for _, port := range interfaces {
		if slices.Contains(routers, port.DeviceID) && families[isIPv6(port.Address())] {
			subnets = append(subnets, port.SubnetID())
		}
	}
	for _, id := range subnets {
		subnet := w.neutron.Subnet(id)
		owns := func(owner string) bool {
			return w.firstPort(func(p cloud.Port) bool { return p.NetworkID == subnet.NetworkID && p.DeviceOwner == owner }).ID != ""
		}
		if subnet.ID != "" && (!subnet.Provider || owns("network:router_interface") && !owns("network:router_gateway")) {
			networks = append(networks, subnet.NetworkID)
		}
	}
	return distinct(networks), distinct(routers)
}
