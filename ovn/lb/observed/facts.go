// Package observed describes what a daemon has seen of OVN, Neutron and the host agents. The cache
// supplies these facts, and the other packages under lb only read them.
package observed

import (
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
)

// Facts answers questions about the rest of OVN, from one consistent moment.
type Facts interface {
	// Switch reports whether a network has a switch, and whether it is a provider network: a flat or
	// VLAN one that either is some router's way out or has no router. Behind a router's interface,
	// a VLAN is a tenant's network like any other.
	Switch(networkID string) (exists, provider bool)
	// MTU is zero if Neutron has not noted it.
	MTU(networkID string) int
	// Localnets names the ports through which a flat or VLAN network's switch reaches the other chassis.
	Localnets(networkID string) []string
	// Interfaces returns the router ports on a network, gateways aside.
	Interfaces(networkID string) []RouterPort
	// Gateways returns the others.
	Gateways(networkID string) []RouterPort
	RouterPorts(router string) []RouterPort
	Port(id string) (Port, bool)
	PortAt(networkID string, address netip.Addr) (Port, bool)
	// AddressTaken also counts the VIPs' ports, which PortAt does not find. It is slow for a free address.
	AddressTaken(networkID string, address netip.Addr) bool
	// SecurityGroups returns what filters a port. Asking has the rules read, so the first answer may be that they
	// are not known. Their arrival wakes the load balancers that have a member on the port.
	SecurityGroups(portID string) (_ SecurityGroups, known bool)
	// ProbeSource returns the address of a subnet's probe port.
	ProbeSource(subnetID string, subnet messages.Subnet) (netip.Addr, bool)
	Probe(Backend) Probe
	// AgentResults has an entry for each host agent that should probe a member.
	AgentResults(memberID string) []messages.AgentResult
	Deployment(loadBalancerID string) Deployment
	// Rights is zero unless Neutron has lately been asked, and has forbidden something or allowed it again.
	Rights(loadBalancerID string) Rights
	// HostRoutes returns those of a subnet with proxies, if Neutron has lately been asked.
	HostRoutes(subnetID string) (_ []messages.Route, known bool)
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
	// Migration is zero unless the load balancer is on its way from another provider, or back.
	Migration(loadBalancerID string) messages.Migration
	// HasDistributedVIP reports whether the floating IP of a migrating VIP still bypasses the gateway.
	HasDistributedVIP(messages.Migration) bool
	// RollingBack reports whether the operator has asked for rows that need no auxiliary ones.
	RollingBack() bool
}

// RouterPort joins a router to a network. One that Neutron did not make has no ids.
type RouterPort struct {
	Router string
	PortID string
	// PeerRow identifies the port's row on the switch, which is another after the port has been made again.
	PeerRow   string
	MAC       string
	NetworkID string
	ProjectID string
	Prefixes  []netip.Prefix
	// Addresses has the router's own in each prefix.
	Addresses []netip.Addr
	// SubnetIDs has the subnet of each prefix, where that is known.
	SubnetIDs []string
	Gateway   bool
}

func (p RouterPort) Holds(address netip.Addr) bool {
	return slices.ContainsFunc(p.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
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
	// FloatingTarget is the address of the port to which it does so, likewise.
	FloatingTarget netip.Addr
	Link           Link
	// InUse means that the port has a device, such as a server.
	InUse bool
	// Balancer means that it is a load balancer's VIP port, whose groups filter nothing.
	Balancer bool
	// Local means that the port is a localport, which is present on every chassis.
	Local bool
	// AnswersARP means that the switch answers ARP for the port, unless it is told to skip ports that are down.
	AnswersARP bool
	// Unprobeable means that OVN sends the port no probes, whatever the rows ask for.
	Unprobeable bool
}

// SecurityGroups are the groups of one port, and the rules that filter what it receives.
type SecurityGroups struct {
	IDs   []string
	Rules []Rule
	// AddressSets has those that the rules name.
	AddressSets map[string][]netip.Prefix
}

// Rule is an ACL on the packets that are delivered to a port.
type Rule struct {
	Priority int    `json:"priority"`
	Match    string `json:"match"`
	Action   string `json:"action"`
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
	// Confirmed is the nb_cfg up to which the chassis has installed its flows.
	Confirmed int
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
	// Status is Online, Down, or empty if the backend has not been probed.
	Status messages.Operating
	// Since is when this daemon first saw that status.
	Since time.Time
	// Exists means that ovn-northd has made the row, and Age is for how long this daemon has seen it.
	Exists bool
	Age    time.Duration
	// Passed means that this daemon has seen the row online at some time.
	Passed bool
	// Rise is the first nb_cfg that came after the row. It is known for primers only.
	Rise int
}

// World is everything besides a load balancer's own rows that its derivation depends on.
type World struct {
	Facts
	// Judge lets probes overrule the stored health. Only one daemon at a time judges unasked,
	// or two that see different moments of the Southbound database would undo each other.
	Judge bool
	// Sources holds probe addresses from Neutron that the cache may not show yet, by subnet.
	Sources map[string]netip.Addr
}

// Rights is what Neutron has said about a load balancer's project.
type Rights struct {
	// ProjectID is empty if nothing is known.
	ProjectID string
	// Subnets leaves out those that Neutron was not asked about, or did not show.
	Subnets map[string]messages.Access
}
