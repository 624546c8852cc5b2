package lb

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
		r := &rig{cloud: newCloud()}
		if c.exposed {
			r.float("203.0.113.50")
		}
		r.apply(creation(web(member("m", "a", 11))))
		got := Explain(r.state, r.stored(), r.world(), Evidence{
			Ports: map[string]SecurityGroups{"vm-a-11": {IDs: []string{"sg"}, Rules: []Rule{
				{1001, "outport == @neutron_pg_drop && ip", "drop"},
				{1002, "outport == @pg_sg && " + c.match, "allow-related"},
			}}},
			AddressSets: map[string][]netip.Prefix{"ag_all_ip4": {cidr("0.0.0.0/0")}},
		})[0]
		if c.obstacle == "" {
			assert.Empty(t, got.Obstacles, c.match)
		} else if assert.Len(t, got.Obstacles, 1, c.match) {
			assert.Contains(t, got.Obstacles[0], c.obstacle, c.match)
			assert.Equal(t, add+c.ranges+" sg", got.Remedies[0], c.match)
		}
	}
}

func TestExplainNamesTheOptionThatTCPNeedsOnAVLAN(t *testing.T) {
	r := create(web(member("m1", "b", 11)), plain)
	for networkID, named := range map[string]bool{"A": true, "B": true, "C": false} {
		r.strictVLAN = networkID
		notes := Explain(r.state, r.stored(), r.world(), Evidence{})[0].Notes
		assert.Equal(t, named, strings.Contains(strings.Join(notes, "\n"), "use_ct_inv_match"), networkID)
	}
}
