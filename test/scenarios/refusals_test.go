package scenarios

import (
	"bytes"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

func assertRefused(t *testing.T, err error, kind, cause string) {
	t.Helper()
	if refusal, refused := errors.AsType[*cloud.Refusal](err); assert.True(t, refused, "not a refusal: %v", err) {
		assert.Equal(t, kind, refusal.Kind, refusal.Message)
		assert.Contains(t, refusal.Error(), cause)
	}
}

func TestBadRequestsAreRefusedWithNothingStored(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	pool, witness, journaled := lb.Pools[0], s.Witness(), s.count(steps.Append)
	member := func(change func(*cloud.Member)) error {
		m := s.servers[2].Member(backendPort)
		change(m)
		return s.CreateMember(pool.ID, m)
	}
	raw := func(method string, body []byte) error {
		_, err := s.Send(http.MethodPost, "/v1/driver/"+method, body)
		return err
	}
	leastConnections := s.web()
	leastConnections.Pools[0].Algorithm = "LEAST_CONNECTIONS"
	batch := []any{s.servers[0].Member(backendPort), cloud.Fields{
		"member_id": "m", "address": s.servers[2].Address(), "protocol_port": 80, "monitor_port": 81,
	}}
	batch[0].(*cloud.Member).ID = pool.Members[0].ID

	for _, c := range []struct {
		answer      error
		kind, cause string
	}{
		{member(func(m *cloud.Member) { m.ID = "a,b" }), "invalid", "member_id"},
		{member(func(m *cloud.Member) { m.ID = "pool_x" }), "invalid", "member_id"},
		{member(func(m *cloud.Member) { m.SubnetID = "a_b" }), "invalid", "subnet_id"},
		{member(func(m *cloud.Member) { m.Address = "10.1.0.300" }), "invalid", "10.1.0.300"},
		{member(func(m *cloud.Member) { m.Address = "fe80::1%eth0" }), "invalid", "address"},
		{member(func(m *cloud.Member) { m.Port = 65536 + 80 }), "invalid", "protocol_port"},
		{member(func(m *cloud.Member) { m.Address, m.SubnetID = "10.2.0.9", "" }), "unsupported", "subnet"},
		{s.CreateListener(lb.ID, &cloud.Listener{Protocol: "HTTP", Port: 81}), "unsupported", "HTTP"},
		{s.Update(pool.ID, cloud.Fields{"lb_algorithm": "FASTEST"}), "unsupported", "FASTEST"},
		{s.CreateLoadBalancer(leastConnections), "unsupported", "LEAST_CONNECTIONS"},
		{s.Driver("member_batch_update", nil, pool.ID, batch), "unsupported", "monitor_port"},
		{s.Driver("member_batch_update", nil, "unknown", []any{}), "not_found", "unknown"},
		{s.Driver("member_create", nil), "invalid", "arguments"},
		{s.Driver("listener_create", nil, "text"), "invalid", "argument 1"},
		{s.Driver("l7policy_create", nil, cloud.Fields{}), "not_implemented", "l7policy_create"},
		{raw("member_create", []byte(`{"args": [`)), "invalid", "JSON"},
		{raw("member_create", bytes.Repeat([]byte(" "), 16<<20+1)), "invalid", "16 MiB"},
	} {
		assertRefused(t, c.answer, c.kind, c.cause)
	}

	assert.Zero(t, journaled())
	assert.Zero(t, witness.Writes())
	assert.Len(t, s.ports("ovn-lb-"), 1)
	s.converge()
}

func TestEmptyValuesAreAccepted(t *testing.T) {
	s := running(t)
	lb := s.home.LoadBalancer()
	pool := lb.Serve("TCP", 80)
	s.create(lb)

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"allowed_cidrs": []string{}}))
	s.finish(lb, s.ReplaceMembers(pool.ID))

	members, stored := s.row(lb).ExternalIDs["pool_"+pool.ID]
	require.True(t, stored)
	assert.Empty(t, members)
	s.converge()
}

func TestSettingsThatWouldOnlyLookLikeProtectionAreRefused(t *testing.T) {
	s := running(t)
	lb := s.web()
	sctp := lb.Serve("SCTP", 80, s.servers[0].Member(backendPort))
	s.create(lb)
	secured := cloud.Fields{"vip_network_id": s.home.NetworkID, "vip_sg_ids": []string{cloud.NewID()}}
	graph := s.home.LoadBalancer()
	graph.Serve("SCTP", 80)

	assertRefused(t, s.Driver("create_vip_port", nil, cloud.NewID(), cloud.Tenant, secured), "unsupported", "vip_sg_ids")
	assertRefused(t, s.Update(lb.ID, cloud.Fields{"vip_sg_ids": secured["vip_sg_ids"]}), "unsupported", "vip_sg_ids")
	assertRefused(t, s.Update(lb.Pools[0].ID, cloud.Fields{"tls_enabled": true}), "unsupported", "tls_enabled")
	assertRefused(t, s.CreateMonitor(sctp.ID, &cloud.Monitor{Type: "TCP"}), "unsupported", "SCTP")
	assertRefused(t, s.CreateLoadBalancer(monitored(graph)), "unsupported", "SCTP")

	old := cloud.Fields{"pool_id": sctp.ID, "loadbalancer_id": lb.ID, "protocol": "SCTP", "lb_algorithm": "SOURCE_IP", "tls_enabled": true}
	assert.NoError(t, s.Driver("pool_update", nil, old, cloud.Fields{"name": "an old value blocks no other change"}))
	s.awaitIdle(lb)
	s.converge()
}
