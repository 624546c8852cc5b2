package scenarios

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// healthLanes is how many exchanges about health a daemon has under way at once.
const healthLanes = 4

// fillHealthLanes keeps every such exchange waiting, so that further reports of health gather.
func (s *scene) fillHealthLanes() (release func()) {
	servers := s.Neutron.AddServers(s.home, healthLanes)
	var blockers []*cloud.LoadBalancer
	for _, server := range servers {
		lb := s.home.LoadBalancer()
		lb.Serve("TCP", 80, server.Member(backendPort))
		blockers = append(blockers, s.create(monitored(lb)))
	}
	s.converge()
	ofBlocker := func(call cloud.Call) bool {
		return slices.ContainsFunc(blockers, func(lb *cloud.LoadBalancer) bool { return about(lb)(call) })
	}
	_, release = s.holding(ofBlocker)
	held := s.record(ofBlocker)
	for i, server := range servers {
		s.probe(server, "tcp", "offline")
		s.until(func() bool { return len(held()) > i }, "a lane stays free")
	}
	return release
}

// gatherFailure fails a member of so many load balancers, whose reports wait until release is called.
func (s *scene) gatherFailure(count int) (failed []*cloud.LoadBalancer, release func()) {
	for range count {
		failed = append(failed, s.create(monitored(s.web())))
	}
	release = s.fillHealthLanes()
	s.probe(s.servers[0], "tcp", "offline")
	for _, lb := range failed {
		s.until(func() bool { return s.actor("reporter:"+lb.ID).State == "queueing" }, "a report does not wait")
	}
	return failed, release
}

func records(call cloud.Call) int { return strings.Count(string(call.Body), `"id"`) }

func TestAWideFailureIsToldInFewMessagesOfBoundedSize(t *testing.T) {
	s := running(t)
	failed, release := s.gatherFailure(80)
	sent := s.record(isStatus)

	release()

	for _, lb := range failed {
		s.awaitOperating(lb.ID, messages.Degraded)
	}
	assert.Less(t, len(sent()), 10)
	for _, call := range sent() {
		assert.LessOrEqual(t, records(call), 256)
		assert.NotContains(t, string(call.Body), "provisioning_status")
	}
	s.converge()
}

func TestOneRefusedRecordLosesNoOtherLoadBalancersHealth(t *testing.T) {
	s := running(t)
	failed, release := s.gatherFailure(12)
	bad, others := failed[0], failed[1:]
	mend := s.failing(about(bad), cloud.HTTPError(http.StatusInternalServerError))

	release()

	for _, lb := range others {
		s.awaitOperating(lb.ID, messages.Degraded)
		assert.Nil(t, s.actor("reporter:"+lb.ID).LastError, "it was blamed for another's record")
	}
	s.awaitLog("refused by Octavia")
	mend()
	s.sync(nil)
	s.converge()
}

func TestSharedHealthWithoutAnAnswerIsSentAgain(t *testing.T) {
	s := running(t)
	failed, release := s.gatherFailure(5)
	mend := s.failing(about(failed[0]), cloud.ErrHangUp)
	sent := s.record(about(failed[0]))

	release()
	s.until(func() bool { return len(sent()) > 1 }, "it is not sent again")
	mend()

	for _, lb := range failed {
		s.awaitOperating(lb.ID, messages.Degraded)
	}
}

func TestARequestOvertakesGatheredHealthButNotItsOwn(t *testing.T) {
	s := running(t)
	failed, release := s.gatherFailure(3)
	own := failed[1]
	member := own.Pools[0].Members[0]

	s.finish(own, s.Update(member.ID, cloud.Fields{"admin_state_up": false}))

	assert.Equal(t, messages.Online, s.Octavia.Status(failed[0].ID).Operating, "the others still wait")
	later := s.record(func(call cloud.Call) bool { return isStatus(call) && strings.Contains(string(call.Body), member.ID) })
	release()
	s.awaitOperating(failed[0].ID, messages.Degraded)
	s.awaitOperating(failed[2].ID, messages.Degraded)
	assert.Empty(t, later(), "older health followed the request's status")
	assert.Equal(t, messages.Offline, s.Octavia.Status(member.ID).Operating)
}

func TestGatheredHealthIsAsTheRowsHaveItWhenItIsSent(t *testing.T) {
	s := running(t)
	failed, release := s.gatherFailure(1)
	lb := failed[0]
	other := s.addController()
	other.start()
	member := lb.Pools[0].Members[0]
	s.finish(lb, other.Update(member.ID, cloud.Fields{"admin_state_up": false}))
	s.until(func() bool { return s.actor(lb.ID).StatusTree.Status == messages.Online }, "the cache lags")
	sent := s.record(about(lb))

	release()

	s.until(func() bool { return len(sent()) > 0 }, "nothing is sent")
	require.NotContains(t, string(sent()[0].Body), string(messages.Degraded))
	s.converge()
}
