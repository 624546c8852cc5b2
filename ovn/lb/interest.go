package lb

import (
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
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

// BackendInterest returns the key of the load balancers that probe this backend.
func BackendInterest(b observed.Backend) Interest {
	key := Interest{Topic: OnBackend, Name: b.PortID, Address: b.Endpoint.Addr(), Port: b.Endpoint.Port()}
	for i, protocol := range messages.Protocols {
		if protocol == b.Protocol {
			key.Protocol = uint8(i)
		}
	}
	return key
}

// AppendInterests adds what a load balancer depends on, possibly with repeats.
func AppendInterests(interests []Interest, rows []stored.Row, decoded stored.Stored) []Interest {
	intent := proxies.Relayed(decoded.Intent)
	for _, vip := range intent.VIPs {
		interests = append(interests, Interest{Topic: OnVIPPort, Name: vip.PortID})
	}
	var networks []string
	if decoded.Origin == stored.Stamped {
		for _, s := range locate.Sites(intent) {
			networks = append(networks, s.NetworkID)
		}
		for _, subnetID := range intent.Found {
			if networkID := intent.Subnets[subnetID].NetworkID; !slices.Contains(networks, networkID) {
				networks = append(networks, networkID)
			}
		}
	} else {
		networks = stored.CountedNetworks(rows)
	}
	for _, networkID := range networks {
		interests = append(interests, Interest{Topic: OnNetwork, Name: networkID})
	}

	for _, front := range intent.Fronts {
		interests = append(interests, Interest{Topic: OnProbes, Name: front.SubnetID})
	}
	for _, listener := range decoded.Intent.Listeners {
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
		} else if pool.Monitored() || len(decoded.Checked) > 0 {
			probing = true
			interests = appendProbeInterests(interests, intent, pool, rows, networks)
		}
	}
	// Members' ports matter only for mappings and for NAT.
	if probing || decoded.Exposed {
		members := locate.MemberSites(intent)
		if decoded.Origin != stored.Stamped {
			members = guessMemberSites(rows, intent)
		}
		for _, member := range members {
			interests = append(interests, Interest{Topic: OnMember, Name: member.NetworkID, Address: member.Address})
		}
	}
	return interests
}

func appendProbeInterests(interests []Interest, intent intent.Intent, pool messages.Pool, rows []stored.Row, networks []string) []Interest {
	var lastSubnet string
	var lastSource netip.Addr
	for _, member := range pool.Members {
		if subnetID := intent.SubnetOf(member); subnetID != lastSubnet {
			lastSubnet = subnetID
			interests = append(interests, Interest{Topic: OnProbes, Name: subnetID})
		}
		for _, row := range rows {
			portID, source := stored.ParseMapping(row.Mappings[stored.Bracketed(member.Address)])
			if portID == "" {
				continue
			}
			interests = append(interests, BackendInterest(observed.Backend{PortID: portID, Endpoint: member.Endpoint(), Protocol: pool.Protocol}))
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
