package messages

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// RetireGrace is how long a retiring proxy's connections have in which to end, unless the operator gives them longer.
const RetireGrace = time.Minute

// Proxy is all that a host agent needs to run one proxy for one load balancer.
type Proxy struct {
	// ID is a valid id that no other proxy has, on any host.
	ID             string `json:"id"`
	LoadBalancerID string `json:"load_balancer"`
	// Retiring means that OVN sends it no new connections. It is to finish those that it has, and stop.
	Retiring bool `json:"retiring,omitzero"`
	// GraceSeconds, unless it is zero, takes the place of RetireGrace.
	GraceSeconds int      `json:"grace_seconds,omitzero"`
	Revision     Revision `json:"revision,omitzero"`
	Size         Size     `json:"size,omitzero"`

	// Ports has one for each subnet.
	Ports []ProxyPort `json:"ports,omitempty"`
	// Listeners holds the enabled ones that it serves, and Pools all the proxied ones.
	Listeners []Listener `json:"listeners,omitempty"`
	Pools     []Pool     `json:"pools,omitempty"`
	// DefaultTimeouts are the operator's.
	DefaultTimeouts Timeouts `json:"default_timeouts,omitzero"`
	// Logs is nil unless the operator has named a collector.
	Logs *RequestLogs `json:"logs,omitzero"`
	// InService counts the load balancer's proxies that get new connections, and so may share its listeners' limits.
	InService int `json:"in_service,omitzero"`
	// Preferred means that it is to take the VIPs from a holder that is less fit.
	Preferred bool     `json:"preferred,omitzero"`
	Handover  Handover `json:"handover,omitzero"`
	// StandIns are the forms that proxies have served in place of the policies which HAProxy refuses.
	StandIns []Policy `json:"stand_ins,omitempty"`
	// Secrets is filled in by the agent, with those that a daemon has last sent for the proxy.
	Secrets Secrets `json:"secrets,omitempty"`

	// Peers are the load balancer's other proxies.
	Peers []Peer `json:"peers,omitempty"`
	// On its first front port it answers any HTTP request at HealthPort, and shares persistence at PeerPort.
	// No listener has either number.
	HealthPort uint16 `json:"health_port,omitzero"`
	PeerPort   uint16 `json:"peer_port,omitzero"`
	// PeerKey is 32 random bytes in hexadecimal. Only the proxies of this load balancer have it.
	PeerKey Secret `json:"peer_key,omitzero"`
}

// Handover is set while proxies that hold their VIPs take over from an amphora.
type Handover struct {
	// Waiting means that the amphora keeps the VIPs.
	Waiting bool `json:"waiting,omitzero"`
	// Amphora is its own IPv4 address. It gets the packets of the TCP connections that the proxy does not know.
	Amphora netip.Addr `json:"amphora,omitzero"`
}

// Grace is how long its connections have once it retires.
func (p Proxy) Grace() time.Duration {
	return cmp.Or(time.Duration(p.GraceSeconds)*time.Second, RetireGrace)
}

// Forwards reports whether the kernel has work in the proxy.
func (p Proxy) Forwards() bool {
	return slices.ContainsFunc(p.Listeners, Listener.Forwarded) || slices.ContainsFunc(p.Pools, Pool.Forwarded)
}

// WithoutForwarded returns the part that is HAProxy's.
func (p Proxy) WithoutForwarded() Proxy {
	p.Listeners = slices.DeleteFunc(slices.Clone(p.Listeners), Listener.Forwarded)
	p.Pools = slices.DeleteFunc(slices.Clone(p.Pools), Pool.Forwarded)
	return p
}

// NeedsHAProxy is false if the kernel does all the work.
func (p Proxy) NeedsHAProxy() bool {
	return !p.Forwards() || slices.ContainsFunc(p.Listeners, func(l Listener) bool { return !l.Forwarded() }) ||
		slices.ContainsFunc(p.Pools, func(pool Pool) bool { return !pool.Forwarded() })
}

// Fronts returns the ports at which clients arrive.
func (p Proxy) Fronts() []ProxyPort {
	return slices.DeleteFunc(slices.Clone(p.Ports), func(port ProxyPort) bool { return !port.VIP.IsValid() })
}

// MayHold reports whether the proxies hold the VIPs themselves, one of them at a time.
func (p Proxy) MayHold() bool { return len(p.Ports) > 0 && len(p.Ports[0].Held) > 0 }

// Revision identifies what a proxy is asked to serve. The agent only hands it back.
type Revision struct {
	Digest string `json:"digest"`
	// Omitted lists the members that are left out, because the proxy has no port in their subnet yet.
	Omitted []string `json:"omitted,omitempty"`
}

// ProxyPort is a Neutron port in a proxy's namespace. The front ports come first.
type ProxyPort struct {
	ID  string `json:"id"`
	MAC string `json:"mac"`
	// Address is the port's address, with the length of its subnet's prefix.
	Address netip.Prefix `json:"address"`
	// Gateway is a router's address in the subnet, if there is one. The first in each family is the default route.
	Gateway netip.Addr `json:"gateway,omitzero"`
	// VIP is set on a front port, which is one that OVN sends the clients of that VIP to. Listeners
	// use their own port numbers there. There is at most one in each family.
	VIP netip.Addr `json:"vip,omitzero"`
	// Routes are the subnet's host_routes.
	Routes []Route `json:"routes,omitempty"`
	// Held has the VIPs of a front's family, each with the length of its subnet's prefix, if no router answers for them.
	Held []netip.Prefix `json:"held,omitempty"`
	// MTU is the network's. It is set only for a proxy that forwards, since a datagram cannot be sent in smaller segments.
	MTU int `json:"mtu,omitzero"`
}

// Destinations lists the addresses that clients' packets have when they arrive at a front port.
func (p ProxyPort) Destinations() []netip.Addr {
	addresses := []netip.Addr{p.Address.Addr()}
	for _, vip := range p.Held {
		addresses = append(addresses, vip.Addr())
	}
	return addresses
}

// Peer is another proxy, with the address of its first front port.
type Peer struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address"`
}

// ProxyState is what an agent knows about one of its proxies. Each one replaces the one before.
// Members' health is reported as ProbeResults, with the proxy's id in place of a port's.
type ProxyState struct {
	ID string `json:"id"`
	// Removed withdraws the state.
	Removed bool `json:"removed,omitzero"`
	// Up means that HAProxy answers, that its front ports are bound, and that their gateway answers.
	Up bool `json:"up,omitzero"`
	// Revision is the one that new connections get, apart from what is rejected.
	Revision Revision `json:"revision,omitzero"`
	// Settled means that no connection is still served by an earlier configuration.
	Settled bool `json:"settled,omitzero"`
	// Finished means that a retiring proxy has stopped, and that its traffic has been reported.
	Finished bool `json:"finished,omitzero"`
	// Listeners has the ids of those in the running configuration.
	Listeners []string    `json:"listeners,omitempty"`
	Rejected  []Rejection `json:"rejected,omitempty"`
	// Wanted lists the secrets that the agent lacks.
	Wanted []SecretID `json:"wanted,omitempty"`
	// Peers says which of them answer at their health port. It leaves out those that are undecided,
	// and all of them while this proxy's own gateway does not answer.
	Peers map[string]bool `json:"peers,omitempty"`
	// Witnesses lists some members that answer. They are asked only while a peer does not.
	Witnesses []string `json:"witnesses,omitempty"`
	// Full lists the listeners that are at their connection limit.
	Full []string `json:"full,omitempty"`
	// AtLimit lists what it has all of that it may.
	AtLimit []Limit `json:"at_limit,omitempty"`
	// Holds means that it has the VIPs now.
	Holds bool `json:"holds,omitzero"`
	// Open counts the connections that a retiring proxy has yet to finish.
	Open uint64 `json:"open,omitzero"`
	// Certificates describes the secrets that it has.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Problem says why the proxy is not up, or cannot take its revision.
	Problem string `json:"problem,omitzero"`
}

// Rejection names an object that a proxy serves in an earlier form. If there is none, a policy rejects
// every request that it might match, and any other object is not served.
type Rejection struct {
	Object Object `json:"object"`
	// Reason is for the operator, and holds no secret.
	Reason string `json:"reason"`
	// AwaitsSecret means that nothing is known against the object, but that a secret of it is wanted.
	AwaitsSecret bool `json:"awaits_secret,omitzero"`
	// StandIn is the earlier form in which the object's policy is served. One rejection for each policy has it.
	StandIn *Policy `json:"stand_in,omitzero"`
}

// Counters are a listener's statistics that only grow.
type Counters struct {
	BytesIn       uint64 `json:"bytes_in"`
	BytesOut      uint64 `json:"bytes_out"`
	Connections   uint64 `json:"total_connections"`
	RequestErrors uint64 `json:"request_errors"`
}

func (c Counters) Plus(other Counters) Counters {
	return c.combine(other, func(a, b uint64) uint64 { return a + b })
}

// Minus stops at zero.
func (c Counters) Minus(other Counters) Counters {
	return c.combine(other, func(a, b uint64) uint64 { return a - min(a, b) })
}

// Max takes the higher of each counter.
func (c Counters) Max(other Counters) Counters {
	return c.combine(other, func(a, b uint64) uint64 { return max(a, b) })
}

func (c Counters) combine(other Counters, each func(a, b uint64) uint64) Counters {
	return Counters{
		BytesIn: each(c.BytesIn, other.BytesIn), BytesOut: each(c.BytesOut, other.BytesOut),
		Connections: each(c.Connections, other.Connections), RequestErrors: each(c.RequestErrors, other.RequestErrors),
	}
}

// Traffic is what one proxy has served on one listener.
type Traffic struct {
	ProxyID    string `json:"proxy"`
	ListenerID string `json:"listener"`
	// Epoch changes when the agent has lost its totals, as in a reboot. Within one they never fall.
	// An empty epoch withdraws the listener.
	Epoch  string   `json:"epoch"`
	Total  Counters `json:"total"`
	Active uint64   `json:"active,omitzero"`
	// Counted is the total in the last receipt for this epoch, from any daemon. A daemon that takes
	// the statistics over adds only the rest.
	Counted Counters `json:"counted,omitzero"`
}

// Receipt tells an agent that Octavia's statistics include this much of a listener's traffic.
type Receipt struct {
	ProxyID    string   `json:"proxy"`
	ListenerID string   `json:"listener"`
	Epoch      string   `json:"epoch"`
	Total      Counters `json:"total"`
}
