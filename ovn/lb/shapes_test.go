package lb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

func follow(r *Rig, earlier *lb.Topology) (lb.Plan, *lb.Topology) {
	goal, now := lb.Follow(r.State, r.Stored(), earlier, r.World())
	return r.Store(goal), now
}

func sync(r *Rig, octavia messages.LoadBalancer) {
	intent, _ := intent.Recover(r.Stored().Intent, octavia, nil, true)
	r.Converge(intent)
}

func TestEveryOlderShapeOpens(t *testing.T) {
	keys := func(keys map[string]string) func(*Rig) { return func(r *Rig) { r.State = Edited(r.State, keys) } }
	modern := Incumbents()
	sync(modern, Octavias())
	for name, age := range map[string]func(*Rig){
		"member without subnet":   keys(map[string]string{"pool_p": "member_m2_10.0.2.12:8080,member_m1_10.0.1.11:8080"}),
		"network as subnet":       keys(map[string]string{"pool_p": "member_m2_10.0.2.12:8080_b,member_m1_10.0.1.11:8080_A"}),
		"no member status":        keys(map[string]string{"neutron:member_status": ""}),
		"partial member status":   keys(map[string]string{"neutron:member_status": `{"m1": "NO_MONITOR"}`}),
		"no list of monitors":     keys(map[string]string{"octavia:healthmonitors": ""}),
		"listener to pool None":   keys(map[string]string{"listener_l": "80:pool_None"}),
		"listener to marked pool": keys(map[string]string{"listener_l": "80:pool_p:D"}),
		"deleted listener's key":  keys(map[string]string{"listener_gone:D": "81:"}),
		"no selection fields":     func(r *Rig) { r.State.Rows[0].SelectionFields = nil },
		"check without pool":      func(r *Rig) { r.Row().Checks[0].ExternalIDs = map[string]string{"octavia:healthmonitor": "hm"} },
		"metadata port as source": func(r *Rig) { r.Row().Mappings["10.0.1.11"] = "vm-a-11:10.0.1.3" },
		"on a provider switch":    func(r *Rig) { r.State.Rows[0].Switches = []string{"neutron-A", "neutron-B", "neutron-P"} },
		"a router missing":        func(r *Rig) { r.State.Rows[0].Routers = nil },
		"duplicate row": func(r *Rig) {
			r.State.Rows = append(r.State.Rows, r.Row())
			r.State.Rows[1].UUID = "twin"
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := Incumbents()
			age(r)
			decoded := r.Stored()
			require.NoError(t, decoded.Problem)
			require.Equal(t, stored.Foreign, decoded.Origin)
			require.Len(t, decoded.Intent.Pools[0].Members, 2)
			plan, _ := follow(r, nil)
			assert.Empty(t, plan.Describe(), "a first look")

			sync(r, Octavias())
			spelling := map[string]string{"neutron:member_status": ""} // compared by meaning instead
			assert.Equal(t, meaning(Edited(modern.State, spelling)), meaning(Edited(r.State, spelling)))
			assert.Equal(t, modern.Stored().Health, r.Stored().Health)
			assert.Equal(t, "10.0.2.12:8080,10.0.1.11:8080", r.Row().VIPs["10.0.1.100:80"])
		})
	}
}

func TestAdoptingASoundRowOnlyAddsOurKeys(t *testing.T) {
	r := Incumbents()
	before := r.Row()
	sync(r, Octavias())
	assert.Equal(t, lb.Facets(before), lb.Facets(Edited(r.State, map[string]string{"ovnlb:record": "", stored.KeyStamp: ""}).Rows[0]))
}

func TestOldIPv6Spellings(t *testing.T) {
	r := Incumbents()
	r.State = Edited(r.State, map[string]string{"neutron:vip": "fd00:1::64", "pool_p": "member_m1_fd00:1::b:8080_a6"})
	r.State.Rows[0].VIPs = map[string]string{"fd00:1::64:80": "fd00:1::b:8080"}
	r.State.Rows[0].Mappings = map[string]string{"fd00:1::b": "vm-a6-11:fd00:1::2", "10.0.1.11": "vm-a-11:10.0.1.2"}
	r.Row().Checks[0].VIP = "fd00:1::64:80"
	follow(r, nil)
	assert.Equal(t, map[string]string{"[fd00:1::b]": "vm-a6-11:[fd00:1::2]", "10.0.1.11": "vm-a-11:10.0.1.2"}, r.Row().Mappings)

	lb := Monitored(Member("m1", "a6", 11))
	lb.VIPs = []messages.VIP{{Address: IP("fd00:1::64"), PortID: "vip", SubnetID: "a6"}}
	sync(r, lb)
	assert.Equal(t, map[string]string{"[fd00:1::64]:80": "[fd00:1::b]:8080"}, r.Row().VIPs)
	assert.Equal(t, "[fd00:1::64]:80", r.Row().Checks[0].VIP)
}

func TestForeignRowsFollowHealthFloatingIPsAndRouters(t *testing.T) {
	r := Incumbents()
	original := lb.Facets(r.Row())
	_, topology := follow(r, nil)

	r.Probes["10.0.1.11:8080"] = observed.Probe{Status: messages.Down}
	r.Float("203.0.113.50")
	r.NATs["vm-a-11"] = []string{"nat"}
	r.Routing = append(r.Routing, Interface("S", "b"))
	plan, topology := follow(r, topology)
	assert.Equal(t, stored.Foreign, r.Stored().Origin)
	assert.Equal(t, messages.Degraded, r.Status(messages.KindLoadBalancer, "lb"))
	assert.Equal(t, r.Row().VIPs["10.0.1.100:80"], r.Row().VIPs["203.0.113.50:80"])
	assert.Equal(t, "203.0.113.50:80", r.Row().Checks[1].VIP)
	assert.Equal(t, []string{"nat"}, plan.Centralise)
	assert.Equal(t, "neutron-R,neutron-S", r.Row().ExternalIDs["lr_ref"])
	assert.Equal(t, []string{"neutron-A", "neutron-B", "neutron-C"}, r.Row().Switches)

	r.Cloud = NewCloud()
	r.Probes["10.0.1.11:8080"] = observed.Probe{Status: messages.Online}
	follow(r, topology)
	assert.Equal(t, []string{"external_ids `neutron:member_status` = `{\"m1\":\"ONLINE\",\"m2\":\"ONLINE\"}`"}, sets.Without(lb.Facets(r.Row()), original))
	assert.Len(t, lb.Facets(r.Row()), len(original))
}

func TestInheritedAttachmentsStayUntilASync(t *testing.T) {
	r := Incumbents()
	r.State.Rows[0].Switches = append(r.State.Rows[0].Switches, "neutron-P")
	intent := stored.Adopt(r.Stored(), Octavias(), Batch().Head()).WithSubnet("a", Subnets["a"]).WithSubnet("b", Subnets["b"])
	intent.Inherited = lb.Inheritance(r.State, intent, r.Cloud)
	r.Converge(intent)
	r.Apply(Batch())
	assert.Contains(t, r.Row().Switches, "neutron-P")
}

func TestAdoptionFillsGapsButAddsNoObject(t *testing.T) {
	octavia := Octavias()
	octavia.Pools[0].Members[0].Disabled = true // before provider 5, only Octavia knows
	octavia.Pools[0].Members = append(octavia.Pools[0].Members, Member("failed", "a", 13))
	pool := stored.Adopt(Incumbents().Stored(), octavia, Batch().Head()).Pools[0]
	assert.Equal(t, []messages.Member{octavia.Pools[0].Members[1], octavia.Pools[0].Members[0]}, pool.Members)
	assert.Equal(t, Monitor(), pool.Monitor)
}
