package ovn

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
)

// ProviderPort is a switch port that is named like one of a provider's.
type ProviderPort struct {
	ID, Name, Owner string
	HasDevice       bool
	// Marked means that its device id is a load balancer's, which says more than a name does.
	Marked bool
	Local  bool // a localport
	// Used means that some load balancer depends on it, as a VIP or as the source of probes.
	Used bool
}

// ProviderPorts returns the ports with these Neutron names, or with no names all of them.
func (v View) ProviderPorts(names ...string) (ports []ProviderPort) {
	add := func(namesakes []*port) {
		for _, p := range namesakes {
			ports = append(ports, ProviderPort{
				ID: p.id, Name: p.label, Owner: p.owner, HasDevice: p.hasDevice, Marked: p.balancerDevice,
				Local: p.kind == "localport", Used: v.used(p, namesakes),
			})
		}
	}
	for _, name := range names {
		add(v.north.labelled[name])
	}
	if len(names) == 0 {
		for _, namesakes := range v.north.labelled {
			add(namesakes)
		}
	}
	return ports
}

func (v View) used(p *port, namesakes []*port) bool {
	wanted := func(interest lb.Interest) bool { return len(v.north.interestedIn(interest)) > 0 }
	for where := range p.locations {
		if wanted(lb.Interest{Topic: lb.OnSource, Name: where.networkID, Address: where.address}) {
			return true
		}
	}
	subnetID, probes := messages.ProbePortOf(p.label, p.owner)
	outranked := slices.ContainsFunc(namesakes, func(other *port) bool {
		_, genuine := messages.ProbePortOf(other.label, other.owner)
		return genuine && other.switchName == p.switchName && other.id < p.id
	})
	return probes && !outranked && wanted(lb.Interest{Topic: lb.OnProbes, Name: subnetID}) ||
		wanted(lb.Interest{Topic: lb.OnVIPPort, Name: p.id})
}
