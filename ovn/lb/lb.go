// Package lb is the pure core. Every change to a load balancer takes the same steps: Decode its
// rows, Apply a request, Render the rows that intent and facts call for, Diff them against the
// present ones, and derive the statuses. Nothing here does I/O or reads a clock, and nothing
// changes its arguments.
package lb

import (
	"net/netip"
	"time"

	"ovnlb/messages"
)

// Intent is what a load balancer's rows remember: Octavia's objects and a few facts that are
// costly or impossible to find again.
type Intent struct {
	messages.LoadBalancer
	Subnets map[string]messages.Subnet
	// Found holds the subnet of each member that is outside the one named for it, by member id.
	Found map[string]string
	// Inherited names switches and routers that held the rows at adoption for no known reason.
	Inherited []string
	// Created is when ovnlb made the first row, in Unix seconds. It is zero for adopted rows.
	Created int64

	// Rebuild is when the user last asked for new proxies, in Unix milliseconds.
	Rebuild int64
	// Forbidden has the ids of the objects that go beyond the rights of the load balancer's project.
	Forbidden map[string]bool
	// These three are derived, and are empty unless some listener is proxied.
	Fronts      []Front
	Enlisted    []Proxy
	ProxyDigest string
	// StandIns are the forms that the proxies serve in place of the policies which HAProxy refuses.
	StandIns []messages.Policy
}

// State is everything in the Northbound database that belongs to one load balancer.
type State struct {
	ID      string      `json:"-"`
	Rows    []Row       `json:"rows"`
	Filters []Filter    `json:"filters,omitempty"`
	Sets    []SourceSet `json:"sets,omitempty"`
	// Auxiliary rows hold no intent, and go with their load balancer.
	Auxiliary []Row `json:"auxiliary,omitempty"`
}

// Row is a Load_Balancer row, with its health checks and the names of its attachments.
type Row struct {
	UUID            string            `json:"uuid"`
	Role            string            `json:"role,omitzero"` // of an auxiliary row
	Protocol        messages.Protocol `json:"protocol"`
	VIPs            map[string]string `json:"vips"`
	ExternalIDs     map[string]string `json:"external_ids"`
	Options         map[string]string `json:"options"`
	Mappings        map[string]string `json:"ip_port_mappings"`
	SelectionFields []string          `json:"selection_fields"`
	Checks          []Check           `json:"health_checks"`
	Switches        []string          `json:"switches"`
	Routers         []string          `json:"routers"`
	// Age is how long this process has seen a flush row unchanged. It is zero for other rows.
	Age time.Duration `json:"-"`
}

// Check is a Load_Balancer_Health_Check row. One that is still to be inserted has no UUID.
type Check struct {
	UUID        string            `json:"uuid"`
	VIP         string            `json:"vip"`
	Options     map[string]string `json:"options"`
	ExternalIDs map[string]string `json:"external_ids"`
}

// Filter is an ACL on one switch.
type Filter struct {
	UUID      string `json:"uuid"`
	Switch    string `json:"switch"`
	Direction string `json:"direction"`
	Match     string `json:"match"`
	Action    string `json:"action"`
	Priority  int    `json:"priority"`
}

// Facts answers questions about the rest of OVN, from one consistent moment.
type Facts interface {
	// Switch reports whether a network has a switch, and whether it is a provider network: a flat or
	// VLAN one that either is some router's way out or has no router. Behind a router's interface,
	// a VLAN is a tenant's network like any other.
	Switch(networkID string) (exists, provider bool)
	// Interfaces returns the router ports on a network, gateways aside.
	Interfaces(networkID string) []RouterPort
	// Gateways returns the others.
	Gateways(networkID string) []RouterPort
	RouterPorts(router string) []RouterPort
	Port(id string) (Port, bool)
	PortAt(networkID string, address netip.Addr) (Port, bool)
	// ProbeSource returns the address of a subnet's probe port.
	ProbeSource(subnetID string, subnet messages.Subnet) (netip.Addr, bool)
	Probe(Backend) Probe
	// AgentResults has an entry for each host agent that should probe a member.
	AgentResults(memberID string) []messages.AgentResult
	Deployment(loadBalancerID string) Deployment
	// Rights is zero unless Neutron has lately been asked, and has forbidden something or allowed it again.
	Rights(loadBalancerID string) Rights
	// Host returns the chassis that a port is bound to.
	Host(portID string) Host
	// HostsMuted reports whether OVN's settings keep a dead host from being noticed.
	HostsMuted() bool
	// DistributedNATs returns the NAT rows of a port's floating IPs that are not centralised.
	DistributedNATs(portID string) []string
	// HashesIPv6 reports whether selection_fields may name IPv6 addresses, as it may from OVN 25.03.
	HashesIPv6() bool
	// OwnedVIPPortsWork reports whether OVN leaves ARP for the address of a port that is down to the router.
	OwnedVIPPortsWork() bool
	// DropsOneWayTCP reports whether a network is a flat or VLAN one, on which a chassis drops a TCP
	// connection that it sees in one direction only.
	DropsOneWayTCP(networkID string) bool
	// RollingBack reports whether the operator has asked for rows that need no auxiliary ones.
	RollingBack() bool
}

// RouterPort joins a router to a network. One that Neutron did not make has no ids.
type RouterPort struct {
	Router    string
	PortID    string
	NetworkID string
	ProjectID string
	Prefixes  []netip.Prefix
	// Addresses has the router's own in each prefix.
	Addresses []netip.Addr
	// SubnetIDs has the subnet of each prefix, where that is known.
	SubnetIDs []string
	Gateway   bool
}

// Port is a switch port.
type Port struct {
	ID         string
	NetworkID  string
	ProjectID  string
	Disabled   bool
	FloatingIP netip.Addr
	// FloatingRouter is the router that translates the floating IP, if that is known.
	FloatingRouter string
	Link           Link
	// Local means that the port is a localport, which is present on every chassis.
	Local bool
	// AnswersARP means that the switch answers ARP for the port, unless it is told to skip ports that are down.
	AnswersARP bool
	// Unprobeable means that OVN sends the port no probes, whatever the rows ask for.
	Unprobeable bool
}

// Link is a port's up column.
type Link uint8

const (
	LinkUnknown Link = iota
	LinkUp
	LinkDown
)

// Host is a chassis. It has no name if the port is not known to be bound.
type Host struct {
	Name  string
	State HostState
}

// HostState says whether a chassis has confirmed the latest rise of nb_cfg.
type HostState uint8

const (
	HostAnswering HostState = iota
	// HostLate means that it has not, but still has time.
	HostLate
	HostSilent
)

// Backend identifies a Service_Monitor row.
type Backend struct {
	PortID   string
	Endpoint netip.AddrPort
	Protocol messages.Protocol
}

// Probe is what OVN found out about a backend.
type Probe struct {
	// Verdict is Online, Down, or empty if the backend has not been probed.
	Verdict messages.Operating
	// Since is when this daemon first saw the verdict.
	Since time.Time
	// Exists means that ovn-northd has made the row, and Age is for how long this daemon has seen it.
	Exists bool
	Age    time.Duration
	// Passed means that this daemon has seen the row online at some time.
	Passed bool
}

// World is everything besides a load balancer's own rows that its derivation depends on.
type World struct {
	Facts
	Features messages.Features
	// Judge lets probes overrule the stored health. Only one daemon at a time judges unasked,
	// or two that see different moments of the Southbound database would undo each other.
	Judge bool
	// Sources holds probe addresses from Neutron that the cache may not show yet, by subnet.
	Sources map[string]netip.Addr
}

// Goal is the state that a load balancer should have, and its statuses in that state.
type Goal struct {
	State
	// Centralise lists the NAT rows of members' floating IPs that must stop being distributed.
	Centralise []string
	Tree       messages.Tree
}
