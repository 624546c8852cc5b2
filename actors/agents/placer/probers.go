package placer

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// site is a subnet and a host.
type site struct{ subnetID, host string }

// proberPlan is the ports to create and delete. Neutron's ports are the only record of who probes what.
type proberPlan struct {
	create []site
	remove []ovn.AgentPort
}

// placeProbers gives each subnet its ports on different hosts, choosing the live hosts with the fewest. It
// moves nothing merely to even the load, and takes a port from a subnet that is still probed only when
// enough live agents have theirs. The ports are by subnet. A host that presence does not name counts as silent.
// A host that is not fit for a subnet loses its port there at once, since it would call healthy members dead.
func placeProbers(
	demand ovn.ProbeDemand, ports map[string][]ovn.AgentPort, presence map[string]messages.Presence, fit func(site) bool,
) (p proberPlan) {
	usable, load := map[string][]ovn.AgentPort{}, map[string]int{}
	for _, subnetID := range slices.Sorted(maps.Keys(ports)) {
		subnet, needed := demand.Subnets[subnetID]
		own, spare := ovn.UsableProberPorts(subnet.Subnet, ports[subnetID])
		if usable[subnetID] = own; needed || !demand.Uncertain {
			p.remove = append(p.remove, spare...)
		}
		for _, port := range own {
			load[port.Host]++
		}
	}
	live := slices.Collect(maps.Keys(presence))
	live = slices.DeleteFunc(live, func(host string) bool { return presence[host] != messages.AgentLive })
	for _, subnetID := range slices.Sorted(maps.Keys(demand.Subnets)) {
		var working, others []ovn.AgentPort
		missing := proxies.ProbersPerSubnet
		for _, port := range usable[subnetID] {
			if !fit(site{subnetID, port.Host}) {
				p.remove = append(p.remove, port)
				continue
			}
			if presence[port.Host] == messages.AgentLive && len(working) < proxies.ProbersPerSubnet {
				working = append(working, port)
			} else {
				others = append(others, port)
			}
			if presence[port.Host] != messages.AgentLost {
				missing--
			}
		}
		if len(working) == proxies.ProbersPerSubnet {
			p.remove = append(p.remove, others...)
			continue
		}
		slices.SortFunc(live, func(a, b string) int { return cmp.Or(load[a]-load[b], cmp.Compare(a, b)) })
		for _, host := range live {
			there := slices.ContainsFunc(working, func(port ovn.AgentPort) bool { return port.Host == host })
			if missing > 0 && !there && fit(site{subnetID, host}) {
				p.create = append(p.create, site{subnetID, host})
				load[host]++
				missing--
			}
		}
	}
	return p
}
