package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// Topic is a kind of thing that a load balancer can depend on.
type Topic uint8

const (
	OnChild   Topic = iota // Name is a pool that it holds, or under the provider ovnlb a listener or a policy
	OnVIPPort              // Name is a port
	OnNetwork              // Name is a network with one of its VIPs or members
	OnMember               // a member may have Address on network Name
	OnProbes               // Name is a subnet in which it probes
	OnSource               // it probes from Address on network Name
	OnBackend              // it probes port Name at Address, Port and Protocol
)

// Interest is a key under which a load balancer is found when something changes.
type Interest struct {
	Topic    Topic
	Protocol uint8
	Port     uint16
	Name     string
	Address  netip.Addr
}

// Interest returns the key of the load balancers that probe this backend.
func (b Backend) Interest() Interest {
	key := Interest{Topic: OnBackend, Name: b.PortID, Address: b.Endpoint.Addr(), Port: b.Endpoint.Port()}
	for i, protocol := range messages.Protocols {
		if protocol == b.Protocol {
			key.Protocol = uint8(i)
		}
	}
	return key
}

// AppendInterests adds what a load balancer depends on, possibly with repeats.
func AppendInterests(interests []Interest, rows []Row, stored Stored) []Interest {
	intent := stored.Intent.relayed()
	for _, vip := range intent.VIPs {
		interests = append(interests, Interest{Topic: OnVIPPort, Name: vip.PortID})
	}
	var networks []string
	if stored.Origin == Stamped {
		for _, s := range intent.sites() {
			networks = append(networks, s.networkID)
		}
		for _, subnetID := range intent.Found {
			if networkID := intent.Subnets[subnetID].NetworkID; !slices.Contains(networks, networkID) {
				networks = append(networks, networkID)
			}
		}
	} else {
		networks = countedNetworks(rows)
	}
	for _, networkID := range networks {
		interests = append(interests, Interest{Topic: OnNetwork, Name: networkID})
	}

	for _, front := range intent.Fronts {
		interests = append(interests, Interest{Topic: OnProbes, Name: front.SubnetID})
	}
	for _, listener := range stored.Intent.Listeners {
		if intent.Provider == messages.ProviderOVNLB {
			interests = append(interests, Interest{Topic: OnChild, Name: listener.ID})
		}
		for _, policy := range listener.Policies {
			interests = append(interests, Interest{Topic: OnChild, Name: policy.ID})
		}
	}

	probing := false
	for _, pool := range intent.Pools {
		interests = append(interests, Interest{Topic: OnChild, Name: pool.ID})
		if pool.ProbedByAgents() {
			probing = true
		} else if pool.Monitored() || len(stored.checked) > 0 {
			probing = true
			interests = appendProbeInterests(interests, intent, pool, rows, networks)
		}
	}
	// Members' ports matter only for mappings and for NAT.
	if probing || stored.Exposed {
		members := intent.memberSites()
		if stored.Origin != Stamped {
			members = guessMemberSites(rows, intent)
		}
		for _, member := range members {
			interests = append(interests, Interest{Topic: OnMember, Name: member.networkID, Address: member.address})
		}
	}
	return interests
}

func appendProbeInterests(interests []Interest, intent Intent, pool messages.Pool, rows []Row, networks []string) []Interest {
	var lastSubnet string
	var lastSource netip.Addr
	for _, member := range pool.Members {
		if subnetID := intent.subnetOf(member); subnetID != lastSubnet {
			lastSubnet = subnetID
			interests = append(interests, Interest{Topic: OnProbes, Name: subnetID})
		}
		for _, row := range rows {
			portID, source := parseMapping(row.Mappings[bracketed(member.Address)])
			if portID == "" {
				continue
			}
			interests = append(interests, Backend{portID, member.Endpoint(), pool.Protocol}.Interest())
			if source != lastSource {
				lastSource = source
				for _, networkID := range networks {
					interests = append(interests, Interest{Topic: OnSource, Name: networkID, Address: source})
				}
			}
		}
	}
	return interests
}
