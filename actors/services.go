package actors

import (
	"context"
	"net/netip"

	"ovnlb/actors/journal"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

// Services is everything outside that the actors touch.
type Services struct {
	OVN     OVN
	Neutron Neutron
	Agent   Agent
	API     API
	Journal Journal
}

// OVN is the cache of both databases, and transactions on the Northbound one.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Commit(lb.Plan) error
	Refresh() error
}

type Neutron interface {
	Subnet(ctx context.Context, id string) (messages.Subnet, error)
	Port(ctx context.Context, id string) (messages.Port, error)
	PortsNamed(ctx context.Context, names ...string) ([]messages.Port, error)
	SetPortDevice(ctx context.Context, id, owner, deviceID string) error
	DeletePort(ctx context.Context, id string) error
	EnsureProbePort(ctx context.Context, subnetID, networkID, projectID string) (netip.Addr, error)
	RecomputeFloatingIP(ctx context.Context, id string) error
}

// Agent is octavia-driver-agent: its status and get sockets.
type Agent interface {
	Report(context.Context, messages.Statuses) error
	LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
}

// API is Octavia's REST API.
type API interface {
	List(ctx context.Context, filters map[string]string) ([]messages.StatusSnapshot, error)
	StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error)
	CheckSameOctavia(ctx context.Context, id string) error
}

// Journal is what outlives the process. Append and Flag return once their write is on disk.
type Journal interface {
	Append(messages.Request) (journal.Entry, error)
	Remove(sequence uint64)
	Flag(loadBalancerID string) error
	Unflag(loadBalancerID string)
}
