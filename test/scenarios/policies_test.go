package scenarios

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/agents"
	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// withPolicies describes a load balancer whose listener has that many, each with one rule.
func (s *scene) withPolicies(count int) *cloud.LoadBalancer {
	lb := s.overHTTP()
	for i := range count {
		lb.Listeners[0].Policies = append(lb.Listeners[0].Policies, &cloud.Policy{Rules: []*cloud.Rule{{Value: fmt.Sprint("/", i)}}})
	}
	return lb
}

func l7Records(call cloud.Call) []cloud.Record {
	report := call.Report()
	return append(report[messages.KindRule], report[messages.KindPolicy]...)
}

// assertEachReleasedOnce checks that the calls have one provisioning status for each of the objects, and the load balancer's last.
func assertEachReleasedOnce(t *testing.T, lb *cloud.LoadBalancer, calls []cloud.Call) {
	t.Helper()
	released := map[string]int{}
	for _, call := range calls {
		ended := released[lb.ID] > 0
		for _, records := range call.Report() {
			for _, record := range records {
				if record.Provisioning != "" {
					released[record.ID]++
					require.False(t, ended, "a provisioning status follows the load balancer's")
				}
			}
		}
	}
	for node := range lb.Nodes {
		require.Equal(t, 1, released[node.ID], "statuses for %s %s", node.Kind, node.ID)
	}
}

func TestCallsOfAComparisonDoNotGrowWithThePolicies(t *testing.T) {
	s := withProxies(t)
	calls := func(policies int) int {
		lb := s.create(s.withPolicies(policies))
		s.awaitProxies(lb, s.a, s.b)
		s.until(func() bool { return s.sync(nil)[lb.ID].Outcome == "unchanged" }, "the load balancer does not come to rest")
		made := s.record(func(call cloud.Call) bool { return isAPI(call) || isGet(call) })
		assert.Equal(t, "unchanged", s.sync(nil)[lb.ID].Outcome)
		count := len(made())
		s.finish(lb, s.Delete(lb.ID))
		s.awaitIdle(lb)
		return count
	}

	assert.InDelta(t, calls(3), calls(200), 1, "the policy written last may also be the listener's last")
}

func TestAThousandPoliciesAreReportedInShortMessages(t *testing.T) {
	s := withProxies(t)
	lb, reports := s.withPolicies(1000), s.record(isStatus)

	s.create(lb)
	assertEachReleasedOnce(t, lb, reports())

	changes, rule := s.record(isStatus), lb.Listeners[0].Policies[500].Rules[0]
	s.finish(lb, s.Update(rule.ID, cloud.Fields{"value": "/other"}))
	written := 0
	for _, call := range changes() {
		written += len(l7Records(call))
	}
	assert.Equal(t, 2, written, "only the rule and its policy need a status")

	deletion := s.record(isStatus)
	s.finish(lb, s.Delete(lb.ID))
	assertEachReleasedOnce(t, lb, deletion())
	for _, call := range reports() {
		require.LessOrEqual(t, len(l7Records(call)), 32)
	}
}

// slowL7 makes Octavia take this long for each status of a policy or a rule.
func (s *scene) slowL7(each time.Duration) {
	s.Intercept(func(call cloud.Call, serve func()) error {
		<-time.After(time.Duration(len(l7Records(call))) * each)
		serve()
		return nil
	})
}

func TestReportThatOutlastsPendingGraceIsNotTakenOver(t *testing.T) {
	const grace = 3 * time.Second
	patient := cloud.Settings{"ovnlb.pending_grace": fmt.Sprint(grace.Seconds())}
	s, fleet := withFleet(t, sweeping, patient)
	other := s.addController(patient)
	other.Configure(fleet.Listen())
	other.Provider = messages.ProviderOVNLB
	other.start()
	fleet.Add("a")
	s.awaitLive("a")
	s.until(func() bool {
		var state agents.State
		return other.Get("/v1/agents", &state) == nil && len(state.Agents) > 0 && state.Agents[0].Presence == messages.AgentLive
	}, "the agent does not reach the other daemon")
	s.slowL7(grace / 150)
	lb, reports := s.withPolicies(150), s.record(isStatus)

	s.finish(lb, other.CreateLoadBalancer(lb)) // The first daemon holds the lock, and sweeps.

	assertEachReleasedOnce(t, lb, reports())
}

func TestInterruptedReportGoesOnWhereItStopped(t *testing.T) {
	s := withProxies(t, verifying)
	var messagesSeen atomic.Int64
	s.Intercept(func(call cloud.Call, serve func()) error {
		serve()
		if len(l7Records(call)) > 0 && messagesSeen.Add(1) == 3 {
			return cloud.ErrHangUp
		}
		return nil
	})
	lb, reports := s.withPolicies(100), s.record(isStatus)

	s.create(lb)

	assert.Greater(t, messagesSeen.Load(), int64(3))
	assertEachReleasedOnce(t, lb, reports())
}

func TestAllRulesThatNoProxyTookAreActiveOnceTheyAreServed(t *testing.T) {
	s := withProxies(t, impatient, verifying)
	s.shapeBoth(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	lb := s.withPolicies(40)
	s.finish(lb, s.CreateLoadBalancer(lb))
	await := func(want messages.Provisioning) {
		t.Helper()
		s.eventually(func(t *assert.CollectT) {
			for _, policy := range lb.Listeners[0].Policies {
				require.Equal(t, want, s.provisioning(policy.Rules[0].ID))
			}
		})
	}
	await(messages.Failed)

	s.shapeBoth(nil)

	await(messages.Active)
}

func TestOneComparisonFindsTheRulesThatAnInterruptedReportLeftInError(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.withPolicies(40))
	last := cloud.Record{ID: lb.Listeners[0].Policies[39].Rules[0].ID, Status: messages.Status{Provisioning: messages.Failed}}
	require.NoError(t, s.Octavia.Merge(cloud.Report{messages.KindRule: {last}}))

	s.finish(lb, s.Update(lb.Listeners[0].Policies[0].Rules[0].ID, cloud.Fields{"value": "/other"}))

	s.until(func() bool { return s.provisioning(last.ID) == messages.Active }, "it stays in ERROR")
}

func TestComparisonMendsTheOperatingStatusOfPoliciesAndTheirRules(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.withPolicies(50))
	require.NoError(t, s.Octavia.Merge(lb.Report(messages.Status{Operating: messages.Offline})))

	s.sync(nil)

	for _, policy := range lb.Listeners[0].Policies {
		s.awaitOperating(policy.ID, messages.Online)
		s.awaitOperating(policy.Rules[0].ID, messages.Online)
	}
}
