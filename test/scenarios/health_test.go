package scenarios

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func TestProbeReachesEveryUserOfTheBackendAndNoOther(t *testing.T) {
	s := running(t)
	failing := s.servers[0]
	users := []*cloud.LoadBalancer{s.create(monitored(s.web())), s.create(monitored(s.web()))}
	otherProtocol, otherPort, otherServer, sameAddress := s.home.LoadBalancer(), s.home.LoadBalancer(), s.home.LoadBalancer(), s.home.LoadBalancer()
	otherProtocol.Serve("UDP", 80, failing.Member(backendPort))
	otherPort.Serve("TCP", 80, failing.Member(backendPort+1))
	otherServer.Serve("TCP", 80, s.servers[2].Member(backendPort))
	twin := s.Neutron.AddNetwork("10.1.0.0/16").Port("", "compute:nova", "vm")
	twin.FixedIPs[0].Address = failing.FixedIPs[0].Address
	sameAddress.Serve("TCP", 80, s.Neutron.AddPort(twin).Member(backendPort))
	bystanders := []*cloud.LoadBalancer{s.create(s.web())}
	for _, lb := range []*cloud.LoadBalancer{otherProtocol, otherPort, otherServer, sameAddress} {
		bystanders = append(bystanders, s.create(monitored(lb)))
	}
	s.converge()
	statuses := s.record(isStatus)

	s.probe(failing, "tcp", "offline")

	for _, lb := range users {
		s.awaitOperating(lb.ID, messages.Degraded)
		assert.Equal(t, messages.Down, s.Octavia.Status(lb.Pools[0].Members[0].ID).Operating)
	}
	s.converge()
	for _, lb := range bystanders {
		assert.False(t, slices.ContainsFunc(statuses(), about(lb)), "a status about a bystander")
	}
}

func TestHealthReportsCarryNoProvisioningStatus(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	// Another controller's operation is under way, and must stay locked.
	require.NoError(t, s.Unattended().Update(lb.Pools[0].Members[0].ID, cloud.Fields{"name": "renamed"}))
	statuses := s.record(isStatus)

	s.probe(s.servers[0], "tcp", "offline")
	s.awaitOperating(lb.ID, messages.Degraded)
	s.probe(s.servers[0], "tcp", "online")
	s.awaitOperating(lb.ID, messages.Online)

	for _, call := range statuses() {
		assert.NotContains(t, string(call.Body), "provisioning_status")
	}
	assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID))
}

func TestLoadBalancerStatusCoversAllProtocols(t *testing.T) {
	s := running(t)
	lb := s.web()
	udp := lb.Serve("UDP", 53, s.servers[2].Member(backendPort))
	s.create(monitored(lb))
	s.probe(s.servers[0], "tcp", "offline")
	s.probe(s.servers[1], "tcp", "offline")
	s.probe(s.servers[2], "udp", "offline")
	s.awaitOperating(udp.ID, messages.Down)

	s.probe(s.servers[2], "udp", "online")

	s.awaitOperating(udp.ID, messages.Online)
	s.converge()
	assert.Equal(t, messages.Down, s.Octavia.Status(lb.ID).Operating)
}

func TestDeletingAMonitorRestoresFailedMembersButNotDisabledOnes(t *testing.T) {
	s := running(t)
	lb := monitored(s.web())
	pool := lb.Pools[0]
	failed, disabled := pool.Members[0], pool.Members[1]
	disabled.Disabled = true
	s.create(lb)
	s.probe(s.servers[0], "tcp", "offline")
	s.awaitOperating(failed.ID, messages.Down)

	s.finish(lb, s.Delete(pool.Monitor.ID))

	assert.Equal(t, messages.NoMonitor, s.Octavia.Status(failed.ID).Operating)
	assert.Equal(t, messages.Offline, s.Octavia.Status(disabled.ID).Operating)
	assert.Equal(t, map[string]string{front(lb): backends(s.servers[0])}, s.row(lb).VIPs)
	assert.Empty(t, s.row(lb).Checks)
	s.converge()
}

func TestMemberWhosePortIsDeletedFailsAlone(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	pool := lb.Pools[0]

	s.Neutron.DeletePort(s.servers[0].ID)

	s.awaitOperating(pool.Members[0].ID, messages.Down)
	s.converge()
	assert.Equal(t, messages.Online, s.Octavia.Status(pool.Members[1].ID).Operating)
	assert.Equal(t, messages.Active, s.provisioning(pool.Monitor.ID))

	s.Neutron.AddPort(cloud.Port{NetworkID: s.home.NetworkID, FixedIPs: s.servers[0].FixedIPs})

	s.awaitOperating(pool.Members[0].ID, messages.Online)
	s.converge()
}

func TestDeletedProbePortIsReplaced(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	old := s.ports("ovn-lb-hm-")[0]
	s.Neutron.DeletePort(s.servers[2].ID) // Neutron would hand out its address first.

	s.Neutron.DeletePort(old.ID)

	s.converge()
	assert.NotEqual(t, old.ID, s.ports("ovn-lb-hm-")[0].ID)
	assert.Equal(t, old.Address(), s.ports("ovn-lb-hm-")[0].Address(), "ovn-controller goes on probing from the old address")
	assert.Len(t, s.row(lb).Mappings, 2)
}

func TestChangesWhileTheDaemonWasDownAreCaughtUp(t *testing.T) {
	s := running(t)
	losing, gaining := s.create(monitored(s.web())), s.create(s.web())
	s.associate(losing.PortID)
	s.converge()
	s.stop()
	s.Neutron.Disassociate(losing.PortID)
	fip := s.associate(gaining.PortID)
	s.probe(s.servers[1], "tcp", "offline")
	joined := s.Neutron.AddNetwork("10.3.0.0/24")
	s.Neutron.Plug(s.router, joined)

	s.start()

	s.converge()
	assert.Equal(t, messages.Degraded, s.Octavia.Status(losing.ID).Operating)
	assert.Len(t, s.row(losing).VIPs, 1)
	assert.Contains(t, s.row(gaining).VIPs, fip.Address+":80")
	assert.Contains(t, s.row(gaining).Networks, joined.NetworkID)
}

func TestMembersBehindADisabledListenerAreOfflineOnceOVNStopsProbing(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	dead := lb.Pools[0].Members[0]
	s.probe(s.servers[0], "tcp", "offline")
	s.awaitOperating(dead.ID, messages.Down)

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"admin_state_up": false}))
	s.SB.Commit(ovsdb.Delete("Service_Monitor", ovsdb.Equal("logical_port", s.servers[0].ID)))

	s.awaitOperating(dead.ID, messages.Offline)
	s.converge()
	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"admin_state_up": true}))
	assert.Equal(t, backends(s.servers[:2]...), s.row(lb).VIPs[front(lb)])
	s.converge()
}
