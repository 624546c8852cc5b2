package scenarios

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

// No kind of work waits for another that it does not depend on.

func TestRequestThatWaitsForNeutronDoesNotHoldUpHealth(t *testing.T) {
	s := running(t, cloud.Settings{"neutron.timeout": "3600"})
	lb := s.create(monitored(s.web()))
	asked, answer := s.holding(toNeutron(http.MethodGet, s.routed.ID))
	require.NoError(t, s.CreateMember(lb.Pools[0].ID, s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)))
	s.await(asked)

	s.probe(s.servers[0], "tcp", "offline")

	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Down)
	assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID))
	answer()
	s.converge()
}

func TestFailoverDoesNotQueueBehindOthersHealthReports(t *testing.T) {
	s := running(t)
	own := s.home.LoadBalancer()
	own.Serve("TCP", 80, s.servers[2].Member(backendPort))
	s.create(monitored(own))
	s.fillHealthLanes()
	s.probe(s.servers[2], "tcp", "offline")
	s.until(func() bool { return s.actor("reporter:"+own.ID).State == "queueing" }, "its own report does not queue")

	s.finish(own, s.Failover(own.ID))
}

func TestHealthCommitIsTriedAgainDuringASlowComparison(t *testing.T) {
	s := running(t, verifying, cloud.Settings{"service_auth.timeout": "3600"})
	comparing, _ := s.holding(func(call cloud.Call) bool { return isAPI(call) && !isFullListing(call) })
	lb := s.create(monitored(s.web()))
	s.await(comparing)
	var failures atomic.Int64
	s.onStep(func(step steps.Step) error {
		if step.Call == steps.Commit && !step.After && failures.Add(1) <= 3 {
			return assert.AnError
		}
		return nil
	})

	s.probe(s.servers[0], "tcp", "offline")

	s.awaitOperating(lb.ID, messages.Degraded)
}

func TestFlappingSouthboundConnectionStopsNoTakeover(t *testing.T) {
	s := running(t, sweeping, cloud.Settings{"ovnlb.settle_time": "1", "ovn.ovsdb_retry_max_interval": "1"})
	lb := s.web()
	require.NoError(t, s.Unattended().CreateLoadBalancer(lb))
	s.Octavia.Age(lb.ID, longAgo)

	s.until(func() bool {
		s.SB.Servers[0].Kill()
		s.SB.Servers[0].Start()
		s.AwaitReady()
		return s.provisioning(lb.ID) == messages.Active
	}, "it is not taken over")
}

func TestStatusSaysWhyWorkIsPostponedAndDebugLogsTransitions(t *testing.T) {
	s := running(t, sweeping)
	lb := s.web()

	require.NoError(t, s.Unattended().CreateLoadBalancer(lb))

	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, s.actor(lb.ID).Postponed, "another controller may be finishing")
	})
	s.awaitLog(`"event":"Compare","effects":["Acquire"]`)
}
