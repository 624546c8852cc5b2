package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/test/ovsdbtest"
)

const (
	routerInterface = "network:router_interface"
	routerGateway   = "network:router_gateway"
)

type Subnet struct {
	ID, NetworkID string
	CIDR          netip.Prefix
	// Provider means that its network lies on a physical one.
	Provider bool
}

type Port struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	NetworkID   string    `json:"network_id"`
	ProjectID   string    `json:"project_id"`
	DeviceID    string    `json:"device_id"`
	DeviceOwner string    `json:"device_owner"`
	MAC         string    `json:"mac_address"`
	FixedIPs    []FixedIP `json:"fixed_ips"`
	Revision    int       `json:"revision_number"`
	CreatedAt   time.Time `json:"created_at"`
	Groups      []string  `json:"security_groups,omitempty"`
	Description string    `json:"description"`
	Tags        []string  `json:"tags"`
}

type FixedIP struct {
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"ip_address"`
}

// Address is the port's first address.
func (p Port) Address() string { return p.FixedIPs[0].Address.String() }

// SubnetID is the subnet of the port's first address.
func (p Port) SubnetID() string { return p.FixedIPs[0].SubnetID }

// Port describes a port on this subnet, for AddPort.
func (s Subnet) Port(name, owner, deviceID string) Port {
	return Port{Name: name, DeviceOwner: owner, DeviceID: deviceID, NetworkID: s.NetworkID, FixedIPs: []FixedIP{{SubnetID: s.ID}}}
}

// Neutron holds networks, routers, ports and floating IPs. Its methods are what users do; a daemon
// comes through the REST API. A change is in the Northbound database when its method returns.
type Neutron struct {
	t ovsdbtest.T

	mu            sync.Mutex
	ml2           *ml2
	subnets       map[string]*subnet
	ports         map[string]*Port
	named         map[string][]*Port
	floatingIPs   map[string]*FloatingIP // by id
	floatingOn    map[string]*FloatingIP // by port id
	groups        map[string]Group
	groupTemplate Group
	owners        map[string]string // by network id
	policies      []rbacPolicy
	macs          int
	oneProject    bool
	portQuota     int // for each project; zero is none
}

type subnet struct {
	Subnet
	taken map[netip.Addr]bool
	// No address below this one is free.
	lowestFree netip.Addr
	routes     []Fields
}

// refusal is an error as Neutron's API reports it.
type refusal struct {
	status        int
	kind, message string
}

func (r *refusal) Error() string { return r.kind + ": " + r.message }

func (r *refusal) reply() reply {
	return reply{r.status, Fields{"NeutronError": Fields{"type": r.kind, "message": r.message}}}
}

// ErrNeutronRefuses, from an Interceptor, makes Neutron itself say no. An HTTPError is a proxy's.
var ErrNeutronRefuses error = &refusal{http.StatusConflict, "Conflict", "The request conflicts with the current state."}

// ErrNeutronDoesNotFind, from an Interceptor, is Neutron's own 404.
var ErrNeutronDoesNotFind = notFound("Resource", "of that id")

func notFound(kind, id string) error {
	return &refusal{http.StatusNotFound, kind + "NotFound", fmt.Sprintf("%s %s could not be found.", kind, id)}
}

func newNeutron(t ovsdbtest.T, nb *Database, old bool) *Neutron {
	n := &Neutron{
		t: t, subnets: map[string]*subnet{}, ports: map[string]*Port{}, named: map[string][]*Port{},
		floatingIPs: map[string]*FloatingIP{}, floatingOn: map[string]*FloatingIP{}, groups: map[string]Group{},
		owners: map[string]string{},
	}
	n.ml2 = &ml2{nb: nb, old: old, subnets: n.subnets, uuids: map[string]string{}}
	return n
}

// ShowOneProject takes away the service user's right to read other projects, or gives it back.
// Neutron then answers that their subnets and ports do not exist.
func (n *Neutron) ShowOneProject(only bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.oneProject = only
}

func (n *Neutron) role() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.oneProject {
		return "member"
	}
	return "admin"
}

// LimitPorts makes the API refuse a port to a project that has this many.
func (n *Neutron) LimitPorts(quota int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.portQuota = quota
}

func (n *Neutron) overQuota(projectID string) bool {
	return n.portQuota > 0 && n.portsOf(projectID) >= n.portQuota
}

func (n *Neutron) portsOf(projectID string) (count int) {
	for _, port := range n.ports {
		if port.ProjectID == projectID {
			count++
		}
	}
	return count
}

// AddNetwork makes a tenant network, and returns its one subnet.
func (n *Neutron) AddNetwork(cidr string) Subnet { return n.addNetwork(cidr, false) }

// AddProviderNetwork makes a flat or VLAN network, and returns its one subnet.
func (n *Neutron) AddProviderNetwork(cidr string) Subnet { return n.addNetwork(cidr, true) }

func (n *Neutron) addNetwork(cidr string, provider bool) Subnet {
	id := NewID()
	n.mu.Lock()
	n.ml2.addNetwork(id, provider)
	n.mu.Unlock()
	return n.AddSubnet(Subnet{NetworkID: id, Provider: provider}, cidr)
}

// AddSubnet makes a further subnet on the network of another.
func (n *Neutron) AddSubnet(beside Subnet, cidr string) Subnet {
	s := Subnet{NewID(), beside.NetworkID, netip.MustParsePrefix(cidr), beside.Provider}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.subnets[s.ID] = &subnet{s, map[netip.Addr]bool{}, s.CIDR.Addr().Next(), nil}
	return s
}

// SetHostRoute gives a subnet one route, in place of any others.
func (n *Neutron) SetHostRoute(s Subnet, destination, nextHop string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.subnets[s.ID].routes = []Fields{{"destination": destination, "nexthop": nextHop}}
}

// Subnet is zero for one that does not exist.
func (n *Neutron) Subnet(id string) Subnet {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.subnets[id]; s != nil {
		return s.Subnet
	}
	return Subnet{}
}

// RemoveNetwork deletes a network with its subnets and ports.
func (n *Neutron) RemoveNetwork(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, port := range n.ports {
		if port.NetworkID == id {
			n.deletePort(port)
		}
	}
	for _, s := range n.subnets {
		if s.NetworkID == id {
			delete(n.subnets, s.ID)
		}
	}
	n.ml2.removeNetwork(id)
}

// AddRouter makes a router with an interface on each subnet, and returns its id.
func (n *Neutron) AddRouter(subnets ...Subnet) string {
	id := NewID()
	n.mu.Lock()
	n.ml2.addRouter(id)
	n.mu.Unlock()
	for _, s := range subnets {
		n.Plug(id, s)
	}
	return id
}

// Plug gives a router an interface. Deleting the port unplugs it.
func (n *Neutron) Plug(routerID string, s Subnet) Port {
	return n.AddPort(s.Port("", routerInterface, routerID))
}

// SetGateway gives a router a gateway. Deleting the port clears it.
func (n *Neutron) SetGateway(routerID string, s Subnet) Port {
	return n.AddPort(s.Port("", routerGateway, routerID))
}

// AddServers makes the ports of some virtual machines, in one transaction.
func (n *Neutron) AddServers(s Subnet, count int) []Port {
	servers := make([]Port, count)
	for i := range servers {
		servers[i] = s.Port("", "compute:nova", NewID())
	}
	return n.addPorts(servers)
}

// AddPort makes a port, filling in what its description leaves out.
func (n *Neutron) AddPort(port Port) Port { return n.addPorts([]Port{port})[0] }

func (n *Neutron) addPorts(ports []Port) []Port {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range ports {
		require.NoError(n.t, n.admit(&ports[i]))
	}
	n.ml2.addPorts(ports...)
	return ports
}

// DeletePort does nothing if the port is gone.
func (n *Neutron) DeletePort(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if port := n.ports[id]; port != nil {
		n.deletePort(port)
	}
}

// Port reports whether a port exists, and returns it.
func (n *Neutron) Port(id string) (Port, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if port := n.ports[id]; port != nil {
		return *port, true
	}
	return Port{}, false
}

// Ports lists the ports that pass a test, by id.
func (n *Neutron) Ports(test func(Port) bool) (found []Port) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, port := range n.ports {
		if test(*port) {
			found = append(found, *port)
		}
	}
	slices.SortFunc(found, byID)
	return found
}

func byID(a, b Port) int { return cmp.Compare(a.ID, b.ID) }

// admit completes a new port and stores a copy.
func (n *Neutron) admit(port *Port) error {
	port.FixedIPs = slices.Clone(port.FixedIPs)
	if len(port.FixedIPs) == 0 {
		port.FixedIPs = []FixedIP{{}}
	}
	for i := range port.FixedIPs {
		if err := n.allocate(port.NetworkID, &port.FixedIPs[i]); err != nil {
			n.free(port.FixedIPs[:i])
			return err
		}
	}
	n.macs++
	port.MAC = fmt.Sprintf("fa:16:3e:%02x:%02x:%02x", byte(n.macs>>16), byte(n.macs>>8), byte(n.macs))
	port.ID = cmp.Or(port.ID, NewID())
	port.ProjectID = cmp.Or(port.ProjectID, Tenant)
	port.CreatedAt = cmp.Or(port.CreatedAt, time.Now()).UTC().Truncate(time.Second)
	port.Revision = 1
	stored := *port
	n.ports[port.ID] = &stored
	n.index(&stored)
	return nil
}

// allocate grants the address asked for, or else the lowest free one.
func (n *Neutron) allocate(networkID string, ip *FixedIP) error {
	s := n.subnets[ip.SubnetID]
	if ip.SubnetID == "" {
		s = n.subnetFor(networkID, ip.Address)
	}
	switch {
	case s == nil:
		return notFound("Subnet", ip.SubnetID)
	case s.NetworkID != networkID, ip.Address.IsValid() && !s.CIDR.Contains(ip.Address):
		return &refusal{http.StatusBadRequest, "InvalidInput", "The address does not fit the network."}
	case s.taken[ip.Address]:
		return &refusal{http.StatusConflict, "IpAddressAlreadyAllocated", fmt.Sprintf("IP address %s already allocated.", ip.Address)}
	case !ip.Address.IsValid():
		for s.taken[s.lowestFree] {
			s.lowestFree = s.lowestFree.Next()
		}
		if ip.Address = s.lowestFree; !s.CIDR.Contains(ip.Address.Next()) {
			return &refusal{http.StatusConflict, "IpAddressGenerationFailure", "No more IP addresses available."}
		}
	}
	ip.SubnetID, s.taken[ip.Address] = s.ID, true
	return nil
}

func (n *Neutron) subnetFor(networkID string, address netip.Addr) *subnet {
	for _, s := range n.subnets {
		if s.NetworkID == networkID && (!address.IsValid() || s.CIDR.Contains(address)) {
			return s
		}
	}
	return nil
}

func (n *Neutron) free(ips []FixedIP) {
	for _, ip := range ips {
		s := n.subnets[ip.SubnetID]
		delete(s.taken, ip.Address)
		if ip.Address.Less(s.lowestFree) {
			s.lowestFree = ip.Address
		}
	}
}

func (n *Neutron) deletePort(port *Port) {
	if fip := n.floatingOn[port.ID]; fip != nil {
		n.disassociate(fip)
	}
	delete(n.ports, port.ID)
	n.unindex(port)
	n.free(port.FixedIPs)
	n.ml2.removePort(*port)
}

func (n *Neutron) index(port *Port) { n.named[port.Name] = append(n.named[port.Name], port) }

func (n *Neutron) unindex(port *Port) {
	n.named[port.Name] = slices.DeleteFunc(n.named[port.Name], func(p *Port) bool { return p == port })
	if len(n.named[port.Name]) == 0 {
		delete(n.named, port.Name)
	}
}
