package driver

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// oneLoadBalancer holds every pool.
type oneLoadBalancer struct{ unfilterable bool }

func (oneLoadBalancer) LoadBalancerOf(string) (messages.LoadBalancer, bool) {
	return messages.LoadBalancer{ID: "lb", VIPs: []messages.VIP{{Address: netip.MustParseAddr("10.0.0.1"), SubnetID: "s"}}}, true
}

func (c oneLoadBalancer) LoadBalancer(id string) (messages.LoadBalancer, bool) {
	return c.LoadBalancerOf(id)
}

func (oneLoadBalancer) AddressesOf(messages.LoadBalancer) []netip.Addr { return nil }

func (oneLoadBalancer) Held(string) bool { return false }

func (oneLoadBalancer) HasRouter(messages.LoadBalancer, map[string]messages.Subnet) bool { return true }

func (c oneLoadBalancer) Filterable(string) bool               { return !c.unfilterable }
func (oneLoadBalancer) OwnedVIPPortsWork(context.Context) bool { return true }

const (
	aListener = `{"listener_id":"l","loadbalancer_id":"lb","protocol":"TCP","protocol_port":80,"default_pool_id":"p","allowed_cidrs":["10.1.0.0/16"]}`
	aPool     = `{"pool_id":"p","loadbalancer_id":"lb","protocol":"UDP","lb_algorithm":"ROUND_ROBIN","session_persistence":{"type":"SOURCE_IP","persistence_timeout":9}}`
	aMonitor  = `{"healthmonitor_id":"hm","pool_id":"p","type":"HTTP","delay":5,"timeout":3,"max_retries":1}`
	aMember   = `{"member_id":"m","pool_id":"p","address":"10.0.0.2","protocol_port":80,"subnet_id":"s","admin_state_up":false,"weight":5}`
)

func translate(t *testing.T, d Driver, method, args string) (messages.Operation, error) {
	var parsed arguments
	require.NoError(t, json.Unmarshal([]byte("["+args+"]"), &parsed))
	if d.Cache == nil {
		d.Cache = oneLoadBalancer{}
	}
	return d.translate(t.Context(), method, parsed)
}

func TestUnsetKeepsAValueAndNullClearsIt(t *testing.T) {
	update := func(kind, old, changes string) messages.Operation {
		request, err := translate(t, Driver{}, kind+"_update", old+","+changes)
		require.NoError(t, err)
		return request
	}
	assert.Equal(t, "p", update("listener", aListener, `{"name":"x"}`).(messages.ListenerOperation).Listener.PoolID)
	assert.Len(t, update("listener", aListener, `{"name":"x"}`).(messages.ListenerOperation).Listener.AllowedCIDRs, 1)
	assert.Empty(t, update("listener", aListener, `{"default_pool_id":null}`).(messages.ListenerOperation).Listener.PoolID)
	assert.Empty(t, update("listener", aListener, `{"allowed_cidrs":null}`).(messages.ListenerOperation).Listener.AllowedCIDRs)
	for changes, timeout := range map[string]int{
		`{}`: 9, `{"session_persistence":null}`: 0, `{"session_persistence":{}}`: 0, `{"session_persistence":{"type":"SOURCE_IP"}}`: 360,
	} {
		assert.Equal(t, timeout, update("pool", aPool, changes).(messages.PoolOperation).Pool.Persistence, changes)
	}
	assert.True(t, update("member", aMember, `{"name":"x"}`).(messages.MemberOperation).Member.Disabled)
	assert.Equal(t, 0, update("member", aMember, `{"weight":0}`).(messages.MemberOperation).Member.Weight)
}

func TestRefusalsNameTheirCause(t *testing.T) {
	second := Driver{provider: messages.ProviderOVNLB}
	unfilterable := Driver{Cache: oneLoadBalancer{unfilterable: true}}
	for _, c := range []struct {
		driver                    Driver
		method, args, kind, cause string
	}{
		{unfilterable, "listener_create", aListener, "unsupported", "cannot be enforced"},
		{Driver{}, "listener_update", aListener + `,{"allowed_cidrs":["0.0.0.0/0} || 1"]}`, "invalid", "not an address range"},
		{Driver{}, "listener_update", aListener + `,{"protocol_port":65616}`, "invalid", "protocol_port 65616"},
		{Driver{}, "member_update", aMember + `,{"member_id":"a_b"}`, "invalid", "member_id"},
		{Driver{}, "member_update", aMember + `,{"subnet_id":"a,b"}`, "invalid", "subnet_id"},
		{Driver{}, "member_update", aMember + `,{"address":"fe80::1%eth0"}`, "invalid", "not an IP address"},
		{Driver{}, "member_update", aMember + `,{"weight":"heavy"}`, "invalid", "weight"},
		{Driver{}, "member_update", aMember, "invalid", "needs 2"},
		{Driver{}, "member_update", aMember + `,{"monitor_port":9000}`, "unsupported", `provider "ovnlb"`},
		{Driver{}, "health_monitor_create", aMonitor, "unsupported", `provider "ovnlb"`},
		{Driver{}, "pool_update", aPool + `,{"protocol":"HTTPS"}`, "unsupported", `provider "ovnlb"`},
		{second, "member_update", aMember + `,{"monitor_address":"::ffff:127.0.0.1"}`, "unsupported", "unicast"},
		{second, "health_monitor_update", aMonitor + `,{"expected_codes":"204-200"}`, "unsupported", "expected_codes"},
		{second, "health_monitor_update", aMonitor + `,{"http_version":2.0}`, "unsupported", "http_version 2.0"},
		{second, "health_monitor_update", aMonitor + `,{"url_path":"http://other/"}`, "unsupported", "url_path"},
		{Driver{}, "l7policy_create", `{}`, "not_implemented", `provider "ovnlb"`},
		{second, "amphora_create", `{}`, "not_implemented", "amphora_create"},
	} {
		_, err := translate(t, c.driver, c.method, c.args)
		if refused, ok := errors.AsType[*messages.Refusal](err); assert.True(t, ok, c.args) {
			assert.Equal(t, c.kind, refused.Kind, c.args)
			assert.Contains(t, refused.Message, c.cause)
		}
	}
}
