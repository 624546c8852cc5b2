package cloud

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

// These tests keep the traps set: a provider could pass against a kinder cloud and fail on a real one.

func activate(lb *LoadBalancer) Report {
	return lb.Report(messages.Status{Provisioning: messages.Active})
}

func active(t *testing.T, c *Cloud) (*LoadBalancer, *Member) {
	subnet := c.Neutron.AddNetwork("10.0.0.0/24")
	lb, member := subnet.LoadBalancer(), c.Neutron.AddServers(subnet, 1)[0].Member(8080)
	lb.Serve("TCP", 80, member)
	require.NoError(t, c.Unattended().CreateLoadBalancer(lb))
	require.NoError(t, c.Octavia.Merge(activate(lb)))
	return lb, member
}

func TestCommitOverwritesAStatusThatCameTooSoon(t *testing.T) {
	c := New(t, Options{})
	lb, member := active(t, c)
	early := Record{member.ID, messages.Status{Provisioning: messages.Active, Operating: messages.Draining}}
	report, merged := activate(lb), make(chan error)
	report[messages.KindMember] = []Record{early}

	api := c.Unattended()
	api.BeforeCommit = func() error {
		go func() { merged <- c.Octavia.Merge(report) }()
		return c.Octavia.Await(t.Context(), lb.ID, func(stored *LoadBalancer) bool {
			return stored.Pools[0].Members[0].Status == early.Status
		})
	}
	require.NoError(t, api.Update(member.ID, Fields{"admin_state_up": false}))
	require.NoError(t, <-merged)

	assert.Equal(t, messages.Active, c.Octavia.Status(lb.ID).Provisioning, "waited for the row lock")
	assert.Equal(t, messages.PendingUpdate, c.Octavia.Status(member.ID).Provisioning)
	assert.EqualValues(t, true, c.Octavia.LoadBalancer(lb.ID).Pools[0].Members[0].Disabled)
}

func TestRollbackLeavesNothingAndPendingBlocks(t *testing.T) {
	c := New(t, Options{})
	lb, member := active(t, c)
	before, failing := c.Octavia.LoadBalancer(lb.ID), c.Unattended()
	failing.BeforeCommit = func() error { return errors.New("deadlock") }

	require.Error(t, failing.Update(member.ID, Fields{"weight": 7}))
	require.Error(t, failing.ReplaceMembers(member.PoolID))
	assert.Equal(t, before, c.Octavia.LoadBalancer(lb.ID))

	require.NoError(t, c.Unattended().Delete(member.ID))
	assert.ErrorIs(t, c.Unattended().Delete(lb.ID), ErrImmutable)
}

func TestLateStatusRevivesADeletedLoadBalancer(t *testing.T) {
	c := New(t, Options{})
	lb, _ := active(t, c)
	require.NoError(t, c.Octavia.Merge(Report{messages.KindLoadBalancer: {{lb.ID, messages.Status{Provisioning: messages.Deleted}}}}))
	require.ErrorIs(t, c.Unattended().Delete(lb.ID), ErrNoSuchObject)

	require.NoError(t, c.Octavia.Merge(activate(lb)))
	assert.Equal(t, messages.Active, c.Octavia.Status(lb.ID).Provisioning)
}

func TestNextLinkDropsFilters(t *testing.T) {
	c := New(t, Options{})
	lb, _ := active(t, c)
	get := httptest.NewRequest(http.MethodGet, "http://octavia/v2/lbaas/loadbalancers?provider=ovn", nil)

	body := c.Octavia.list(request{Request: get, query: get.URL.Query()}, 1).body.(Fields)

	assert.Equal(t, "http://octavia/v2/lbaas/loadbalancers?limit=1&marker="+lb.ID, body["loadbalancers_links"].([]Fields)[0]["href"])
}

func TestNeutronMirrorsThroughAnElection(t *testing.T) {
	c := New(t, Options{Raft: true})
	public, private := c.Neutron.AddProviderNetwork("203.0.113.0/24"), c.Neutron.AddNetwork("10.0.0.0/24")
	router := c.Neutron.AddRouter(private)
	gateway := c.Neutron.SetGateway(router, public)
	c.NB.Servers.Leader().Kill()

	server := c.Neutron.AddServers(private, 1)[0]
	fip, associated := c.Neutron.Associate(server.ID, router, public)
	require.True(t, associated)
	c.Probe("online", Backend{server, 80, "tcp"})
	c.Probe("offline", Backend{server, 80, "tcp"})

	assert.Equal(t, fip.Address, c.NB.Select("Logical_Switch_Port", Named(server.ID))[0].Map("external_ids")["neutron:port_fip"])
	assert.Len(t, c.NB.Select("NAT", ovsdb.Equal("logical_port", server.ID)), 1)
	if monitors := c.SB.Select("Service_Monitor"); assert.Len(t, monitors, 1) {
		assert.Equal(t, "offline", monitors[0].Text("status"))
	}
	c.Neutron.DeletePort(server.ID)
	c.Neutron.DeletePort(gateway.ID)
	assert.Empty(t, c.NB.Select("NAT"))
	assert.Len(t, c.NB.Select("Logical_Router_Port"), 1)
}

func TestWitnessSeesAFleetingDuplicate(t *testing.T) {
	c := New(t, Options{})
	witness := c.Witness()
	row := ovsdb.Insert("Load_Balancer", "", ovsdb.Row{"name": "twice", "protocol": "tcp"})
	c.NB.Commit(row)
	assert.Empty(t, witness.Duplicates())

	c.NB.Commit(row)
	c.NB.Commit(ovsdb.Delete("Load_Balancer", Named("twice")))

	assert.Equal(t, []string{"twice"}, witness.Duplicates())
	assert.Equal(t, 3, witness.Writes())
}
