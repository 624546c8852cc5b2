package balancer

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/actors/commits"
	"ovnlb/actors/journal"
	"ovnlb/actors/ports"
	"ovnlb/actors/protocol"
	"ovnlb/actors/rights"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/proxies"
)

// Environment is what all balancers use. None changes it.
type Environment struct {
	Protocol protocol.Config
	// AgentLostAfter is how long a proxy may be in trouble before another takes its place.
	AgentLostAfter time.Duration

	OVN         OVN
	Neutron     Neutron
	DriverAgent DriverAgent
	API         API
	Journal     Journal
	HostAgents  HostAgents

	Commits              *commits.Book
	Ports                *ports.Collector
	Rights               rights.Checker
	Unfinished           *journal.Unfinished
	Balancers, Reporters *supervisor.Directory
	Limiters             *Limiters
	Metrics              Metrics
}

type Metrics struct {
	Requests                                            *prometheus.HistogramVec
	Conflicts, Withheld, Followed, Recovered, Collected prometheus.Counter
	// RemovalsKept counts the load balancers whose rows keep something that Octavia lacks.
	RemovalsKept *atomic.Int64
}

// OVN is the cache of both databases, and transactions on the Northbound one.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Commit(lb.Plan) error
	Divert(messages.Migration) error
	Refresh() error
	TakeTurn(ctx context.Context, name string, begin func())
	SetAgentWork(loadBalancerID string, work ovn.AgentWork)
}

// HostAgents is the way to the links and the placer. No method waits.
type HostAgents interface {
	Order(host string, orders messages.HostOrders)
	PlaceProxies(loadBalancerID string)
	PlaceProbers()
	CountHosts(loadBalancerID string, demand proxies.ProxyDemand) int
}

type Neutron interface {
	Subnet(ctx context.Context, id string) (messages.Subnet, error)
	Port(ctx context.Context, id string) (messages.Port, error)
	HostRoutes(ctx context.Context, subnetIDs []string) (map[string][]messages.Route, error)
	EnsureProbePort(context.Context, messages.ProbePortRequest) (netip.Addr, error)
	DeleteAmphoraPorts(context.Context, []messages.Amphora) error
}

// DriverAgent is octavia-driver-agent: its status and get sockets.
type DriverAgent interface {
	Report(context.Context, messages.Statuses) error
	LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
}

// API is Octavia's REST API.
type API interface {
	StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error)
	Zones(ctx context.Context, name string) ([]string, error)
	CheckSameOctavia(ctx context.Context, id string) error
}

// Journal is what outlives the process. Only Flag waits for the disk.
type Journal interface {
	Remove(sequence uint64)
	Flag(loadBalancerID string) error
	Unflag(loadBalancerID string)
	Remember(loadBalancerID string, generation int64)
	Generation(loadBalancerID string) int64
}
