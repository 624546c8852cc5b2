package ovn

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// SetAgentResults replaces what host agents say about some members, by member id, and wakes the
// load balancers named. A member with no results is forgotten.
func (d *Databases) SetAgentResults(results map[string][]messages.AgentResult, loadBalancerIDs []string) {
	notice := Notice{AgentResults: true}
	for _, id := range loadBalancerIDs {
		notice.Wakes = append(notice.Wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseHealth})
	}
	d.mu.Lock()
	if d.agents == nil {
		d.agents = map[string][]messages.AgentResult{}
	}
	for id, own := range results {
		d.agents[id] = own
		if len(own) == 0 {
			delete(d.agents, id)
		}
	}
	d.revision++
	d.mu.Unlock()
	d.notify(notice)
}

func (v View) AgentResults(memberID string) []messages.AgentResult { return v.agents[memberID] }

// MembersWithAgentResults lists the ids of those that have any.
func (v View) MembersWithAgentResults() []string { return slices.Collect(maps.Keys(v.agents)) }

// Demand is what all load balancers need of host agents.
type Demand struct {
	Subnets map[string]health.SubnetProbes
	// Owners has the load balancer of each monitor.
	Owners map[string]string
	// Uncertain means that some rows of the provider ovnlb cannot be read, and may need more than this.
	Uncertain bool
}

// UsersOf lists the load balancers that have members probed from a subnet.
func (d Demand) UsersOf(subnetID string) (loadBalancerIDs []string) {
	for _, pool := range d.Subnets[subnetID].Pools {
		loadBalancerIDs = append(loadBalancerIDs, d.Owners[pool.Monitor.ID])
	}
	return slices.Compact(loadBalancerIDs)
}

// AgentDemand gives the same answer, in the same order, on every daemon.
func (v View) AgentDemand() Demand {
	var ids []string
	for id, b := range v.north.withAgents {
		if b.stored.Intent.Provider == messages.ProviderOVNLB {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	demand := Demand{Subnets: map[string]health.SubnetProbes{}, Owners: map[string]string{}}
	for _, id := range ids {
		decoded := v.Stored(id)
		demand.Uncertain = demand.Uncertain || decoded.Origin != stored.Stamped
		for subnetID, own := range health.AgentProbes(decoded.Intent, v) {
			for _, pool := range own.Pools {
				demand.Owners[pool.Monitor.ID] = id
			}
			own.Pools = append(demand.Subnets[subnetID].Pools, own.Pools...)
			demand.Subnets[subnetID] = own
		}
	}
	return demand
}

// AgentPort is a Neutron port for one host's agent.
type AgentPort struct {
	ID, Host, ProjectID, NetworkID, MAC string
	Addresses                           []netip.Addr
	// SubnetID is set for a prober's port, and Proxy for a proxy's.
	SubnetID string
	Proxy    messages.ProxySite
}

// ProberPorts lists the ports that are named like one, lowest id first. A tenant can name a port so
// too, and only the project tells which are ours.
func (v View) ProberPorts() []AgentPort {
	return v.agentPorts(messages.ProberOwner, func(name string) (port AgentPort, ok bool) {
		port.SubnetID, port.Host, ok = messages.ProberPortOf(name)
		return port, ok
	})
}

func (v View) agentPorts(owner string, parse func(name string) (AgentPort, bool)) (ports []AgentPort) {
	for p := range v.north.agentPorts {
		port, ok := parse(p.label)
		if !ok || p.owner != owner {
			continue
		}
		port.ID, port.ProjectID, port.NetworkID = p.id, p.projectID, observed.NetworkOf(p.switchName)
		for _, text := range p.addresses {
			if mac, _, found := strings.Cut(text, " "); found {
				port.MAC = mac
			}
		}
		for where := range p.locations {
			port.Addresses = append(port.Addresses, where.address)
		}
		ports = append(ports, port)
	}
	slices.SortFunc(ports, func(a, b AgentPort) int { return cmp.Compare(a.ID, b.ID) })
	return ports
}

// AddressIn returns the port's address in a subnet, with the length of that subnet's prefix.
func (p AgentPort) AddressIn(subnet messages.Subnet) (netip.Prefix, bool) {
	i := slices.IndexFunc(p.Addresses, subnet.Prefix.Contains)
	if i < 0 || p.NetworkID != subnet.NetworkID || p.MAC == "" {
		return netip.Prefix{}, false
	}
	return netip.PrefixFrom(p.Addresses[i], subnet.Prefix.Bits()), true
}
