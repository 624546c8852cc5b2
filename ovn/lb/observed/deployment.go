package observed

import (
	"net/netip"

	"ovnlb/messages"
)

// Deployment is what a daemon knows about a load balancer's proxies from Neutron's ports and the agents.
type Deployment struct {
	// Hosts counts the live agents that may take a proxy. The count may stop at the number that is needed.
	Hosts   int
	Proxies []Placed
}

// Placed is a proxy that has ports.
type Placed struct {
	messages.ProxySite
	// Ports is empty until it has one in every front.
	Ports []FrontPort
	// State is nil while its agent is silent, or has nothing to say yet.
	State *messages.ProxyState
	// Leaving means that it is to move: the operator has said so, or its host cannot serve the load balancer.
	Leaving bool
	// Lost means that it has been in trouble for so long that another is to take its place.
	Lost bool
	// Unfiltered means that its ports have lacked the VIP's groups for longer than a change takes.
	Unfiltered bool
}

// FrontPort is a proxy's port in a front.
type FrontPort struct {
	ID       string     `json:"id"`
	SubnetID string     `json:"subnet"`
	Address  netip.Addr `json:"address"`
	// Mark stands for its settings in Neutron.
	Mark string `json:"mark,omitzero"`
}

func (d Deployment) Find(id string) Placed {
	for _, placed := range d.Proxies {
		if placed.ID() == id {
			return placed
		}
	}
	return Placed{}
}
