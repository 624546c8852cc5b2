package lb

import (
	"fmt"
	"net/netip"
	"slices"

	"ovnlb/messages"
)

// cloud is a small topology: subnets a and a6 on network A and b on B, behind router R with a
// gateway on the provider network P; and c on C, behind router S. Hosts .11 to .14 have ports.
type cloud struct {
	routerPorts []RouterPort
	ports       map[site]Port
	sources     map[string]netip.Addr
	probes      map[string]Probe // by endpoint
	nats        map[string][]string
	hosts       map[string]Host // by port id
	agents      map[string][]messages.AgentResult
	deployment  Deployment
	rights      Rights
	hashesIPv6  bool
	rollingBack bool
	hostsMuted  bool
	ownersWork  bool
	strictVLAN  string
}

var (
	ip      = netip.MustParseAddr
	cidr    = netip.MustParsePrefix
	subnets = map[string]messages.Subnet{
		"a":  {NetworkID: "A", Prefix: cidr("10.0.1.0/24")},
		"a6": {NetworkID: "A", Prefix: cidr("fd00:1::/64")},
		"b":  {NetworkID: "B", Prefix: cidr("10.0.2.0/24")},
		"c":  {NetworkID: "C", Prefix: cidr("10.0.3.0/24")},
	}
)

func host(subnetID string, n int) netip.Addr {
	address := subnets[subnetID].Prefix.Addr()
	for range n {
		address = address.Next()
	}
	return address
}

func routerPort(router, subnetID string) RouterPort {
	subnet := subnets[subnetID]
	return RouterPort{
		Router: "neutron-" + router, PortID: router + "-" + subnetID, NetworkID: subnet.NetworkID,
		Prefixes: []netip.Prefix{subnet.Prefix}, SubnetIDs: []string{subnetID},
		Addresses: []netip.Addr{host(subnetID, 1)},
	}
}

func newCloud() *cloud {
	c := &cloud{
		routerPorts: []RouterPort{
			routerPort("R", "a"), routerPort("R", "b"), routerPort("S", "c"),
			{Router: "neutron-R", PortID: "R-gateway", NetworkID: "P", Prefixes: []netip.Prefix{cidr("203.0.113.0/24")}, Gateway: true},
		},
		ports:   map[site]Port{{"A", host("a", 100)}: {ID: "vip", NetworkID: "A"}},
		sources: map[string]netip.Addr{}, probes: map[string]Probe{}, nats: map[string][]string{},
		hosts: map[string]Host{},
	}
	for id, subnet := range subnets {
		c.sources[id] = host(id, 2)
		for n := 11; n <= 14; n++ {
			c.ports[site{subnet.NetworkID, host(id, n)}] = Port{ID: fmt.Sprint("vm-", id, "-", n), NetworkID: subnet.NetworkID}
		}
	}
	return c
}

func (c *cloud) float(address string) {
	port := Port{ID: "vip", NetworkID: "A"}
	port.FloatingIP, _ = netip.ParseAddr(address)
	c.ports[site{"A", host("a", 100)}] = port
}

func (c *cloud) Switch(id string) (bool, bool) {
	return slices.Contains([]string{"A", "B", "C", "P"}, id), id == "P"
}

func (c *cloud) Interfaces(id string) []RouterPort {
	return slices.DeleteFunc(slices.Clone(c.routerPorts), func(p RouterPort) bool { return p.Gateway || p.NetworkID != id })
}

func (c *cloud) Gateways(id string) []RouterPort {
	return slices.DeleteFunc(slices.Clone(c.routerPorts), func(p RouterPort) bool { return !p.Gateway || p.NetworkID != id })
}

func (c *cloud) RouterPorts(router string) []RouterPort {
	return slices.DeleteFunc(slices.Clone(c.routerPorts), func(p RouterPort) bool { return p.Router != router })
}

func (c *cloud) Port(id string) (Port, bool) {
	for _, port := range c.ports {
		if port.ID == id {
			return port, true
		}
	}
	return Port{}, false
}

func (c *cloud) PortAt(id string, address netip.Addr) (Port, bool) {
	port, ok := c.ports[site{id, address}]
	return port, ok
}

func (c *cloud) ProbeSource(id string, _ messages.Subnet) (netip.Addr, bool) {
	source, ok := c.sources[id]
	return source, ok
}

func (c *cloud) AgentResults(id string) []messages.AgentResult { return c.agents[id] }

func (c *cloud) Deployment(string) Deployment       { return c.deployment }
func (c *cloud) Rights(string) Rights               { return c.rights }
func (c *cloud) HostsMuted() bool                   { return c.hostsMuted }
func (c *cloud) Host(id string) Host                { return c.hosts[id] }
func (c *cloud) RollingBack() bool                  { return c.rollingBack }
func (c *cloud) OwnedVIPPortsWork() bool            { return c.ownersWork }
func (c *cloud) DropsOneWayTCP(id string) bool      { return id == c.strictVLAN }
func (c *cloud) HashesIPv6() bool                   { return c.hashesIPv6 }
func (c *cloud) Probe(backend Backend) Probe        { return c.probes[backend.Endpoint.String()] }
func (c *cloud) DistributedNATs(id string) []string { return c.nats[id] }

// rig plays the actor and the database for one load balancer.
type rig struct {
	*cloud
	features messages.Features
	state    State
	tree     messages.Tree
	serial   int
}

func (r *rig) world() World   { return World{Facts: r.cloud, Features: r.features, Judge: true} }
func (r *rig) stored() Stored { return Decode("lb", r.state.Rows) }

// converge renders an intent and stores the result.
func (r *rig) converge(intent Intent) Plan {
	for _, id := range intent.UnknownSubnets() {
		intent = intent.WithSubnet(id, subnets[id])
	}
	return r.store(Render(r.state, r.stored(), intent, r.world()))
}

func (r *rig) store(goal Goal) Plan {
	plan := Diff(r.state, goal)
	identify := func(uuid *string) {
		if *uuid == "" {
			r.serial++
			*uuid = fmt.Sprint("uuid-", r.serial)
		}
	}
	r.state, r.tree = State{ID: "lb", Rows: slices.Clone(goal.Rows), Filters: goal.Filters}, goal.Tree
	r.state.Auxiliary = slices.Clone(goal.Auxiliary)
	for _, rows := range [][]Row{r.state.Rows, r.state.Auxiliary} {
		for i := range rows {
			row := &rows[i]
			identify(&row.UUID)
			row.Checks = slices.Clone(row.Checks)
			for j := range row.Checks {
				identify(&row.Checks[j].UUID)
			}
		}
	}
	return plan
}

func (r *rig) apply(request messages.Operation) Plan {
	return r.converge(Apply(r.stored().Intent, request))
}
func (r *rig) wake() Plan { return r.converge(r.stored().Intent) }
func (r *rig) row() Row   { return r.state.Rows[0] }

func (r *rig) status(kind messages.Kind, id string) messages.Operating {
	return r.tree[messages.Object{Kind: kind, ID: id}]
}

var mainVIP = messages.VIP{Address: host("a", 100), PortID: "vip", SubnetID: "a"}

func member(id, subnetID string, n int) messages.Member {
	return messages.Member{ID: id, Address: host(subnetID, n), Port: 8080, SubnetID: subnetID, Weight: 1}
}

func monitor() *messages.Monitor {
	return &messages.Monitor{ID: "hm", Interval: 5, Timeout: 3, Rise: 2, Fall: 3}
}

// web has listener l on TCP port 80, and pool p with these members.
func web(members ...messages.Member) messages.LoadBalancer {
	return messages.LoadBalancer{
		ID: "lb", VIPs: []messages.VIP{mainVIP},
		Listeners: []messages.Listener{{ID: "l", Protocol: messages.TCP, Port: 80, PoolID: "p"}},
		Pools:     []messages.Pool{{ID: "p", Protocol: messages.TCP, Algorithm: messages.SourceIPPort, Members: members}},
	}
}

func monitored(members ...messages.Member) messages.LoadBalancer {
	lb := web(members...)
	lb.Pools[0].Monitor = monitor()
	return lb
}

func header(verb messages.Verb, kind messages.Kind, id, poolID string) messages.Header {
	return messages.Header{
		Verb: verb, Target: messages.Object{Kind: kind, ID: id}, LoadBalancerID: "lb", PoolID: poolID, Changes: messages.Fields,
	}
}

func creation(lb messages.LoadBalancer) messages.LoadBalancerOperation {
	return messages.LoadBalancerOperation{Header: header(messages.Create, messages.KindLoadBalancer, "lb", ""), LoadBalancer: lb}
}

func memberRequest(verb messages.Verb, poolID string, m messages.Member) messages.Operation {
	return messages.MemberOperation{Header: header(verb, messages.KindMember, m.ID, poolID), Member: m}
}

func batch(members ...messages.Member) messages.Operation {
	return messages.BatchOperation{Header: header(messages.ReplaceMembers, messages.KindPool, "p", "p"), Members: members}
}

func create(lb messages.LoadBalancer, features messages.Features) *rig {
	r := &rig{cloud: newCloud(), features: features}
	r.apply(creation(lb))
	return r
}
