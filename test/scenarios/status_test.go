package scenarios

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

var octavias = map[string]cloud.Options{"Octavia 11": {OldOctavia: true}, "Octavia 19": {}}

func TestEveryRequestSurvivesAStatusThatBeatsTheCommit(t *testing.T) {
	for name, options := range octavias {
		t.Run(name, func(t *testing.T) { everyRequestWithASlowCommit(t, newScene(t, options)) })
	}
}

func everyRequestWithASlowCommit(t *testing.T, s *scene) {
	s.start()
	slow := s.API
	slow.Driver = func(method string, result any, args ...any) error {
		statuses := s.record(isStatus)
		err := s.Driver(method, result, args...)
		if method != "create_vip_port" {
			s.until(func() bool { return len(statuses()) > 0 }, "no status came during the transaction")
		}
		if strings.HasSuffix(method, "_delete") {
			assert.True(t, isBarrier(statuses()[0]), "%s is reported before Octavia has committed it", method)
		}
		return err
	}
	lb, listener, pool := s.home.LoadBalancer(), &cloud.Listener{Protocol: "TCP", Port: 80}, &cloud.Pool{Protocol: "TCP"}
	member, monitor := s.servers[0].Member(backendPort), &cloud.Monitor{}

	s.finish(lb, slow.CreateLoadBalancer(lb))
	s.finish(lb, slow.CreateListener(lb.ID, listener))
	pool.ListenerID = listener.ID
	s.finish(lb, slow.CreatePool(lb.ID, pool))
	s.finish(lb, slow.CreateMember(pool.ID, member))
	s.finish(lb, slow.CreateMonitor(pool.ID, monitor))
	s.finish(lb, slow.ReplaceMembers(pool.ID, s.servers[0].Member(backendPort), s.servers[1].Member(backendPort)))
	s.converge()
	objects := []string{member.ID, monitor.ID, pool.ID, listener.ID, lb.ID}
	for _, id := range objects {
		s.finish(lb, slow.Update(id, cloud.Fields{"admin_state_up": false}))
	}
	s.converge()
	for _, id := range objects {
		s.finish(lb, slow.Delete(id))
	}
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
	s.converge()
}

func TestStatusThatCollidesInOctaviasDatabaseIsSentAgainWithoutARecovery(t *testing.T) {
	for name, failure := range map[string]error{"on a quota": cloud.ErrProjectBusy, "on another row": cloud.ErrCollision} {
		t.Run(name, func(t *testing.T) {
			s := running(t)
			lb := s.create(s.web())
			var collisions atomic.Int64
			s.failing(func(call cloud.Call) bool { return isRelease(call) && collisions.Add(1) <= 5 }, failure)
			looks := s.record(isGet)

			s.finish(lb, s.Delete(lb.ID))

			assert.Empty(t, looks())
		})
	}
}

func TestStatusIsRetriedUntilItHolds(t *testing.T) {
	for name, failure := range map[string]error{"refused": cloud.HTTPError(http.StatusInternalServerError), "unanswered": cloud.ErrHangUp} {
		t.Run(name, func(t *testing.T) {
			s := running(t)
			lb := s.create(s.web())
			mend := s.Break(cloud.StatusSocket, failure)
			before := s.Calls(cloud.StatusSocket)
			require.NoError(t, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
			s.until(func() bool { return s.Calls(cloud.StatusSocket) > before+1 }, "no retry")

			mend()

			s.finish(lb, nil)
			s.converge()
		})
	}
}

// A second ACTIVE would release whatever operation had begun since the first.
func TestStatusWithALostReplyIsNotRepeatedOverTheNextOperation(t *testing.T) {
	for name, next := range map[string]func(cloud.API, *cloud.Member) error{
		"of another kind": func(api cloud.API, m *cloud.Member) error { return api.Delete(m.ID) },
		"just like it":    func(api cloud.API, m *cloud.Member) error { return api.Update(m.ID, cloud.Fields{"name": "again"}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cloud.Options{})
			s.spawn()
			lb := s.create(s.web())
			member := lb.Pools[0].Members[0]
			looks := s.record(func(call cloud.Call) bool { return strings.HasSuffix(call.URL, lb.ID+"/status") })
			releases := s.record(isRelease)
			s.Intercept(func(call cloud.Call, serve func()) error {
				if serve(); isRelease(call) && next(s.Unattended(), member) == nil {
					return cloud.ErrHangUp
				}
				return nil
			})

			require.NoError(t, s.Update(member.ID, cloud.Fields{"admin_state_up": false}))

			s.until(func() bool { return len(looks()) >= 2 }, "Octavia is not asked before and after the barrier")
			s.awaitRest(lb.ID, "reporter:"+lb.ID)
			assert.Len(t, releases(), 1)
			assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID))
		})
	}
}

func TestRequestWithALostReplyHasNoClaimOnceAnotherHasFollowed(t *testing.T) {
	for _, through := range []string{"the same controller", "another"} {
		t.Run(through, func(t *testing.T) {
			s := running(t, verifying)
			next := s.controller
			if through == "another" {
				next = s.addController()
				next.start()
			}
			_, answer := s.holding(func(call cloud.Call) bool { return call.Service == cloud.OctaviaAPI })
			lb := s.create(s.web())
			member := lb.Pools[0].Members[0]
			mend := s.Intercept(func(call cloud.Call, serve func()) error {
				if serve(); isRelease(call) {
					return cloud.ErrHangUp
				}
				return nil
			})
			s.finish(lb, s.Update(member.ID, cloud.Fields{"admin_state_up": false}))
			mend()
			s.finish(lb, next.Update(member.ID, cloud.Fields{"admin_state_up": true}))
			require.NoError(t, s.Unattended().Update(member.ID, cloud.Fields{"name": "on a host that is slow"}))

			answer()

			s.awaitIdle(lb)
			assert.Equal(t, messages.PendingUpdate, s.provisioning(member.ID))
		})
	}
}

func TestStatusOfARolledBackRequestDoesNotReleaseTheNext(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	atBarrier, passBarrier := s.holding(isBarrier)
	_, answerNeutron := s.holding(toNeutron(http.MethodGet, s.routed.ID))
	doomed := s.API
	doomed.BeforeCommit = func() error { return assert.AnError }
	require.ErrorIs(t, doomed.Update(lb.Pools[0].ID, cloud.Fields{"name": "rolled back"}), assert.AnError)
	s.await(atBarrier)
	require.NoError(t, s.CreateMember(lb.Pools[0].ID, s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort)))

	passBarrier()
	s.until(func() bool { return s.actor("reporter:"+lb.ID).State != "reporting" }, "the reporter does not go on")

	assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID))
	answerNeutron()
	s.converge()
}

// The update changes nothing in OVN, so only the takeover itself can make the slower one's guard fail.
func TestOnlyOneOfTwoControllersTakesAnOperationOver(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	faster, slower := s.addController(verifying), s.addController(verifying)
	faster.start()
	slower.start()
	require.NoError(t, s.Unattended().Update(lb.Pools[0].ID, cloud.Fields{"name": "on a host that is lost"}))
	s.Octavia.Age(lb.ID, longAgo)
	var first atomic.Bool
	atBarrier, passBarrier := s.holding(func(call cloud.Call) bool { return isBarrier(call) && !first.Swap(true) })
	releasing, release := s.holding(isRelease)
	releases := s.record(isRelease)
	var syncs errgroup.Group
	var synced atomic.Bool
	syncs.Go(func() (err error) {
		defer synced.Store(true)
		for err == nil && !first.Load() { // a daemon that has just started takes nothing over
			_, err = slower.Sync(nil)
		}
		return err
	})
	s.await(atBarrier)
	syncs.Go(func() error { _, err := faster.Sync(nil); return err })
	s.await(releasing)

	passBarrier()

	s.until(func() bool { return synced.Load() || len(releases()) > 1 }, "the slower one neither acts nor gives up")
	release()
	require.NoError(t, syncs.Wait())
	assert.Len(t, releases(), 1)
	s.converge()
}

func TestAStatusThatWaitedForTheDriverAgentIsDroppedAfterATakeover(t *testing.T) {
	s := running(t, cloud.Settings{"ovnlb.pending_grace": "86400"}) // so that the status cannot expire by age
	lb := s.create(s.web())
	other := s.addController(verifying)
	other.start()
	waitsFor := func(work string) func() bool {
		return func() bool { return strings.HasPrefix(s.actor(lb.ID).Postponed, work) }
	}
	startAgent := s.StopDriverAgent()
	require.NoError(t, s.Update(lb.Pools[0].ID, cloud.Fields{"name": "applied, and not reported"}))
	s.until(waitsFor("a status"), "the request is not applied")

	s.Octavia.Age(lb.ID, longAgo)
	s.until(func() bool { // a daemon that has just started takes nothing over
		_, err := other.Sync(nil)
		return err == nil && s.provisioning(lb.ID) == messages.Active
	}, "the other daemon does not take over")
	s.until(waitsFor("the comparison"), "the first daemon keeps its status")
	require.NoError(t, s.Unattended().CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	startAgent()

	s.awaitIdle(lb)
	assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID), "the next operation is not done")
}

func TestDeletingAPoolReportsActiveOnceAtTheEnd(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	pool, statuses := lb.Pools[0], s.record(isStatus)

	s.finish(lb, s.Delete(pool.ID))
	s.converge()

	var deleted []string
	releases := 0
	for _, call := range statuses() {
		for kind, records := range call.Report() {
			for _, record := range records {
				if record.Provisioning == messages.Deleted {
					deleted = append(deleted, record.ID)
				} else if kind == messages.KindLoadBalancer && record.Provisioning == messages.Active {
					releases++
				}
			}
		}
		if releases > 0 {
			assert.ElementsMatch(t, []string{pool.ID, pool.Monitor.ID, pool.Members[0].ID, pool.Members[1].ID}, deleted)
		}
	}
	assert.Equal(t, 1, releases)
}

func TestHundredsOfMembersCostOneTransactionAndOneStatus(t *testing.T) {
	s := running(t)
	lb, witness := s.create(s.web()), s.Witness()
	var members []*cloud.Member
	for _, server := range s.Neutron.AddServers(s.routed, 300) {
		members = append(members, server.Member(backendPort))
	}
	for _, request := range []func() error{
		func() error { return s.ReplaceMembers(lb.Pools[0].ID, members...) },
		func() error { return s.Delete(lb.ID) },
	} {
		writes, statuses := witness.Writes(), s.record(isStatus)
		s.finish(lb, request())

		assert.Equal(t, writes+1, witness.Writes())
		assert.Len(t, slices.DeleteFunc(statuses(), isBarrier), 1)
		s.converge()
	}
}

func isBarrier(call cloud.Call) bool {
	report := call.Report()
	own := report[messages.KindLoadBalancer]
	return len(report) == 1 && len(own) == 1 && own[0].Provisioning == ""
}

func isRelease(call cloud.Call) bool { return isStatus(call) && !isBarrier(call) }

func TestRenamingKeepsWhatOctaviaLeavesOutOfTheOldObject(t *testing.T) {
	s := running(t)
	lb := s.web()
	lb.Listeners[0].AllowedCIDRs, lb.Pools[0].Persistence = []string{"10.1.0.0/16"}, &cloud.Persistence{Type: "SOURCE_IP"}
	s.create(lb)
	before, filters := s.row(lb), s.NB.Select("ACL")

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"name": "renamed"}))
	s.finish(lb, s.Update(lb.Pools[0].ID, cloud.Fields{"name": "renamed"}))

	assert.Equal(t, before, s.row(lb))
	assert.NotEmpty(t, filters)
	assert.ElementsMatch(t, filters, s.NB.Select("ACL"))
}
