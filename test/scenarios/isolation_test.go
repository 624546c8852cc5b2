package scenarios

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

func TestBlockedLoadBalancerDelaysNoOtherAndCanBeInspected(t *testing.T) {
	s := running(t)
	onNeutron, onOctavia := s.create(s.web()), s.create(s.web())
	member := s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)
	asked, answerNeutron := s.holding(toNeutron(http.MethodGet, s.routed.ID))
	told, answerOctavia := s.holding(about(onOctavia))
	require.NoError(t, s.CreateMember(onNeutron.Pools[0].ID, member))
	require.NoError(t, s.Update(onOctavia.ID, cloud.Fields{"admin_state_up": false}))
	s.await(asked)
	s.await(told)

	free := s.create(monitored(s.web()))
	s.probe(s.servers[0], "tcp", "offline")
	s.awaitOperating(free.ID, messages.Degraded)

	blocked := s.actor(onNeutron.ID)
	assert.Equal(t, "asking Neutron", blocked.State)
	assert.Len(t, blocked.Rows, 1)
	assert.NotNil(t, blocked.StatusTree)
	if assert.Len(t, blocked.Queue, 1) {
		assert.Equal(t, member.ID, blocked.Queue[0].Target)
	}
	assert.Equal(t, "reporting", s.actor("reporter:"+onOctavia.ID).State)

	answerNeutron()
	answerOctavia()
	s.converge()
}

func TestSlowComparisonWithOctaviaDelaysNeitherRequestsNorHealth(t *testing.T) {
	for _, service := range []cloud.Service{cloud.OctaviaAPI, cloud.GetSocket} {
		t.Run(string(service), func(t *testing.T) {
			s := running(t, verifying, cloud.Settings{"service_auth.timeout": "3600"})
			slow := func(call cloud.Call) bool { return call.Service == service }
			_, answer := s.holding(slow)
			asked := s.record(slow)
			lb := s.create(monitored(s.web()))
			s.until(func() bool { return len(asked()) > 0 }, "no comparison")

			asked = s.record(slow)
			s.finish(lb, s.Update(lb.ID, cloud.Fields{"name": "meanwhile"}))
			s.until(func() bool { return len(asked()) > 0 }, "no second comparison")
			s.probe(s.servers[0], "tcp", "offline")
			s.awaitOperating(lb.ID, messages.Degraded)

			assert.Nil(t, s.actor(lb.ID).LastError, "it waited for a time-out")
			answer()
			s.converge()
		})
	}
}

func TestPoolsWithoutListenersCostFewCalls(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	for range 5 {
		s.finish(lb, s.CreatePool(lb.ID, &cloud.Pool{Protocol: "TCP"}))
	}
	s.finish(lb, s.CreatePool(lb.ID, &cloud.Pool{Protocol: "TCP", Members: []*cloud.Member{s.servers[2].Member(backendPort)}, Monitor: new(cloud.Monitor)}))
	calls := s.record(func(call cloud.Call) bool { return call.Service == cloud.OctaviaAPI && !isFullListing(call) })

	assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)

	assert.Len(t, calls(), 5, "the load balancer, its tree, its pools, and one pool's members and monitor")
}

// crashAt kills a load balancer's actor at this call, as often as given.
func (s *scene) crashAt(call steps.Call, lb *cloud.LoadBalancer, times int64) {
	var crashes atomic.Int64
	s.onStep(func(step steps.Step) error {
		if step == (steps.Step{Call: call, LoadBalancerID: lb.ID}) && crashes.Add(1) <= times {
			panic("a bug")
		}
		return nil
	})
}

func TestRequestThatKeepsCrashingEndsInErrorAndReleasesItsParents(t *testing.T) {
	s := running(t)
	lb, poison := s.create(s.web()), s.servers[2].Member(backendPort)
	pool := lb.Pools[0]
	s.crashAt(steps.Commit, lb, 1<<62)

	require.NoError(t, s.CreateMember(pool.ID, poison))
	s.create(s.web())
	s.finish(lb, nil)

	assert.Equal(t, messages.Failed, s.provisioning(poison.ID))
	for _, id := range []string{lb.ID, lb.Listeners[0].ID, pool.ID, pool.Members[0].ID} {
		assert.Equal(t, messages.Active, s.provisioning(id))
	}
	assert.Equal(t, 5, s.actor(lb.ID).Restarts)

	s.crashAt(steps.Commit, lb, 4)
	s.finish(lb, s.Delete(poison.ID))
	s.converge()
}

func TestBurstIsFinishedOverBoundedConnections(t *testing.T) {
	const burst, agentProcesses = 80, 50
	s := running(t)
	var open, most atomic.Int64
	_, release := s.holding(isStatus)
	s.Intercept(func(call cloud.Call, serve func()) error {
		if isStatus(call) {
			defer open.Add(-1)
			if now := open.Add(1); now > most.Load() {
				most.Store(now)
			}
		}
		serve()
		return nil
	})
	var users sync.WaitGroup
	for range burst {
		users.Go(func() { assert.NoError(t, s.CreateLoadBalancer(s.home.LoadBalancer())) })
	}
	users.Wait()
	s.until(func() bool {
		var page struct {
			Total int64 `json:"total"`
		}
		return s.Get("/v1/actors?kind=reporter&state=queueing&brief=true&limit=1", &page) == nil && page.Total+open.Load() == burst
	}, "not every status is waiting")

	release()

	for _, lb := range s.Octavia.LoadBalancers() {
		s.finish(lb, nil)
	}
	assert.LessOrEqual(t, most.Load(), int64(agentProcesses))
}

func TestOverloadIsRefusedEarly(t *testing.T) {
	s := running(t, cloud.Settings{"ovnlb.max_pending_requests": "2"})
	lb := s.create(s.web())
	s.awaitIdle(lb)
	_, release := s.holding(isStatus)
	require.NoError(t, s.CreateLoadBalancer(s.web()))
	require.NoError(t, s.CreateLoadBalancer(s.web()))

	assertRefused(t, s.Delete(lb.ID), "unavailable", "max_pending_requests")
	assertRefused(t, s.CreateLoadBalancer(s.web()), "unavailable", "overloaded")

	release()
	s.converge()
	s.finish(lb, s.Delete(lb.ID))
}

func TestLockPassesToAnotherController(t *testing.T) {
	s := running(t)
	standby := s.addController()
	standby.start()
	lb := s.create(monitored(s.web()))
	commits, statuses := standby.count(steps.Commit), s.record(isStatus)
	s.probe(s.servers[0], "tcp", "offline")
	s.associate(lb.PortID)
	s.converge()
	assert.Zero(t, commits())
	assert.Len(t, statuses(), 1)

	s.stop()
	s.controller = standby
	s.probe(s.servers[0], "tcp", "online")
	s.Neutron.Disassociate(lb.PortID)

	s.converge()
	assert.Equal(t, messages.Online, s.Octavia.Status(lb.ID).Operating)
}

// holdLocks takes the lock on both databases, as the incumbent's agent does.
func (s *scene) holdLocks() (leave func()) {
	ctx, leave := context.WithCancel(s.t.Context())
	for name, database := range map[string]*cloud.Database{ovsdbtest.Northbound: s.NB, ovsdbtest.Southbound: s.SB} {
		client := ovsdb.New(ovsdb.Config{
			Database: name, Endpoints: database.Servers.Endpoints(), Timeout: ovsdbtest.Patience, Lock: "neutron_ovn_octavia_event_lock",
		})
		go client.Run(ctx)
		s.until(func() bool { return client.State().Locked }, "no lock")
	}
	return leave
}

func TestIncumbentsAgentKeepsTheLockUntilItStops(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping, cloud.Settings{"ovnlb.settle_time": "3600"})
	leave, listings := s.holdLocks(), s.record(isFullListing)
	s.start()
	lb := s.create(monitored(s.web()))
	before := s.row(lb)
	s.probe(s.servers[0], "tcp", "offline")
	s.probe(s.servers[1], "tcp", "offline")
	s.associate(lb.PortID)
	s.create(s.web()) // requests need no lock, and this one shows that the daemon has seen the changes
	s.awaitRest(lb.ID)
	assert.Equal(t, before, s.row(lb))
	assert.Empty(t, listings())

	leave()

	s.converge()
	assert.Equal(t, messages.Down, s.Octavia.Status(lb.ID).Operating)
	s.awaitSweeps()
}

func TestUnreachableDatabaseIsNamed(t *testing.T) {
	s := newScene(t, cloud.Options{})
	s.SB.Servers[0].Kill()
	s.launch()

	s.awaitLog("ovn_sb_connection")
	s.until(func() bool {
		err := s.Get("/readyz", nil)
		return err != nil && strings.Contains(err.Error(), s.SB.Servers[0].Endpoint)
	}, "readiness does not name the endpoint")
	assert.NoError(t, s.Get("/healthz", nil))
	lb := s.create(s.web())

	s.SB.Servers[0].Start()
	s.NB.Servers[0].Kill()
	require.NoError(t, s.Update(lb.ID, cloud.Fields{"admin_state_up": false}))
	s.NB.Servers[0].Start()
	s.finish(lb, nil)
	s.converge()
}
