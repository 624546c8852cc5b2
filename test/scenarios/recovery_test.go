package scenarios

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

var errRolledBack = errors.New("rolled back")

// rollingBack is an API whose transactions fail after the driver has accepted, and has written.
func (s *scene) rollingBack() cloud.API {
	api := s.API
	api.Driver = func(method string, result any, args ...any) error {
		statuses := s.record(isStatus)
		if err := s.Driver(method, result, args...); err != nil || method == "create_vip_port" {
			return err
		}
		s.until(func() bool { return len(statuses()) > 0 }, "no status came during the transaction")
		return errRolledBack
	}
	return api
}

func TestSweeperFinishesWhatALostHostLeftOnceItIsOld(t *testing.T) {
	s := running(t, sweeping)
	lost := s.Unattended()
	created, changed, shrunk, deleted := monitored(s.web()), s.create(s.web()), s.create(monitored(s.web())), s.create(s.web())
	unlistened := &cloud.Pool{Protocol: "UDP"}
	s.finish(changed, s.CreatePool(changed.ID, unlistened))
	s.stop()
	require.NoError(t, errors.Join(
		lost.CreateLoadBalancer(created),
		lost.CreateMember(unlistened.ID, s.servers[2].Member(backendPort)),
		lost.Delete(shrunk.Pools[0].ID),
		lost.Delete(deleted.ID),
	))
	young := s.web()
	require.NoError(t, lost.CreateLoadBalancer(young))
	old := []*cloud.LoadBalancer{created, changed, shrunk, deleted}
	for _, lb := range old {
		s.Octavia.Age(lb.ID, longAgo)
	}

	s.start()

	for _, lb := range old {
		s.finish(lb, nil)
	}
	s.awaitSweeps()
	assert.Equal(t, messages.Deleted, s.provisioning(deleted.ID))
	assert.Empty(t, s.provisioning(shrunk.Pools[0].ID))
	assert.Equal(t, messages.PendingCreate, s.provisioning(young.ID))
	assert.Empty(t, s.rows(young))

	s.stop()
	s.Configure(impatient)
	s.start()
	s.converge()
}

func TestRolledBackRequestsAreUndoneWithoutTheSweeper(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(s.web())
	before, pool := s.row(lb), lb.Pools[0]
	for _, request := range []func(cloud.API) error{
		func(api cloud.API) error { return api.CreateMember(pool.ID, s.servers[2].Member(backendPort)) },
		func(api cloud.API) error {
			return api.Update(pool.Members[0].ID, cloud.Fields{"admin_state_up": false})
		},
		func(api cloud.API) error {
			return api.CreateListener(lb.ID, &cloud.Listener{Protocol: "UDP", Port: 53})
		},
		func(api cloud.API) error { return api.CreateMonitor(pool.ID, &cloud.Monitor{}) },
	} {
		require.ErrorIs(t, request(s.rollingBack()), errRolledBack)
		s.awaitIdle(lb)
		s.converge()
	}
	assert.Equal(t, before.VIPs, s.row(lb).VIPs)
}

func TestRolledBackCreationInTheJournalOfTheFirstReleaseIsUndone(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	barrier, release := s.holding(isStatus)
	require.ErrorIs(t, s.rolledBack().CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)), errRolledBack)
	<-barrier
	s.stop()
	release()
	unmark := ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string]{"ovnlb:unconfirmed"}}
	s.NB.Commit(ovsdb.Mutate("Load_Balancer", ovsdb.Is(s.row(lb).UUID), unmark))

	s.start()

	s.converge()
}

func TestRolledBackCreateLeavesNoRowOrPort(t *testing.T) {
	s := running(t, verifying, cloud.Settings{"ovnlb.pending_grace": "4"})
	lb := monitored(s.web())

	require.ErrorIs(t, s.rollingBack().CreateLoadBalancer(lb), errRolledBack)

	s.converge()
	assert.Empty(t, s.Balancers())
	assert.Empty(t, s.ports("ovn-lb-"))
}

func TestRolledBackBatchDoesNotEraseALaterMember(t *testing.T) {
	s := running(t, verifying)
	other := s.addController()
	other.start()
	lb := s.create(s.web())
	pool, later := lb.Pools[0], s.servers[2].Member(backendPort)
	stalled, resume := s.holding(toNeutron(http.MethodGet, s.routed.ID))
	api := s.API
	api.BeforeCommit = func() error { return errRolledBack }
	batch := []*cloud.Member{s.servers[0].Member(backendPort), s.servers[1].Member(backendPort), s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)}
	require.ErrorIs(t, api.ReplaceMembers(pool.ID, batch...), errRolledBack)
	s.await(stalled)
	s.finish(lb, other.CreateMember(pool.ID, later))

	resume()

	s.awaitIdle(lb)
	assert.Equal(t, messages.Active, s.provisioning(later.ID))
	s.converge()
}

func TestDamageIsRepairedWithoutTheSweeper(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(monitored(s.web()))
	row := cloud.Named(lb.ID)
	for _, damage := range []func() ovsdb.Operation{
		func() ovsdb.Operation { return ovsdb.Update("Load_Balancer", row, ovsdb.Row{"vips": ovsdb.Map{}}) },
		func() ovsdb.Operation {
			return ovsdb.Update("Load_Balancer", row, ovsdb.Row{"health_check": ovsdb.Set[string]{}, "ip_port_mappings": ovsdb.Map{}})
		},
		func() ovsdb.Operation {
			return ovsdb.Update("Logical_Router", cloud.Named(cloud.OVNName(s.router)), ovsdb.Row{"load_balancer": ovsdb.Set[string]{}})
		},
		func() ovsdb.Operation {
			return ovsdb.Mutate("Load_Balancer", row, ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string]{"listener_" + lb.Listeners[0].ID}})
		},
		func() ovsdb.Operation { return ovsdb.Delete("Load_Balancer", row) },
	} {
		require.Equal(t, 1, s.NB.Commit(damage())[0].Count)
		s.converge()
	}
}

func TestSweeperRepairsWhatNoEventAnnounced(t *testing.T) {
	s := running(t, sweeping)
	vanished, drifted, misreported := s.create(s.web()), s.create(s.web()), s.create(monitored(s.web()))
	s.awaitSweeps()
	s.stop()
	s.NB.Commit(ovsdb.Delete("Load_Balancer", cloud.Named(vanished.ID)))
	// Someone released the operation in Octavia's database, without carrying it out.
	require.NoError(t, s.Unattended().Update(drifted.Pools[0].Members[0].ID, cloud.Fields{"weight": 2}))
	require.NoError(t, s.Octavia.Merge(drifted.Report(messages.Status{Provisioning: messages.Active})))
	stale := cloud.Record{ID: misreported.Pools[0].Members[0].ID, Status: messages.Status{Operating: messages.Down}}
	require.NoError(t, s.Octavia.Merge(cloud.Report{messages.KindMember: {stale}}))

	s.start()

	s.converge()
	assert.Len(t, s.rows(vanished), 1)
	assert.Equal(t, backends(s.servers[0], s.servers[0], s.servers[1]), s.row(drifted).VIPs[front(drifted)])
	assert.Equal(t, messages.Online, s.Octavia.Status(stale.ID).Operating)
}

func TestLoadBalancerWithoutRowsOrVIPPortIsNotRebuilt(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(s.web())
	s.Neutron.DeletePort(lb.PortID)

	s.NB.Commit(ovsdb.Delete("Load_Balancer", cloud.Named(lb.ID)))

	s.until(func() bool { return s.provisioning(lb.ID) == messages.Failed }, "not in ERROR")
	assert.Empty(t, s.rows(lb))
	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
}
