package scenarios

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

// Each test here pins one safeguard of the recovery protocol, and fails when only that is removed.

func TestOldRowsAreNeverRemovedUnasked(t *testing.T) {
	s := running(t, verifying, impatient)
	forget := s.Octavia.Backup()
	lb := s.inherited(s.web())
	comparing, answer := s.holding(func(call cloud.Call) bool {
		return isAPI(call) && !isFullListing(call) && s.provisioning(lb.ID) == messages.Active
	})
	s.finish(lb, s.Update(lb.ID, cloud.Fields{"name": "adopted"}))
	s.await(comparing)
	looks := s.record(isGet)

	forget()
	answer()

	s.until(func() bool { return len(looks()) > 0 }, "Octavia is not asked")
	assert.Equal(t, "orphan", s.sync(nil)[lb.ID].Outcome)
	assert.Len(t, s.rows(lb), 1)
}

func TestOperationThatBeganAfterTheBarrierIsNotTakenOverWithoutAnother(t *testing.T) {
	s := running(t, sweeping)
	lb := s.create(s.web())
	s.converge()
	s.stop()
	require.NoError(t, s.Unattended().Update(lb.Pools[0].ID, cloud.Fields{"name": "first"}))
	s.Octavia.Age(lb.ID, longAgo)
	next := sync.OnceFunc(func() {
		assert.NoError(t, s.Octavia.Merge(lb.Report(messages.Status{Provisioning: messages.Active})))
		assert.NoError(t, s.Unattended().Delete(lb.Pools[0].Members[0].ID))
		s.Octavia.Age(lb.ID, longAgo)
	})
	s.Intercept(func(call cloud.Call, serve func()) error {
		if serve(); isBarrier(call) {
			next()
		}
		return nil
	})
	statuses := s.record(isStatus)

	s.start()

	s.until(func() bool { return slices.ContainsFunc(statuses(), isRelease) }, "nothing is released")
	assert.Equal(t, 2, slices.IndexFunc(statuses(), isRelease), "the barriers before the status")
}

// rolledBack is an API whose transactions fail as soon as the driver has accepted.
func (s *scene) rolledBack() cloud.API {
	api := s.API
	api.BeforeCommit = func() error { return errRolledBack }
	return api
}

func TestRequestThatHasWaitedTooLongIsNotApplied(t *testing.T) {
	s := running(t, verifying, cloud.Settings{"ovnlb.pending_grace": "2"})
	lb, member := s.create(s.web()), s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)
	s.converge()
	witness := s.Witness()
	stalled, resume := s.holding(toNeutron(http.MethodGet, s.routed.ID))
	require.ErrorIs(t, s.rolledBack().CreateMember(lb.Pools[0].ID, member), errRolledBack)
	s.await(stalled)

	time.Sleep(time.Second) // half of pending_grace
	resume()

	s.awaitIdle(lb)
	assert.Zero(t, witness.Writes())
}

func TestStatusThatHasWaitedTooLongIsNotSentWithoutALookAtOctavia(t *testing.T) {
	s := running(t, cloud.Settings{"ovnlb.pending_grace": "2"})
	lb := s.create(s.web())
	s.awaitIdle(lb)
	atBarrier, passBarrier := s.holding(isBarrier)
	require.NoError(t, s.Update(lb.Pools[0].ID, cloud.Fields{"name": "slow"}))
	s.await(atBarrier)
	calls := s.record(func(call cloud.Call) bool { return isGet(call) || isRelease(call) })

	time.Sleep(time.Second) // half of pending_grace
	passBarrier()

	s.finish(lb, nil)
	assert.True(t, isGet(calls()[0]))
}

func TestDaemonThatHasJustConnectedTakesNothingOver(t *testing.T) {
	s := newScene(t, cloud.Options{}, cloud.Settings{"ovnlb.pending_grace": "1800"})
	lb := s.web()
	require.NoError(t, s.Unattended().CreateLoadBalancer(lb))
	s.Octavia.Age(lb.ID, longAgo)

	s.start()

	assert.Equal(t, "busy", s.sync(nil)[lb.ID].Outcome)
	assert.Equal(t, messages.PendingCreate, s.provisioning(lb.ID))
}

func TestRecoveryThatKeepsCrashingEndsInError(t *testing.T) {
	s := running(t, sweeping)
	lb, poison := s.create(s.web()), s.servers[2].Member(backendPort)
	s.converge()
	s.stop()
	s.crashAt(steps.Commit, lb, 1<<62)
	require.NoError(t, s.Unattended().CreateMember(lb.Pools[0].ID, poison))
	s.Octavia.Age(lb.ID, longAgo)

	s.start()

	s.finish(lb, nil)
	assert.Equal(t, messages.Failed, s.provisioning(poison.ID))
	assert.Equal(t, messages.Active, s.provisioning(lb.ID))
}

func TestDaemonFinishesItsOwnUpdateWithoutOctaviasAPI(t *testing.T) {
	s := newScene(t, cloud.Options{}, verifying)
	s.Break(cloud.OctaviaAPI, cloud.HTTPError(http.StatusForbidden))
	daemon := s.spawn()
	lb := s.create(s.web())
	s.NB.Servers[0].Kill()
	require.NoError(t, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"admin_state_up": false}))
	daemon.Stop(syscall.SIGKILL)
	s.NB.Servers[0].Start()

	s.start()

	s.finish(lb, nil)
	assert.Equal(t, backends(s.servers[1]), s.row(lb).VIPs[front(lb)])
}

func TestNothingIsRepairedWhileARequestIsArriving(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	// Only Octavia has this member, and each attempt to add it asks Neutron for its subnet.
	require.NoError(t, s.Unattended().CreateMember(lb.Pools[0].ID, s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)))
	require.NoError(t, s.Octavia.Merge(s.Octavia.LoadBalancer(lb.ID).Report(messages.Status{Provisioning: messages.Active})))
	isSubnet, barriers := toNeutron(http.MethodGet, s.routed.ID), s.record(isBarrier)
	s.failing(isSubnet, cloud.ErrNeutronDoesNotFind)
	planning, plan := s.holding(func(call cloud.Call) bool { return isSubnet(call) && len(barriers()) > 0 })
	var users errgroup.Group
	users.Go(func() error { _, err := s.Sync(nil); return err })
	s.await(planning)
	arriving, arrive := make(chan struct{}), make(chan struct{})
	var commits atomic.Int64
	s.onStep(func(step steps.Step) error {
		if step == (steps.Step{Call: steps.Append, LoadBalancerID: lb.ID}) {
			close(arriving)
			<-arrive
		} else if step.Call == steps.Commit {
			commits.Add(1)
		}
		return nil
	})
	users.Go(func() error { return s.Update(lb.ID, cloud.Fields{"name": "arriving"}) })
	s.await(arriving)

	plan()

	s.awaitRest(lb.ID)
	assert.Zero(t, commits.Load())
	close(arrive)
	require.NoError(t, users.Wait())
}

func TestLoadBalancerIsGoneOnlyIfTheAPIAndTheGetSocketAgree(t *testing.T) {
	for _, wrong := range []cloud.Service{cloud.GetSocket, cloud.OctaviaAPI} {
		t.Run(string(wrong), func(t *testing.T) {
			s := running(t)
			lb := s.inherited(s.web())
			s.failing(func(call cloud.Call) bool { return call.Service == wrong && !isFullListing(call) }, cloud.ErrNotFound)

			s.sync(cloud.Fields{"remove_orphans": true})

			assert.Len(t, s.rows(lb), 1)
			assert.Len(t, s.ports("ovn-lb-vip-"), 1)
		})
	}
}

func TestCreateThatOctaviaHasYetToCommitIsNoOrphan(t *testing.T) {
	s := running(t)
	other, lb := s.addController(), s.web()
	other.start()
	s.failing(isBarrier, cloud.HTTPError(http.StatusOK)) // a row lock does not reach another Galera node
	slow := s.API
	slow.BeforeCommit = func() error {
		s.until(func() bool { return len(s.rows(lb)) > 0 }, "no row")
		results, err := other.Sync(cloud.Fields{"remove_orphans": true})
		assert.Equal(t, "busy", results[lb.ID].Outcome)
		return err
	}

	s.finish(lb, slow.CreateLoadBalancer(lb))

	assert.Len(t, s.rows(lb), 1)
}
