// Package messages holds the plain data that the other packages exchange: Octavia's objects,
// operations, statuses, and what actors send each other. The objects' JSON names are the journal's format.
package messages

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/uuid"
)

// Protocol is a transport protocol, spelled as OVN spells it.
type Protocol string

const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	SCTP Protocol = "sctp"
)

// Protocols lists every protocol that OVN can balance.
var Protocols = []Protocol{TCP, UDP, SCTP}

// Algorithm is a pool's lb_algorithm, spelled as Octavia spells it.
type Algorithm string

const (
	SourceIPPort Algorithm = "SOURCE_IP_PORT"
	SourceIP     Algorithm = "SOURCE_IP"
	RoundRobin   Algorithm = "ROUND_ROBIN"
	// LeastConnections needs a proxy.
	LeastConnections Algorithm = "LEAST_CONNECTIONS"
)

// LoadBalancer is what a user asked for. Values are shared: copy a slice before changing it.
type LoadBalancer struct {
	ID       string   `json:"id"`
	Name     string   `json:"name,omitzero"`
	Provider Provider `json:"provider,omitzero"`
	Disabled bool     `json:"disabled,omitzero"`
	// ProjectID is known only for one that has come from Octavia, and not from the rows.
	ProjectID string `json:"project_id,omitzero"`
	// ProxyTCP means that proxies serve plain TCP too, and ProxyUDP that they serve UDP and SCTP.
	ProxyTCP bool `json:"proxy_tcp,omitzero"`
	ProxyUDP bool `json:"proxy_udp,omitzero"`
	// These mean that the flavor forbids that. They are known only for one that has come from Octavia.
	DirectTCP   bool        `json:"-"`
	DirectUDP   bool        `json:"-"`
	VIPSettings VIPSettings `json:"vip_settings,omitzero"`
	Size        Size        `json:"size,omitzero"`
	// Zones are the chassis' availability zones that its proxies must be in, unless there are none. Octavia's copy
	// has only ZoneName, which is that of Octavia's own zone.
	Zones     []string   `json:"zones,omitempty"`
	ZoneName  string     `json:"-"`
	VIPs      []VIP      `json:"vips,omitempty"` // the main one first
	Listeners []Listener `json:"listeners,omitempty"`
	Pools     []Pool     `json:"pools,omitempty"`
}

// VIPSettings are what the tenant has asked of the VIP's port. No packet passes that, so the proxies' front ports get them.
type VIPSettings struct {
	GroupIDs    []string `json:"groups,omitempty"`
	QoSPolicyID string   `json:"qos_policy,omitzero"`
	// Unread means that an update may have changed the groups, which Octavia does not tell a driver.
	Unread bool `json:"unread,omitzero"`
}

type VIP struct {
	Address  netip.Addr `json:"address"`
	PortID   string     `json:"port_id,omitzero"`
	SubnetID string     `json:"subnet_id,omitzero"`
}

type Listener struct {
	ID           string           `json:"id"`
	Protocol     Protocol         `json:"protocol"`
	Port         uint16           `json:"port"`
	Disabled     bool             `json:"disabled,omitzero"`
	PoolID       string           `json:"pool_id,omitzero"`
	AllowedCIDRs []netip.Prefix   `json:"allowed_cidrs,omitempty"`
	Settings     ListenerSettings `json:"settings,omitzero"`
	// Policies are in the order of their positions.
	Policies []Policy `json:"policies,omitempty"`
}

type Pool struct {
	ID        string    `json:"id"`
	Protocol  Protocol  `json:"protocol"`
	Algorithm Algorithm `json:"algorithm"`
	Disabled  bool      `json:"disabled,omitzero"`
	// Persistence is the timeout of source-IP persistence in seconds, or zero for none.
	Persistence int          `json:"persistence,omitzero"`
	Members     []Member     `json:"members,omitempty"`
	Monitor     *Monitor     `json:"monitor,omitzero"`
	Settings    PoolSettings `json:"settings,omitzero"`
}

type Member struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address"`
	// Spelling is the address as the user typed it, where that is not the canonical form.
	// The incumbent finds a stored member by this text.
	Spelling string `json:"spelling,omitzero"`
	SubnetID string `json:"subnet_id,omitzero"`
	Weight   int    `json:"weight"`
	Port     uint16 `json:"port"`
	Disabled bool   `json:"disabled,omitzero"`
	Backup   bool   `json:"backup,omitzero"`
	// The monitor probes these in place of the member's own port and address, where they are set.
	MonitorPort    uint16     `json:"monitor_port,omitzero"`
	MonitorAddress netip.Addr `json:"monitor_address,omitzero"`
}

type Monitor struct {
	ID       string `json:"id"`
	Disabled bool   `json:"disabled,omitzero"`
	Interval int    `json:"interval"`
	Timeout  int    `json:"timeout"`
	Rise     int    `json:"rise"`
	Fall     int    `json:"fall"`
	Check    `json:"check,omitzero"`
}

// Monitored reports whether the pool's members are probed.
func (p Pool) Monitored() bool { return p.Monitor != nil && !p.Monitor.Disabled }

// Pool returns the pool with that id, or nil.
func (lb LoadBalancer) Pool(id string) *Pool {
	if i := slices.IndexFunc(lb.Pools, func(p Pool) bool { return p.ID == id }); i >= 0 {
		return &lb.Pools[i]
	}
	return nil
}

// ListenerOf returns the listener that an object is, or lies under, or nil.
func (lb LoadBalancer) ListenerOf(object Object) *Listener {
	for i, listener := range lb.Listeners {
		for own := range listener.All {
			if own == object {
				return &lb.Listeners[i]
			}
		}
	}
	return nil
}

// Listener returns the listener with that id, or nil.
func (lb LoadBalancer) Listener(id string) *Listener { return lb.ListenerOf(Object{KindListener, id}) }

// Has reports whether the object is the load balancer or lies under it.
func (lb LoadBalancer) Has(object Object) bool {
	for own := range lb.All {
		if own == object {
			return true
		}
	}
	return false
}

// All yields the load balancer and everything under it, parents first.
func (lb LoadBalancer) All(yield func(Object) bool) {
	more := yield(Object{KindLoadBalancer, lb.ID})
	for _, listener := range lb.Listeners {
		for object := range listener.All {
			more = more && yield(object)
		}
	}
	for _, pool := range lb.Pools {
		for object := range pool.All {
			more = more && yield(object)
		}
	}
}

// All yields the listener, its policies and their rules.
func (l Listener) All(yield func(Object) bool) {
	more := yield(Object{KindListener, l.ID})
	for _, policy := range l.Policies {
		for object := range policy.All {
			more = more && yield(object)
		}
	}
}

// All yields the policy and its rules.
func (p Policy) All(yield func(Object) bool) {
	more := yield(Object{KindPolicy, p.ID})
	for _, rule := range p.Rules {
		more = more && yield(Object{KindRule, rule.ID})
	}
}

// Family lists an object, and everything that the load balancer has under it.
func (lb LoadBalancer) Family(object Object) []Object {
	switch pool, listener := lb.Pool(object.ID), lb.ListenerOf(object); {
	case object.Kind == KindLoadBalancer:
		return lb.Objects()
	case object.Kind == KindPool && pool != nil:
		return pool.Objects()
	case object.Kind == KindListener && listener != nil:
		return slices.Collect(listener.All)
	case object.Kind == KindPolicy && listener != nil:
		return slices.Collect(listener.Policy(object.ID).All)
	}
	return []Object{object}
}

// All yields the pool, its monitor and its members.
func (p Pool) All(yield func(Object) bool) {
	more := yield(Object{KindPool, p.ID})
	if p.Monitor != nil {
		more = more && yield(Object{KindMonitor, p.Monitor.ID})
	}
	for _, member := range p.Members {
		more = more && yield(Object{KindMember, member.ID})
	}
}

// Objects lists what All yields.
func (lb LoadBalancer) Objects() []Object { return slices.Collect(lb.All) }

// Objects lists what All yields.
func (p Pool) Objects() []Object { return slices.Collect(p.All) }

const maxIDLength = 64

// ValidID reports whether an id is safe inside a stored value, an OVN match and a URL.
func ValidID(id string) bool {
	for _, c := range []byte(id) {
		if c != '-' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') {
			return false
		}
	}
	return id != "" && len(id) <= maxIDLength
}

// IsUUID reports whether an id has the shape of those that Octavia gives out.
func IsUUID(id string) bool { return len(id) == 36 && uuid.Validate(id) == nil }

// ParseAddress reads an IP address that can be stored and matched on.
func ParseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%.80q is not an IP address", text)
	}
	return address, nil
}

// SetAddress reads the member's address, and keeps its spelling.
func (m *Member) SetAddress(text string) (err error) {
	m.Spelling = ""
	if m.Address, err = ParseAddress(text); m.Address.Is6() && m.Address.String() != text {
		m.Spelling = text
	}
	return err
}

// Endpoint is where the member receives traffic.
func (m Member) Endpoint() netip.AddrPort { return netip.AddrPortFrom(m.Address, m.Port) }

// Nobody is an id that no project, port or load balancer has.
const Nobody = "00000000-0000-0000-0000-000000000000"
