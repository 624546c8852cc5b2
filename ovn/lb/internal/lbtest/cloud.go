package lbtest

import (
	"fmt"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// Cloud is a small topology: subnets a and a6 on network A and b on B, behind router R with a
// gateway on the provider network P; and c on C, behind router S. Hosts .11 to .14 have ports.
type Cloud struct {
	Migrating      messages.Migration
	DistributedVIP bool
	StrictVLAN     string
	LocalnetPorts  map[string][]string // by network
	Routing        []observed.RouterPort
	Ports          map[locate.Site]observed.Port
	Sources        map[string]netip.Addr
	Probes         map[string]observed.Probe // by endpoint
	NATs           map[string][]string
	Hosts          map[string]observed.Host // by port id
	Agents         map[string][]messages.AgentResult
	Groups         map[string]observed.SecurityGroups // by port id
	GroupsUnread   bool
	Deployed       observed.Deployment
	rights         observed.Rights
	IPv6Hashed     bool
	Rollback       bool
	hostsMuted     bool
	ownersWork     bool
}

var (
	IP      = netip.MustParseAddr
	CIDR    = netip.MustParsePrefix
	Subnets = map[string]messages.Subnet{
		"a":  {NetworkID: "A", Prefix: CIDR("10.0.1.0/24")},
		"a6": {NetworkID: "A", Prefix: CIDR("fd00:1::/64")},
		"b":  {NetworkID: "B", Prefix: CIDR("10.0.2.0/24")},
		"c":  {NetworkID: "C", Prefix: CIDR("10.0.3.0/24")},
	}
)

func Address(subnetID string, n int) netip.Addr {
	address := Subnets[subnetID].Prefix.Addr()
	for range n {
		address = address.Next()
	}
	return address
}

func Interface(router, subnetID string) observed.RouterPort {
	subnet := Subnets[subnetID]
	return observed.RouterPort{
		Router: "neutron-" + router, PortID: router + "-" + subnetID, NetworkID: subnet.NetworkID,
		Prefixes: []netip.Prefix{subnet.Prefix}, SubnetIDs: []string{subnetID},
		Addresses: []netip.Addr{Address(subnetID, 1)}, PeerRow: "row-" + router + "-" + subnetID,
	}
}

func NewCloud() *Cloud {
	c := &Cloud{
		Routing: []observed.RouterPort{
			Interface("R", "a"), Interface("R", "b"), Interface("S", "c"),
			{Router: "neutron-R", PortID: "R-gateway", NetworkID: "P", Prefixes: []netip.Prefix{CIDR("203.0.113.0/24")}, Gateway: true},
		},
		Ports:   map[locate.Site]observed.Port{{NetworkID: "A", Address: Address("a", 100)}: {ID: "vip", NetworkID: "A"}},
		Sources: map[string]netip.Addr{}, Probes: map[string]observed.Probe{}, NATs: map[string][]string{},
		Hosts: map[string]observed.Host{},
	}
	for id, subnet := range Subnets {
		c.Sources[id] = Address(id, 2)
		for n := 11; n <= 14; n++ {
			site := locate.Site{NetworkID: subnet.NetworkID, Address: Address(id, n)}
			c.Ports[site] = observed.Port{ID: fmt.Sprint("vm-", id, "-", n), NetworkID: subnet.NetworkID}
		}
	}
	return c
}

func (c *Cloud) Float(address string) {
	port := observed.Port{ID: "vip", NetworkID: "A"}
	port.FloatingIP, _ = netip.ParseAddr(address)
	c.Ports[locate.Site{NetworkID: "A", Address: Address("a", 100)}] = port
}

func (c *Cloud) Switch(id string) (bool, bool) {
	return slices.Contains([]string{"A", "B", "C", "P"}, id), id == "P"
}

func (c *Cloud) Interfaces(id string) []observed.RouterPort {
	return slices.DeleteFunc(slices.Clone(c.Routing), func(p observed.RouterPort) bool { return p.Gateway || p.NetworkID != id })
}

func (c *Cloud) Gateways(id string) []observed.RouterPort {
	return slices.DeleteFunc(slices.Clone(c.Routing), func(p observed.RouterPort) bool { return !p.Gateway || p.NetworkID != id })
}

func (c *Cloud) RouterPorts(router string) []observed.RouterPort {
	return slices.DeleteFunc(slices.Clone(c.Routing), func(p observed.RouterPort) bool { return p.Router != router })
}

func (c *Cloud) Port(id string) (observed.Port, bool) {
	for _, port := range c.Ports {
		if port.ID == id {
			return port, true
		}
	}
	return observed.Port{}, false
}

func (c *Cloud) PortAt(id string, address netip.Addr) (observed.Port, bool) {
	port, ok := c.Ports[locate.Site{NetworkID: id, Address: address}]
	return port, ok
}

func (c *Cloud) AddressTaken(id string, address netip.Addr) bool {
	_, taken := c.PortAt(id, address)
	return taken
}

func (c *Cloud) ProbeSource(id string, _ messages.Subnet) (netip.Addr, bool) {
	source, ok := c.Sources[id]
	return source, ok
}

func (c *Cloud) SecurityGroups(id string) (observed.SecurityGroups, bool) {
	return c.Groups[id], !c.GroupsUnread
}

func (c *Cloud) AgentResults(id string) []messages.AgentResult { return c.Agents[id] }

func (c *Cloud) Deployment(string) observed.Deployment { return c.Deployed }
func (c *Cloud) Localnets(id string) []string          { return c.LocalnetPorts[id] }
func (c *Cloud) MTU(string) int                        { return 1442 }

func (c *Cloud) HostRoutes(string) ([]messages.Route, bool) { return nil, false }
func (c *Cloud) Rights(string) observed.Rights              { return c.rights }
func (c *Cloud) DropsOneWayTCP(id string) bool              { return id == c.StrictVLAN }
func (c *Cloud) HostsMuted() bool                           { return c.hostsMuted }
func (c *Cloud) Host(id string) observed.Host               { return c.Hosts[id] }
func (c *Cloud) Migration(string) messages.Migration        { return c.Migrating }
func (c *Cloud) HasDistributedVIP(messages.Migration) bool  { return c.DistributedVIP }
func (c *Cloud) RollingBack() bool                          { return c.Rollback }
func (c *Cloud) OwnedVIPPortsWork() bool                    { return c.ownersWork }
func (c *Cloud) HashesIPv6() bool                           { return c.IPv6Hashed }
func (c *Cloud) Probe(backend observed.Backend) observed.Probe {
	return c.Probes[backend.Endpoint.String()]
}
func (c *Cloud) DistributedNATs(id string) []string { return c.NATs[id] }

func (c *Cloud) EditPort(subnetID string, n int, edit func(*observed.Port)) {
	where := locate.Site{NetworkID: Subnets[subnetID].NetworkID, Address: Address(subnetID, n)}
	port := c.Ports[where]
	edit(&port)
	c.Ports[where] = port
}

func (c *Cloud) SetLink(n int, link observed.Link) {
	c.EditPort("a", n, func(p *observed.Port) { p.Link = link })
}
