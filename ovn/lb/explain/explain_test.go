package explain_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

func TestSecurityGroupsAreExplained(t *testing.T) {
	const add = "openstack security group rule create --ingress --ethertype IPv4 " +
		"--protocol tcp --dst-port 8080 --remote-ip "
	for _, c := range []struct {
		match            string
		exposed          bool
		obstacle, ranges string
	}{
		{"ip4", true, "", ""},
		{"ip4 && ip4.src == 0.0.0.0/0 && tcp && tcp.dst >= 8000 && tcp.dst <= 8080", true, "", ""},
		{"ip4 && ip.proto == 6", true, "", ""},
		{"ip4 && ip4.src == $ag_all_ip4", true, "", ""},
		{"ip4 && ip4.src == 198.51.100.0/24 && tcp", true, "clients in {10.0.1.0/24, 10.0.2.0/24}", "10.0.1.0/24"},
		{"ip4 && ip4.src == 10.0.0.0/8", false, "", ""},
		{"ip4 && ip4.src == 10.0.0.0/8", true, "clients outside", "0.0.0.0/0"},
		{"ip4 && ip4.src == 10.0.1.0/24", false, "clients in {10.0.2.0/24}", "10.0.2.0/24"},
		{"ip4 && ip4.src == $pg_sg_ip4", false, "", ""},
		{"ip4 && ip4.src == $pg_sg_ip4", true, "only the ports of group sg", "0.0.0.0/0"},
		{"ip4 && tcp && tcp.dst == 80", true, "security group sg admits no client on TCP port 8080", "0.0.0.0/0"},
		{"ip4 && udp && udp.dst == 8080", false, "no client", "10.0.1.0/24"},
		{"ip4 && icmp4 && icmp4.type == 8", true, "no client", "0.0.0.0/0"},
		{"ip6 && ip6.src == ::/0", true, "no client", "0.0.0.0/0"},
		{"ip4 && (udp || tcp)", true, "", ""}, // which is not understood, and so not blamed
	} {
		r := &Rig{Cloud: NewCloud()}
		if c.exposed {
			r.Float("203.0.113.50")
		}
		r.Apply(Creation(Web(Member("m", "a", 11))))
		got := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{
			Ports: map[string]observed.SecurityGroups{"vm-a-11": {IDs: []string{"sg"}, Rules: []observed.Rule{
				{Priority: 1001, Match: "outport == @neutron_pg_drop && ip", Action: "drop"},
				{Priority: 1002, Match: "outport == @pg_sg && " + c.match, Action: "allow-related"},
			}, AddressSets: map[string][]netip.Prefix{"ag_all_ip4": {CIDR("0.0.0.0/0")}}}},
		})[0]
		if c.obstacle == "" {
			assert.Empty(t, got.Obstacles, c.match)
		} else if assert.Len(t, got.Obstacles, 1, c.match) {
			assert.Contains(t, got.Obstacles[0], c.obstacle, c.match)
			assert.Equal(t, add+c.ranges+" sg", got.Remedies[0], c.match)
		}
	}
}

func TestExplanations(t *testing.T) {
	for expected, change := range map[string]func(*messages.LoadBalancer, *Cloud){
		"":                              func(*messages.LoadBalancer, *Cloud) {},
		"the load balancer is disabled": func(lb *messages.LoadBalancer, _ *Cloud) { lb.Disabled = true },
		"listener l is disabled":        func(lb *messages.LoadBalancer, _ *Cloud) { lb.Listeners[0].Disabled = true },
		"no listener uses its pool":     func(lb *messages.LoadBalancer, _ *Cloud) { lb.Listeners = nil },
		"its pool is disabled":          func(lb *messages.LoadBalancer, _ *Cloud) { lb.Pools[0].Disabled = true },
		"the member is disabled":        func(lb *messages.LoadBalancer, _ *Cloud) { lb.Pools[0].Members[0].Disabled = true },
		"its weight is 0":               func(lb *messages.LoadBalancer, _ *Cloud) { lb.Pools[0].Members[0].Weight = 0 },
		"no port has the address":       func(lb *messages.LoadBalancer, _ *Cloud) { lb.Pools[0].Members[0] = Member("m", "b", 99) },
		"no router joins":               func(lb *messages.LoadBalancer, _ *Cloud) { lb.Pools[0].Members[0] = Member("m", "c", 11) },
		"its subnet has no probe port":  func(_ *messages.LoadBalancer, c *Cloud) { clear(c.Sources) },
		"has been failing since": func(_ *messages.LoadBalancer, c *Cloud) {
			c.Probes["10.0.2.11:8080"] = observed.Probe{Status: messages.Down}
		},
	} {
		lb, r := Monitored(Member("m", "b", 11)), &Rig{Cloud: NewCloud()}
		change(&lb, r.Cloud)
		r.Apply(Creation(lb))
		if obstacles := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{})[0].Obstacles; expected == "" {
			assert.Empty(t, obstacles)
		} else if assert.Len(t, obstacles, 1, expected) {
			assert.Contains(t, obstacles[0], expected)
		}
	}
	r := Create(Filtered())
	notes := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{})[0].Notes
	assert.Contains(t, notes, "port 80 is filtered: it accepts only sources in {64.0.0.0/2}")
}

func TestExplainNamesTheOptionThatTCPNeedsOnAVLAN(t *testing.T) {
	r := Create(Web(Member("m1", "b", 11)))
	for networkID, named := range map[string]bool{"A": true, "B": true, "C": false} {
		r.StrictVLAN = networkID
		notes := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{})[0].Notes
		assert.Equal(t, named, strings.Contains(strings.Join(notes, "\n"), "use_ct_inv_match"), networkID)
	}
}

func TestWordsDoNotContradictTheTraffic(t *testing.T) {
	r := &Rig{Cloud: NewCloud()}
	disabled, portless := Member("m", "a", 11), Member("n", "a", 250)
	disabled.Disabled, portless.Disabled = true, true
	r.Apply(Creation(Web(disabled, portless)))
	installed := map[messages.Protocol]map[string]string{messages.TCP: {"vip": disabled.Endpoint().String()}}

	for _, stalled := range []bool{false, true} {
		got := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{Installed: installed, Stalled: stalled})
		assert.Equal(t, stalled, got[0].Lingers, "ovn-northd has not taken it out")
		assert.False(t, got[1].Lingers)
		assert.NotContains(t, strings.Join(got[1].Notes, " "), "traffic is sent")
	}
}

func TestWhatStandsBeforeAndBehindTheProxiesIsExplained(t *testing.T) {
	closed := observed.SecurityGroups{IDs: []string{"sg"}, Rules: []observed.Rule{{Priority: 1001, Match: "outport == @neutron_pg_drop && ip", Action: "drop"}}}
	obstacles := func(r *Rig, closedPort string) string {
		evidence := explain.Evidence{Ports: map[string]observed.SecurityGroups{closedPort: closed}}
		return strings.Join(explain.Members(r.State, r.Stored(), r.World(), evidence)[0].Obstacles, "; ")
	}

	r := OverHTTP()
	assert.Contains(t, obstacles(r, "vm-a-11"), "security group sg admits")
	site := locate.Site{NetworkID: "A", Address: Address("a", 11)}
	r.Ports[site] = observed.Port{ID: "vm-a-11", Balancer: true}
	assert.Empty(t, obstacles(r, "vm-a-11"), "the groups of another load balancer's VIP port filter nothing")

	asked := r.Stored().Intent
	asked.VIPSettings.GroupIDs = []string{"sg"}
	r.Converge(asked)
	assert.Contains(t, obstacles(r, "vm-a-13"), "no rule of the VIP's security groups admits TCP port 80")

	r = Proxying(Web(messages.Member{ID: "m", SubnetID: "a", Address: IP("203.0.113.50"), Port: 80, Weight: 1}))
	r.Float("203.0.113.50")
	assert.Contains(t, obstacles(r, ""), "own floating IP")
}
