package scenarios

import (
	"cmp"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

func TestControllerThatReturnsWithAnOldBatchDeletesNoLaterMember(t *testing.T) {
	s := newScene(t, cloud.Options{}, verifying)
	daemon, other := s.spawn(), s.addController(sweeping)
	lb := s.create(s.web())
	pool := lb.Pools[0]
	s.NB.Servers[0].Kill()
	require.NoError(t, s.ReplaceMembers(pool.ID, s.servers[0].Member(backendPort)))
	daemon.Stop(syscall.SIGKILL)
	s.NB.Servers[0].Start()
	s.Octavia.Age(lb.ID, longAgo)
	other.start()
	s.finish(lb, nil)
	s.finish(lb, other.ReplaceMembers(pool.ID, s.servers[1].Member(backendPort), s.servers[2].Member(backendPort)))
	other.stop()
	mend, looks := s.Break(cloud.OctaviaAPI, cloud.HTTPError(http.StatusForbidden)), s.record(isGet)

	s.start()

	s.until(func() bool { return len(looks()) > 7 || len(s.actor(lb.ID).Queue) == 0 }, "Octavia is not asked")
	assert.Len(t, s.Octavia.LoadBalancer(lb.ID).Pools[0].Members, 2)
	assert.Equal(t, backends(s.servers[1:]...), s.row(lb).VIPs[front(lb)])
	mend()
	s.awaitIdle(lb)
	s.converge()
}

func TestSubnetThatNeutronHidesDetachesNothing(t *testing.T) {
	s := newScene(t, cloud.Options{})
	lb := s.inherited(s.web())
	before := s.row(lb)
	s.Neutron.ShowOneProject(true)
	s.start()

	result := s.sync(nil)[lb.ID]

	assert.Equal(t, "failed", result.Outcome)
	assert.Contains(t, result.Error, "[neutron] user must be able to read every project")
	assert.Equal(t, before, s.row(lb))
	s.Neutron.ShowOneProject(false)
	s.sync(nil)
	s.converge()
}

func TestOneWrongAnswerAboutAMembersSubnetIsNotKept(t *testing.T) {
	s := running(t, sweeping)
	lb, distant := s.create(monitored(s.web())), s.Neutron.AddNetwork("10.3.0.0/24")
	s.Neutron.AddRouter(distant)
	mend := s.failing(toNeutron(http.MethodGet, distant.ID), cloud.ErrNeutronDoesNotFind)
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.Neutron.AddServers(distant, 1)[0].Member(backendPort)))

	mend()

	s.converge()
	assert.Contains(t, s.row(lb).Networks, distant.NetworkID)
}

// The keys are what release 0.1.0 wrote in a sync while Neutron hid the subnet.
func TestRowsThatRememberAMissingSubnetHeal(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping)
	lb := s.inherited(s.web(), stampedWith(`{"v":1,"protocols":["tcp"],"vip_subnets":["`+s.home.ID+`"],"subnets":{"`+s.home.ID+`":{}}}`))
	nowhere := ovsdb.Row{"load_balancer": ovsdb.Set[string]{}}
	s.NB.Commit(
		ovsdb.Update("Logical_Router", cloud.Named(cloud.OVNName(s.router)), nowhere),
		ovsdb.Update("Logical_Switch", cloud.Named(cloud.OVNName(s.home.NetworkID)), nowhere),
	)

	s.start()

	s.converge()
	assert.Equal(t, []string{s.router}, s.row(lb).Routers)
}

func TestSweeperSparesUsersPortsWhateverTheirName(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping, impatient)
	var own []cloud.Port
	for _, name := range []string{"ovn-lb-vip-prod", "ovn-lb-vip-additional-1-prod", "ovn-lb-vip-" + cloud.NewID()} {
		port := s.home.Port(name, "", "")
		port.CreatedAt = time.Now().Add(-longAgo)
		own = append(own, s.Neutron.AddPort(port))
	}
	leaked := s.leak()

	s.start()

	s.until(func() bool { return !s.exists(leaked) }, "the leaked port stays")
	s.awaitSweeps()
	for _, port := range own {
		assert.True(t, s.exists(port), port.Name)
	}
	s.sync(cloud.Fields{"remove_orphans": true})
	assert.True(t, s.exists(own[0]) && s.exists(own[1]))
}

func TestPortThatCannotBeCollectedHoldsUpNoOtherAndCostsNoListings(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping, impatient)
	stuck, unused := s.probePort(s.home), s.probePort(s.routed)
	deletions := s.record(toNeutron(http.MethodDelete, stuck.ID))
	s.failing(toNeutron(http.MethodDelete, stuck.ID), cloud.ErrNeutronRefuses)
	s.start()
	s.until(func() bool { return len(deletions()) > 0 && !s.exists(unused) }, "the other port stays")

	full, partial := s.record(isFullListing), s.record(isListingOf(messages.PendingCreate))
	s.until(func() bool { return len(full()) > 2 }, "the sweeper does not list")

	assert.Greater(t, len(partial()), 10)
}

func TestBatchThatFailsLeavesTheOldMembersServing(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(s.web())
	s.converge()
	var refused atomic.Bool
	s.onStep(func(step steps.Step) error {
		if step.Call == steps.Commit && !step.After && !refused.Swap(true) {
			return messages.ErrRefused
		}
		return nil
	})

	s.finish(lb, s.ReplaceMembers(lb.Pools[0].ID, s.servers[2].Member(backendPort)))

	s.sync(cloud.Fields{"dry_run": true})
	s.awaitRest(lb.ID)
	assert.Contains(t, s.row(lb).VIPs[front(lb)], backends(s.servers[:2]...))
	s.sync(nil)
	assert.Contains(t, s.row(lb).VIPs[front(lb)], backends(s.servers[:2]...))
}

func TestDeletionThatOctaviaRollsBackKeepsTheVIPPort(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(s.web())
	before := s.row(lb)
	failing := s.API
	failing.Driver = func(method string, result any, args ...any) error {
		return cmp.Or(s.Driver(method, result, args...), assert.AnError)
	}

	require.Error(t, failing.Delete(lb.ID))

	s.awaitIdle(lb)
	_, exists := s.Neutron.Port(lb.PortID)
	assert.True(t, exists)
	assert.Equal(t, before.UUID, s.row(lb).UUID)
}

func TestWrong404ForAListFailsNoDeletion(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	isList := toNeutron(http.MethodGet, "/ports?")
	mend, lists := s.failing(isList, cloud.ErrNeutronDoesNotFind), s.record(isList)
	require.NoError(t, s.Delete(lb.ID))
	s.until(func() bool { return len(lists()) > 1 || s.provisioning(lb.ID) == messages.Failed }, "Neutron is not asked")

	mend()

	s.finish(lb, nil)
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
}

func TestStatusThatOctaviaKeepsRefusingCausesNoMoreWrites(t *testing.T) {
	s := running(t, sweeping)
	lb := s.create(s.web())
	s.converge()
	isResult := func(call cloud.Call) bool { return isStatus(call) && strings.Contains(string(call.Body), "ACTIVE") }
	mend, refusals := s.failing(isResult, cloud.HTTPError(http.StatusInternalServerError)), s.record(isResult)
	require.NoError(t, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	s.until(func() bool { return len(refusals()) >= 7 }, "it does not try again")
	witness := s.Witness()
	writes := witness.Writes()

	s.until(func() bool { return len(refusals()) >= 13 }, "it does not try again")

	assert.Equal(t, writes, witness.Writes())
	mend()
	s.finish(lb, nil)
}
