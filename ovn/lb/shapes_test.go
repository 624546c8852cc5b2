package lb

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// edited sets keys of the first row. An empty value removes one.
func edited(state State, keys map[string]string) State {
	state.Rows = slices.Clone(state.Rows)
	state.Rows[0].ExternalIDs = maps.Clone(state.Rows[0].ExternalIDs)
	for key, value := range keys {
		setKey(state.Rows[0].ExternalIDs, key, value)
	}
	return state
}

// incumbents is the row that the incumbent of 2026 writes for monitored(m1, m2).
func incumbents() *rig {
	options := map[string]string{"interval": "5", "timeout": "3", "success_count": "2", "failure_count": "3"}
	return &rig{cloud: newCloud(), state: State{ID: "lb", Rows: []Row{{
		UUID: "old", Protocol: messages.TCP, SelectionFields: hashConnection,
		Switches: []string{"neutron-A", "neutron-B"}, Routers: []string{"neutron-R"},
		VIPs:     map[string]string{"10.0.1.100:80": "10.0.2.12:8080,10.0.1.11:8080"},
		Mappings: map[string]string{"10.0.1.11": "vm-a-11:10.0.1.2", "10.0.2.12": "vm-b-12:10.0.2.2"},
		Checks: []Check{{UUID: "check", VIP: "10.0.1.100:80", Options: options, ExternalIDs: map[string]string{
			"octavia:healthmonitor": "hm", "octavia:pool_id": "p", "octavia:vip": "10.0.1.100",
		}}},
		ExternalIDs: map[string]string{
			"enabled": "True", "neutron:vip": "10.0.1.100", "neutron:vip_port_id": "vip",
			"listener_l": "80:pool_p", "pool_p": "member_m2_10.0.2.12:8080_b,member_m1_10.0.1.11:8080_a",
			"ls_refs": `{"neutron-A": 2, "neutron-B": 1}`, "lr_ref": "neutron-R",
			"neutron:member_status": `{"m2": "ONLINE", "m1": "ONLINE"}`, "octavia:healthmonitors": `["hm"]`,
		},
	}}}}
}

func octavias() messages.LoadBalancer { return monitored(member("m1", "a", 11), member("m2", "b", 12)) }

func (r *rig) follow(earlier *Topology) (Plan, *Topology) {
	goal, now := Follow(r.state, r.stored(), earlier, r.world())
	return r.store(goal), now
}

func (r *rig) sync(octavia messages.LoadBalancer) {
	intent, _ := Recover(r.stored().Intent, octavia, nil, true)
	r.converge(intent)
}

func TestEveryOlderShapeOpens(t *testing.T) {
	keys := func(keys map[string]string) func(*rig) { return func(r *rig) { r.state = edited(r.state, keys) } }
	modern := incumbents()
	modern.sync(octavias())
	for name, age := range map[string]func(*rig){
		"member without subnet":   keys(map[string]string{"pool_p": "member_m2_10.0.2.12:8080,member_m1_10.0.1.11:8080"}),
		"network as subnet":       keys(map[string]string{"pool_p": "member_m2_10.0.2.12:8080_b,member_m1_10.0.1.11:8080_A"}),
		"no member status":        keys(map[string]string{"neutron:member_status": ""}),
		"partial member status":   keys(map[string]string{"neutron:member_status": `{"m1": "NO_MONITOR"}`}),
		"no list of monitors":     keys(map[string]string{"octavia:healthmonitors": ""}),
		"listener to pool None":   keys(map[string]string{"listener_l": "80:pool_None"}),
		"listener to marked pool": keys(map[string]string{"listener_l": "80:pool_p:D"}),
		"deleted listener's key":  keys(map[string]string{"listener_gone:D": "81:"}),
		"no selection fields":     func(r *rig) { r.state.Rows[0].SelectionFields = nil },
		"check without pool":      func(r *rig) { r.row().Checks[0].ExternalIDs = map[string]string{"octavia:healthmonitor": "hm"} },
		"metadata port as source": func(r *rig) { r.row().Mappings["10.0.1.11"] = "vm-a-11:10.0.1.3" },
		"on a provider switch":    func(r *rig) { r.state.Rows[0].Switches = []string{"neutron-A", "neutron-B", "neutron-P"} },
		"a router missing":        func(r *rig) { r.state.Rows[0].Routers = nil },
		"duplicate row": func(r *rig) {
			r.state.Rows = append(r.state.Rows, r.row())
			r.state.Rows[1].UUID = "twin"
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := incumbents()
			age(r)
			stored := r.stored()
			require.NoError(t, stored.Problem)
			require.Equal(t, Foreign, stored.Origin)
			require.Len(t, stored.Intent.Pools[0].Members, 2)
			plan, _ := r.follow(nil)
			assert.Empty(t, plan.Describe(), "a first look")

			r.sync(octavias())
			spelling := map[string]string{"neutron:member_status": ""} // compared by meaning instead
			assert.Equal(t, meaning(edited(modern.state, spelling)), meaning(edited(r.state, spelling)))
			assert.Equal(t, modern.stored().Health, r.stored().Health)
			assert.Equal(t, "10.0.2.12:8080,10.0.1.11:8080", r.row().VIPs["10.0.1.100:80"])
		})
	}
}

func TestAdoptingASoundRowOnlyAddsOurKeys(t *testing.T) {
	r := incumbents()
	before := r.row()
	r.sync(octavias())
	assert.Equal(t, before.facets(), edited(r.state, map[string]string{keyRecord: "", keyStamp: ""}).Rows[0].facets())
}

func TestOldIPv6Spellings(t *testing.T) {
	r := incumbents()
	r.state = edited(r.state, map[string]string{"neutron:vip": "fd00:1::64", "pool_p": "member_m1_fd00:1::b:8080_a6"})
	r.state.Rows[0].VIPs = map[string]string{"fd00:1::64:80": "fd00:1::b:8080"}
	r.state.Rows[0].Mappings = map[string]string{"fd00:1::b": "vm-a6-11:fd00:1::2", "10.0.1.11": "vm-a-11:10.0.1.2"}
	r.row().Checks[0].VIP = "fd00:1::64:80"
	r.follow(nil)
	assert.Equal(t, map[string]string{"[fd00:1::b]": "vm-a6-11:[fd00:1::2]", "10.0.1.11": "vm-a-11:10.0.1.2"}, r.row().Mappings)

	lb := monitored(member("m1", "a6", 11))
	lb.VIPs = []messages.VIP{{Address: ip("fd00:1::64"), PortID: "vip", SubnetID: "a6"}}
	r.sync(lb)
	assert.Equal(t, map[string]string{"[fd00:1::64]:80": "[fd00:1::b]:8080"}, r.row().VIPs)
	assert.Equal(t, "[fd00:1::64]:80", r.row().Checks[0].VIP)
}

func TestForeignRowsFollowHealthFloatingIPsAndRouters(t *testing.T) {
	r := incumbents()
	original := r.row().facets()
	_, topology := r.follow(nil)

	r.probes["10.0.1.11:8080"] = Probe{Verdict: messages.Down}
	r.float("203.0.113.50")
	r.nats["vm-a-11"] = []string{"nat"}
	r.routerPorts = append(r.routerPorts, routerPort("S", "b"))
	plan, topology := r.follow(topology)
	assert.Equal(t, Foreign, r.stored().Origin)
	assert.Equal(t, messages.Degraded, r.status(messages.KindLoadBalancer, "lb"))
	assert.Equal(t, r.row().VIPs["10.0.1.100:80"], r.row().VIPs["203.0.113.50:80"])
	assert.Equal(t, "203.0.113.50:80", r.row().Checks[1].VIP)
	assert.Equal(t, []string{"nat"}, plan.Centralise)
	assert.Equal(t, "neutron-R,neutron-S", r.row().ExternalIDs["lr_ref"])
	assert.Equal(t, []string{"neutron-A", "neutron-B", "neutron-C"}, r.row().Switches)

	r.cloud = newCloud()
	r.probes["10.0.1.11:8080"] = Probe{Verdict: messages.Online}
	r.follow(topology)
	assert.Equal(t, []string{"external_ids `neutron:member_status` = `{\"m1\":\"ONLINE\",\"m2\":\"ONLINE\"}`"}, without(r.row().facets(), original))
	assert.Len(t, r.row().facets(), len(original))
}

func TestInheritedAttachmentsStayUntilASync(t *testing.T) {
	r := incumbents()
	r.state.Rows[0].Switches = append(r.state.Rows[0].Switches, "neutron-P")
	intent := Adopt(r.stored(), octavias(), batch().Head()).WithSubnet("a", subnets["a"]).WithSubnet("b", subnets["b"])
	intent.Inherited = Inheritance(r.state, intent, r.cloud)
	r.converge(intent)
	r.apply(batch())
	assert.Contains(t, r.row().Switches, "neutron-P")
}

func TestAdoptionFillsGapsButAddsNoObject(t *testing.T) {
	octavia := octavias()
	octavia.Pools[0].Members[0].Disabled = true // before provider 5, only Octavia knows
	octavia.Pools[0].Members = append(octavia.Pools[0].Members, member("failed", "a", 13))
	pool := Adopt(incumbents().stored(), octavia, batch().Head()).Pools[0]
	assert.Equal(t, []messages.Member{octavia.Pools[0].Members[1], octavia.Pools[0].Members[0]}, pool.Members)
	assert.Equal(t, monitor(), pool.Monitor)
}

func TestTheStampShowsAChangeOfIntentOnly(t *testing.T) {
	lb := octavias()
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "dns", Protocol: messages.UDP, Port: 53})
	state := create(lb, plain).state
	for origin, edits := range map[Origin][]map[string]string{
		Stamped: {{"lr_ref": ""}, {"neutron:vip_fip": "203.0.113.9"}, {"neutron:member_status": `{"m1": "ERROR"}`}},
		Altered: {{"enabled": "False"}, {"listener_l": ""}, {"neutron:member_status": `{"m1": "OFFLINE"}`}, {keyRecord: "{"}, {keyStamp: ""}},
		Foreign: {{keyRecord: `{"v":2,"protocols":{"tcp":{}}}`}},
	} {
		for _, edit := range edits {
			assert.Equal(t, origin, Decode("lb", edited(state, edit).Rows).Origin, edit)
		}
	}
	assert.Equal(t, Altered, Decode("lb", state.Rows[1:]).Origin, "a row is gone")
}

func TestUnparsableValuesAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		"pool_p": "member_m1_10.0.1:80_a", "listener_l": "http:pool_p", "neutron:vip": "", "neutron:member_status": "[", "pool_a b": "x",
	} {
		assert.ErrorContains(t, Decode("lb", edited(incumbents().state, map[string]string{key: value}).Rows).Problem, key)
	}
}

// This row is version 1 of the stored format. Every later release must open it as it is.
func TestRecordVersion1Opens(t *testing.T) {
	stored := Decode("lb", []Row{{UUID: "row", Protocol: messages.TCP, ExternalIDs: map[string]string{
		"enabled": "True", "neutron:vip": "10.0.1.100", "neutron:vip_port_id": "vip", "listener_l": "80:pool_p",
		"pool_p": "member_m_10.0.1.11:8080_a", "neutron:member_status": `{"m":"OFFLINE"}`, "octavia:healthmonitors": `["hm"]`,
		"ovnlb:record": `{"v":1,"name":"web","created":1798000000,"protocols":["tcp"],"vip_subnets":["a"],` +
			`"subnets":{"a":{"network":"A","cidr":"10.0.1.0/24"}},"inherited":["neutron-P"],"listeners":{"l":{"allowed_cidrs":["64.0.0.0/2"]}},` +
			`"pools":{"p":{"algorithm":"SOURCE_IP","persistence":360,"monitor":{"id":"hm","interval":5,"timeout":3,"rise":2,"fall":3}}},` +
			`"members":{"m":{"disabled":true,"weight":7,"backup":true}}}`,
		"ovnlb:stamp": "f3cf5e82267af9bcfc87081bf0d1fa3a",
	}}})
	m := member("m", "a", 11)
	m.Disabled, m.Weight, m.Backup = true, 7, true
	lb := monitored(m)
	lb.Name, lb.Listeners, lb.Pools[0].Algorithm, lb.Pools[0].Persistence = "web", filtered().Listeners, messages.SourceIP, 360
	assert.Equal(t, Stamped, stored.Origin)
	assert.Equal(t, Intent{
		LoadBalancer: lb, Subnets: map[string]messages.Subnet{"a": subnets["a"]},
		Inherited: []string{"neutron-P"}, Created: 1798000000,
	}, stored.Intent)
}
