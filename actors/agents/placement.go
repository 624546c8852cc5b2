package agents

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// ProbersPerSubnet is how many agents probe each subnet.
const ProbersPerSubnet = 2

// Presence says whether a daemon hears from an agent.
type Presence string

const (
	Live Presence = "live"
	// Silent agents keep their ports, because they are probably restarting.
	Silent Presence = "silent"
	// Lost agents have been silent for so long that others take over their subnets.
	Lost Presence = "lost"
)

// site is a subnet and a host.
type site struct{ subnetID, host string }

// placement is the ports to create and delete. Neutron's ports are the only record of who probes what.
type placement struct {
	create []site
	remove []ovn.AgentPort
}

// place gives each subnet a port on two hosts, choosing the live hosts with the fewest ports. It
// moves nothing merely to even the load, and takes a port from a subnet that is still probed only
// when two live agents have theirs. A host that presence does not name counts as silent.
func place(demand ovn.Demand, ports []ovn.AgentPort, presence map[string]Presence) (p placement) {
	usable, spare := sortOut(demand, ports)
	for _, port := range spare {
		if _, needed := demand.Subnets[port.SubnetID]; needed || !demand.Uncertain {
			p.remove = append(p.remove, port)
		}
	}
	load := map[string]int{}
	for _, own := range usable {
		for _, port := range own {
			load[port.Host]++
		}
	}
	live := slices.Collect(maps.Keys(presence))
	live = slices.DeleteFunc(live, func(host string) bool { return presence[host] != Live })
	for _, subnetID := range slices.Sorted(maps.Keys(demand.Subnets)) {
		var working, others []ovn.AgentPort
		missing := ProbersPerSubnet
		for _, port := range usable[subnetID] {
			if presence[port.Host] == Live && len(working) < ProbersPerSubnet {
				working = append(working, port)
			} else {
				others = append(others, port)
			}
			if presence[port.Host] != Lost {
				missing--
			}
		}
		if len(working) == ProbersPerSubnet {
			p.remove = append(p.remove, others...)
			continue
		}
		slices.SortFunc(live, func(a, b string) int { return cmp.Or(load[a]-load[b], cmp.Compare(a, b)) })
		for _, host := range live {
			there := slices.ContainsFunc(working, func(port ovn.AgentPort) bool { return port.Host == host })
			if missing > 0 && !there {
				p.create = append(p.create, site{subnetID, host})
				load[host]++
				missing--
			}
		}
	}
	return p
}

// sortOut returns by subnet the ports that agents are to use, and apart from them the rest: those
// that nothing needs, that lack an address, or that two daemons have both made.
func sortOut(demand ovn.Demand, ports []ovn.AgentPort) (usable map[string][]ovn.AgentPort, spare []ovn.AgentPort) {
	usable = map[string][]ovn.AgentPort{}
	taken := map[site]bool{}
	for _, port := range ports {
		_, fits := port.AddressIn(demand.Subnets[port.SubnetID].Subnet)
		if at := (site{port.SubnetID, port.Host}); fits && !taken[at] {
			usable[port.SubnetID], taken[at] = append(usable[port.SubnetID], port), true
		} else {
			spare = append(spare, port)
		}
	}
	return usable, spare
}

// roster says who probes what.
type roster struct {
	// assignments and ports are by host.
	assignments map[string]messages.Assignment
	ports       map[string][]Port
	members     map[string]*duty
}

// duty is what is shared by the members of one pool in one subnet.
type duty struct {
	loadBalancerID string
	probers        []prober
}

type prober struct {
	host, portID string
	source       netip.Addr
}

// assign derives each agent's work from the ports that exist.
func assign(demand ovn.Demand, ports []ovn.AgentPort) roster {
	r := roster{map[string]messages.Assignment{}, map[string][]Port{}, map[string]*duty{}}
	usable, _ := sortOut(demand, ports)
	for _, subnetID := range slices.Sorted(maps.Keys(demand.Subnets)) {
		due := demand.Subnets[subnetID]
		var probers []prober
		members := 0
		for _, pool := range due.Pools {
			members += len(pool.Targets)
		}
		for _, port := range usable[subnetID] {
			address, _ := port.AddressIn(due.Subnet)
			work := messages.AgentPort{ID: port.ID, MAC: port.MAC, Address: address, Probes: due.Pools}
			probers = append(probers, prober{port.Host, port.ID, address.Addr()})
			r.ports[port.Host] = append(r.ports[port.Host], Port{port.ID, subnetID, address.Addr(), members})
			r.assignments[port.Host] = messages.Assignment{Ports: append(r.assignments[port.Host].Ports, work)}
		}
		slices.SortFunc(probers, func(a, b prober) int { return cmp.Compare(a.host, b.host) })
		for _, pool := range due.Pools {
			shared := &duty{demand.Owners[pool.Monitor.ID], probers}
			for _, target := range pool.Targets {
				r.members[target.MemberID] = shared
			}
		}
	}
	return r
}
