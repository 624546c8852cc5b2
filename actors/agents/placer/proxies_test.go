package placer

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/actors/agents/placement"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

var frontSubnet = proxies.ProxySubnet{
	ID: "s", VIP: netip.MustParseAddr("10.0.0.100"),
	Subnet: messages.Subnet{NetworkID: "n", Prefix: netip.MustParsePrefix("10.0.0.0/24")},
}

func siteOn(host string) messages.ProxySite {
	return messages.ProxySite{LoadBalancerID: "lb", Host: host}
}

func proxyPortsOn(hosts ...string) (ports []ovn.AgentPort) {
	for i, host := range hosts {
		ports = append(ports, ovn.AgentPort{
			ID: fmt.Sprint(host, i), Host: host, NetworkID: "n", MAC: "mac", Proxy: siteOn(host),
			Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})},
		})
	}
	return ports
}

func openHosts(names ...string) (hosts placement.Hosts) {
	for _, name := range names {
		hosts = append(hosts, placement.Host{Name: name, Open: true, Offer: messages.Offer{Resources: messages.Resources{MemoryMiB: 1000, CPUs: 1}}})
	}
	return hosts
}

func TestProxiesArePlacedAndRemovedOnlyForAReason(t *testing.T) {
	a, b := intent.Proxy{ID: siteOn("a").ID()}, intent.Proxy{ID: siteOn("b").ID()}
	retired := intent.Proxy{ID: a.ID, Retiring: true}
	needing := func(registered ...intent.Proxy) proxies.ProxyDemand {
		return proxies.ProxyDemand{Known: true, Count: 2, Subnets: []proxies.ProxySubnet{frontSubnet}, Registered: registered}
	}
	rebuilt := needing(a, b)
	rebuilt.Rebuild = 1
	three := needing(a, b)
	three.Count = 3
	all, oneOutdated := openHosts("a", "b", "c"), openHosts("a", "b", "c")
	oneOutdated[0].Doubtful = true
	oneCutOff := openHosts("a", "b", "c")
	oneCutOff[0].Reaches = map[string]bool{}
	fine, ended, frozen := ovn.AgentWork{}, ovn.AgentWork{Ended: map[string]bool{a.ID: true}}, ovn.AgentWork{Frozen: true}
	lost := ovn.AgentWork{Deployment: observed.Deployment{Proxies: []observed.Placed{{ProxySite: siteOn("a"), Lost: true}}}}
	for name, c := range map[string]struct {
		demand                proxies.ProxyDemand
		ports                 []ovn.AgentPort
		hosts                 placement.Hosts
		work                  ovn.AgentWork
		create, remove, spare []string
	}{
		"new":                               {demand: needing(), hosts: all, create: []string{"a", "b"}},
		"a host without the network":        {demand: needing(), hosts: oneCutOff, create: []string{"b", "c"}},
		"its host has lost the network":     {needing(a, b), proxyPortsOn("a", "b"), oneCutOff, fine, []string{"c"}, nil, nil},
		"three needed":                      {three, proxyPortsOn("a", "b"), all, fine, []string{"c"}, nil, nil},
		"an outdated agent":                 {demand: needing(), hosts: oneOutdated, create: []string{"b", "c"}},
		"OVN and Neutron disagree":          {needing(), proxyPortsOn("a", "a"), all, frozen, nil, nil, nil},
		"one host":                          {demand: needing(), hosts: openHosts("a"), create: []string{"a"}},
		"no HAProxy":                        {demand: needing(), hosts: placement.Hosts{{Name: "a"}}},
		"silent hosts":                      {demand: needing(a, b), ports: proxyPortsOn("a", "b"), hosts: openHosts("c")},
		"lost, in service":                  {needing(a, b), proxyPortsOn("a", "b"), all, lost, []string{"c"}, nil, nil},
		"lost, never in service":            {needing(b), proxyPortsOn("a", "b"), all, lost, []string{"c"}, []string{"a0"}, nil},
		"slow to start, with no other host": {needing(b), proxyPortsOn("a", "b"), openHosts("a", "b"), lost, nil, nil, nil},
		"retiring":                          {needing(retired, b), proxyPortsOn("a", "b", "c"), all, fine, nil, nil, nil},
		"retired":                           {needing(retired, b), proxyPortsOn("a", "b", "c"), all, ended, nil, []string{"a0"}, nil},
		"failover":                          {rebuilt, proxyPortsOn("a", "b"), openHosts("a", "b"), fine, []string{"a", "b"}, nil, nil},
		"made twice":                        {needing(a, b), proxyPortsOn("a", "a", "b"), all, fine, nil, nil, []string{"a1"}},
		"no longer needed":                  {proxies.ProxyDemand{Known: true}, proxyPortsOn("a"), all, fine, nil, []string{"a0"}, nil},
		"damaged rows":                      {ports: proxyPortsOn("a"), hosts: all},
		"no rows":                           {demand: proxies.ProxyDemand{Rowless: true}, ports: proxyPortsOn("a"), hosts: all},
	} {
		plan := placeProxies("lb", c.demand, c.ports, c.work, survey{hosts: slices.Clone(c.hosts), networks: map[string][]string{"s": {"physnet"}}})
		var created []string
		for _, port := range plan.create {
			created = append(created, port.Host)
		}
		ids := func(ports []ovn.AgentPort) (ids []string) {
			for _, port := range ports {
				ids = append(ids, port.ID)
			}
			return ids
		}
		assert.Equal(t, [][]string{c.create, c.remove, c.spare}, [][]string{created, ids(plan.remove), ids(plan.spare)}, name)
	}
}

func TestAProxyWhosePortWasRefusedGoesElsewhere(t *testing.T) {
	back := proxies.ProxySubnet{ID: "back", Subnet: messages.Subnet{NetworkID: "m", Prefix: netip.MustParsePrefix("10.0.1.0/24")}}
	demand, ports := proxies.ProxyDemand{Known: true, Count: 1, Subnets: []proxies.ProxySubnet{frontSubnet, back}}, proxyPortsOn("a")

	plan := placeProxies("lb", demand, ports, ovn.AgentWork{}, survey{hosts: openHosts("a", "b"), refused: []string{"a"}})

	assert.Equal(t, ports, plan.remove)
	assert.Equal(t, []string{"b", "b"}, []string{plan.create[0].Host, plan.create[1].Host})
}

func TestUrgentLoadBalancersOvertakeTheRest(t *testing.T) {
	var q queue
	for _, id := range []string{"a", "b", "c", "a"} {
		q.add(id, false)
	}
	q.add("b", true)
	q.add("b", false)

	var taken []string
	for q.length() > 0 {
		taken = append(taken, q.take())
	}
	assert.Equal(t, []string{"b", "a", "c"}, taken)
}
