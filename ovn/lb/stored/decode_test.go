package stored_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/stored"
)

func TestTheStampShowsAChangeOfIntentOnly(t *testing.T) {
	lb := Octavias()
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "dns", Protocol: messages.UDP, Port: 53})
	state := Create(lb).State
	for origin, edits := range map[stored.Origin][]map[string]string{
		stored.Stamped: {{"lr_ref": ""}, {"neutron:vip_fip": "203.0.113.9"}, {"neutron:member_status": `{"m1": "ERROR"}`}},
		stored.Altered: {{"enabled": "False"}, {"listener_l": ""}, {"neutron:member_status": `{"m1": "OFFLINE"}`}, {"ovnlb:record": "{"}, {stored.KeyStamp: ""}},
		stored.Foreign: {{"ovnlb:record": `{"v":2,"protocols":{"tcp":{}}}`}},
	} {
		for _, edit := range edits {
			assert.Equal(t, origin, stored.Decode("lb", Edited(state, edit).Rows).Origin, edit)
		}
	}
	assert.Equal(t, stored.Altered, stored.Decode("lb", state.Rows[1:]).Origin, "a row is gone")
}

func TestUnparsableValuesAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		"pool_p": "member_m1_10.0.1:80_a", "listener_l": "http:pool_p", "neutron:vip": "", "neutron:member_status": "[", "pool_a b": "x",
	} {
		assert.ErrorContains(t, stored.Decode("lb", Edited(Incumbents().State, map[string]string{key: value}).Rows).Problem, key)
	}
}

// This row is version 1 of the stored format. Every later release must open it as it is.
func TestRecordVersion1Opens(t *testing.T) {
	decoded := stored.Decode("lb", []stored.Row{{UUID: "row", Protocol: messages.TCP, ExternalIDs: map[string]string{
		"enabled": "True", "neutron:vip": "10.0.1.100", "neutron:vip_port_id": "vip", "listener_l": "80:pool_p",
		"pool_p": "member_m_10.0.1.11:8080_a", "neutron:member_status": `{"m":"OFFLINE"}`, "octavia:healthmonitors": `["hm"]`,
		"ovnlb:record": `{"v":1,"name":"web","created":1798000000,"protocols":["tcp"],"vip_subnets":["a"],` +
			`"subnets":{"a":{"network":"A","cidr":"10.0.1.0/24"}},"inherited":["neutron-P"],"listeners":{"l":{"allowed_cidrs":["64.0.0.0/2"]}},` +
			`"pools":{"p":{"algorithm":"SOURCE_IP","persistence":360,"monitor":{"id":"hm","interval":5,"timeout":3,"rise":2,"fall":3}}},` +
			`"members":{"m":{"disabled":true,"weight":7,"backup":true}}}`,
		"ovnlb:stamp": "f3cf5e82267af9bcfc87081bf0d1fa3a",
	}}})
	m := Member("m", "a", 11)
	m.Disabled, m.Weight, m.Backup = true, 7, true
	lb := Monitored(m)
	lb.Name, lb.Listeners, lb.Pools[0].Algorithm, lb.Pools[0].Persistence = "web", Filtered().Listeners, messages.SourceIP, 360
	assert.Equal(t, stored.Stamped, decoded.Origin)
	assert.Equal(t, intent.Intent{
		LoadBalancer: lb, Subnets: map[string]messages.Subnet{"a": Subnets["a"]},
		Inherited: []string{"neutron-P"}, Created: 1798000000,
	}, decoded.Intent)
}
