package messages

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Subnet holds the facts of a Neutron subnet that never change.
type Subnet struct {
	NetworkID string       `json:"network,omitzero"`
	Prefix    netip.Prefix `json:"cidr,omitzero"`
}

// Route is one of a subnet's host_routes. One without a next hop leads straight onto the network.
type Route struct {
	Destination netip.Prefix `json:"destination"`
	NextHop     netip.Addr   `json:"next_hop,omitzero"`
	// Gateway marks the route that stands for the subnet's gateway_ip.
	Gateway bool `json:"gateway,omitzero"`
}

// Port is a Neutron port.
type Port struct {
	ID          string
	Name        string
	NetworkID   string
	ProjectID   string
	DeviceID    string
	DeviceOwner string
	FixedIPs    []FixedIP
	MAC         string
	GroupIDs    []string
	CreatedAt   time.Time
	// ProxiedByDefault marks the VIP port of a load balancer whose proxies serve all that its flavor leaves open.
	// Without it, OVN serves all that it can.
	ProxiedByDefault bool
}

// FixedIP is one address of a port. In a port to be created, the address may be left out.
type FixedIP struct {
	SubnetID string
	Address  netip.Addr
}

// The names and owners of the ports that a provider makes, as Neutron and the incumbent know them.
const (
	VIPOwner         = "ovn-lb:vip"
	ProbeOwner       = "ovn-lb-hm:distributed"
	LegacyProbeOwner = "network:distributed"

	PortPrefix       = "ovn-lb-"
	vipPrefix        = PortPrefix + "vip-"
	additionalPrefix = vipPrefix + "additional-"
	probePrefix      = PortPrefix + "hm-"
)

// MaxAdditionalVIPs is how many VIPs a load balancer may have besides its main one.
const MaxAdditionalVIPs = 64

// VIPPortName names the port of a load balancer's VIP. The main VIP has position 0.
func VIPPortName(loadBalancerID string, position int) string {
	if position == 0 {
		return vipPrefix + loadBalancerID
	}
	return additionalPrefix + strconv.Itoa(position) + "-" + loadBalancerID
}

// VIPPortOf returns the load balancer that a port of this name would have been made for.
func VIPPortOf(portName string) (loadBalancerID string, ok bool) {
	if rest, additional := strings.CutPrefix(portName, additionalPrefix); additional {
		_, loadBalancerID, ok = strings.Cut(rest, "-")
	} else if rest, ok = strings.CutPrefix(portName, vipPrefix); ok {
		loadBalancerID = rest
	}
	return loadBalancerID, ok && IsUUID(loadBalancerID)
}

// VIPDeviceID is the device id that keeps Nova from attaching a VIP port.
func VIPDeviceID(loadBalancerID string) string { return "lb-" + loadBalancerID }

// MadeFor reports whether a provider, and not a user, made the port for this load balancer.
func (p Port) MadeFor(loadBalancerID string) bool {
	named, _ := VIPPortOf(p.Name)
	return named == loadBalancerID && (p.DeviceID == "" || p.DeviceID == VIPDeviceID(named))
}

// ProbePortName names the port that is the source of a subnet's probes.
func ProbePortName(subnetID string) string { return probePrefix + subnetID }

// ProbePortOf returns the subnet that a port of this name and owner probes.
func ProbePortOf(portName, owner string) (subnetID string, ok bool) {
	subnetID, ok = strings.CutPrefix(portName, probePrefix)
	return subnetID, ok && (owner == ProbeOwner || owner == LegacyProbeOwner)
}

// AddressIn returns the port's first address in a subnet, or with no subnet its first of all.
func (p Port) AddressIn(subnetID string) (FixedIP, bool) {
	for _, fixed := range p.FixedIPs {
		if subnetID == "" || fixed.SubnetID == subnetID {
			return fixed, true
		}
	}
	return FixedIP{}, false
}

// VIPPortNames names the ports of a load balancer's first VIPs.
func VIPPortNames(loadBalancerID string, count int) (names []string) {
	for position := range count {
		names = append(names, VIPPortName(loadBalancerID, position))
	}
	return names
}

// AgentPortRequest describes a port for a host agent. With an id it is one to be changed, and otherwise one to be made.
type AgentPortRequest struct {
	ID, Name, Owner, Host string
	NetworkID, SubnetID   string
	// GroupID is that of our own security group, which the port has besides the tenant's.
	GroupID  string
	Settings FrontSettings
}

// FrontSettings are what a proxy's front port has beyond its others.
type FrontSettings struct {
	VIPSettings
	// Held has the VIPs that the port may use as its own.
	Held []netip.Addr
	// PassesOn lets the port send with any source address, to pass clients' packets on to an amphora.
	PassesOn bool
	// Closed means that the tenant's groups cannot be used, so that nobody is admitted.
	Closed bool
}

const (
	// MarkPrefix begins the device id of a port with such settings. The Northbound database shows the device id,
	// and changes it together with the settings.
	MarkPrefix = "ovnlb:"
	ClosedMark = MarkPrefix + "closed"
)

// Mark is empty for no settings.
func (s FrontSettings) Mark() string {
	switch {
	case s.Closed:
		return ClosedMark
	case len(s.GroupIDs)+len(s.QoSPolicyID)+len(s.Held) == 0:
		return ""
	}
	return fmt.Sprintf("%s%.8x", s.groupsMark(), sha256.Sum256(fmt.Append(nil, s.QoSPolicyID, s.Held, s.PassesOn)))
}

func (s FrontSettings) groupsMark() string {
	return fmt.Sprintf("%s%.8x", MarkPrefix, sha256.Sum256(fmt.Append(nil, s.GroupIDs)))
}

// Filters reports whether a port with that mark admits nobody whom the groups would keep out.
func (s FrontSettings) Filters(mark string) bool {
	return len(s.GroupIDs) == 0 || mark == ClosedMark || strings.HasPrefix(mark, s.groupsMark())
}

// Group is one of the security groups that the agents' ports share, by its name. One for each load balancer would
// soon reach the project's quota.
type Group string

const (
	ProbersGroup Group = "ovnlb-probers"
	ProxiesGroup Group = "ovnlb-proxies"
	// FilteredGroup admits no clients. It takes the place of ProxiesGroup beside the tenant's own groups.
	FilteredGroup Group = "ovnlb-filtered-proxies"
)

// Group returns the one that the port needs.
func (r AgentPortRequest) Group() Group {
	switch {
	case r.Owner == ProberOwner:
		return ProbersGroup
	case len(r.Settings.GroupIDs) > 0 || r.Settings.Closed:
		return FilteredGroup
	}
	return ProxiesGroup
}

// The proxies talk to each other on these two TCP ports, or on the next lower ones that no listener has.
const HealthPort, PeerPort = 65534, 65533

// ProbePortRequest asks for the port from which OVN probes a subnet.
type ProbePortRequest struct {
	SubnetID string
	// ProjectID is the load balancer's. MemberProjectID is that of a member in the subnet, if one has a port.
	ProjectID, MemberProjectID string
	// Address is the one that OVN has probed from so far, if it is free. ovn-controller goes on using that
	// for the members that it already probes, and their answers must find it.
	Address netip.Addr
}

// Project returns the one that the port belongs to. In a subnet that is only shared with the load balancer's
// project, that is the subnet's owner, because any other project's port would keep the share from being ended.
func (r ProbePortRequest) Project(subnetOwnerID string) string {
	if subnetOwnerID != r.ProjectID || r.MemberProjectID == "" {
		return subnetOwnerID
	}
	return r.MemberProjectID
}

// ErrHostUnfit means that Neutron cannot give a subnet's port to one host, although it might to another.
var ErrHostUnfit = errors.New("that host cannot have a port there")

// Quota is how many ports a project may have, which is negative if there is no limit, and how many it has.
type Quota struct{ Limit, Used int }
