package agents

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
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

func liveAgents(hosts ...string) (agents []Agent) {
	for _, host := range hosts {
		agents = append(agents, Agent{Host: host, Presence: Live, HAProxy: "3"})
	}
	return agents
}

func TestProxiesArePlacedAndRemovedOnlyForAReason(t *testing.T) {
	a, b := intent.Proxy{ID: siteOn("a").ID()}, intent.Proxy{ID: siteOn("b").ID()}
	retired := intent.Proxy{ID: a.ID, Retiring: true}
	needing := func(registered ...intent.Proxy) proxies.ProxyDemand {
		return proxies.ProxyDemand{Known: true, Subnets: []proxies.ProxySubnet{frontSubnet}, Registered: registered}
	}
	rebuilt := needing(a, b)
	rebuilt.Rebuild = 1
	all, onA := liveAgents("a", "b", "c"), map[string]bool{a.ID: true}
	for name, c := range map[string]struct {
		demand                proxies.ProxyDemand
		ports                 []ovn.AgentPort
		agents                []Agent
		trouble               trouble
		create, remove, spare []string
	}{
		"new":                               {demand: needing(), agents: all, create: []string{"a", "b"}},
		"one host":                          {demand: needing(), agents: liveAgents("a"), create: []string{"a"}},
		"no HAProxy":                        {demand: needing(), agents: []Agent{{Host: "a", Presence: Live}}},
		"silent hosts":                      {demand: needing(a, b), ports: proxyPortsOn("a", "b"), agents: liveAgents("c")},
		"lost, in service":                  {needing(a, b), proxyPortsOn("a", "b"), all, trouble{lost: onA}, []string{"c"}, nil, nil},
		"lost, never in service":            {needing(b), proxyPortsOn("a", "b"), all, trouble{lost: onA}, []string{"c"}, []string{"a0"}, nil},
		"slow to start, with no other host": {needing(b), proxyPortsOn("a", "b"), liveAgents("a", "b"), trouble{lost: onA}, nil, nil, nil},
		"retiring":                          {needing(retired, b), proxyPortsOn("a", "b", "c"), all, trouble{}, nil, nil, nil},
		"retired":                           {needing(retired, b), proxyPortsOn("a", "b", "c"), all, trouble{ended: onA}, nil, []string{"a0"}, nil},
		"failover":                          {rebuilt, proxyPortsOn("a", "b"), liveAgents("a", "b"), trouble{}, []string{"a", "b"}, nil, nil},
		"made twice":                        {needing(a, b), proxyPortsOn("a", "a", "b"), all, trouble{}, nil, nil, []string{"a1"}},
		"no longer needed":                  {proxies.ProxyDemand{Known: true}, proxyPortsOn("a"), all, trouble{}, nil, []string{"a0"}, nil},
		"damaged rows":                      {ports: proxyPortsOn("a"), agents: all},
		"no rows":                           {demand: proxies.ProxyDemand{Rowless: true}, ports: proxyPortsOn("a"), agents: all},
	} {
		plan := placeProxies(map[string]proxies.ProxyDemand{"lb": c.demand}, c.ports, c.agents, c.trouble)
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

func TestProxiesAreSpreadOverTheHosts(t *testing.T) {
	demand, load := map[string]proxies.ProxyDemand{}, map[string]int{}
	for i := range 30 {
		demand[fmt.Sprint(i)] = proxies.ProxyDemand{Known: true, Subnets: []proxies.ProxySubnet{frontSubnet}}
	}
	for _, port := range placeProxies(demand, nil, liveAgents("a", "b", "c"), trouble{}).create {
		load[port.Host]++
	}
	assert.Equal(t, map[string]int{"a": 20, "b": 20, "c": 20}, load)
}

func TestAProxysOwnPortsAvoidTheListeners(t *testing.T) {
	demand := proxies.ProxyDemand{Subnets: []proxies.ProxySubnet{frontSubnet}, Listeners: []messages.Listener{{Port: 65534}, {Port: 65532}}}
	spec := specify(proxy{siteOn("a"), proxyPortsOn("a")}, nil, demand)
	assert.Equal(t, []uint16{65533, 65531}, []uint16{spec.HealthPort, spec.PeerPort})
}

func TestProxiesThatNeverStartAreReplacedEverMoreSlowly(t *testing.T) {
	f := &fleet{Agents: &Agents{config: Config{LostAfter: time.Minute}}, hosts: map[string]*host{}}
	f.trouble.Store(&trouble{})
	demand := map[string]proxies.ProxyDemand{"lb": {Known: true, Subnets: []proxies.ProxySubnet{frontSubnet}}}
	var lives []time.Duration
	now := time.Unix(1, 0)
	for _, name := range []string{"a", "b", "a", "b", "a", "b"} {
		f.replanProxies(demand, proxyPortsOn(name))
		f.hosts[name].Presence = Live
		born := now
		for f.reviewProxies(now); !f.trouble.Load().lost[siteOn(name).ID()]; f.reviewProxies(now) {
			now = now.Add(time.Minute)
		}
		lives = append(lives, now.Sub(born)/time.Minute)
	}
	assert.Equal(t, []time.Duration{1, 2, 6, 18, 30, 30}, lives, "in minutes")
}
