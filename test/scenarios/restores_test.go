package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

const removalLimit = 20

var everyRow = ovsdb.Condition{"name", "!=", "no row has this name"}

func (s *scene) createMany(count int) (all []*cloud.LoadBalancer) {
	for range count {
		all = append(all, s.create(s.web()))
	}
	return all
}

func (c *controller) metrics() string {
	text, _ := c.Send("GET", "/metrics", nil)
	return string(text)
}

// awaitRight waits until the cloud matches the model, without the help of a sync.
func (s *scene) awaitRight() {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.Empty(t, model.Audit(s.Cloud, messages.Features{})) })
}

// forgetRequests restarts the daemon, to which a recent request that Octavia lacks is just rolled back.
func (s *scene) forgetRequests() {
	s.converge()
	s.stop()
	s.start()
}

func TestRestoreOfOctaviaRemovesNoMoreThanTheLimitUntilASync(t *testing.T) {
	s := running(t, sweeping)
	all := s.createMany(removalLimit + 5)
	restore := s.Octavia.Backup()
	for _, lb := range all {
		s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	}
	s.forgetRequests()
	serving := func() (count int) {
		for _, row := range s.Balancers() {
			for _, members := range row.VIPs {
				count += strings.Count(members, backends(s.servers[2]))
			}
		}
		return count
	}

	restore()

	s.until(func() bool { return strings.Contains(s.metrics(), "ovnlb_removals_held 1") }, "removals are not held")
	s.stop()
	s.start() // which must not start the count again
	for _, lb := range all {
		looks := s.record(func(call cloud.Call) bool { return isGet(call) && strings.Contains(string(call.Body), lb.ID) })
		s.until(func() bool { return len(looks()) > 0 }, "it is not compared")
	}
	assert.Contains(t, []int{5, 6, 7}, serving(), "the stop may have cut two removals short")

	s.sync(nil)
	assert.Zero(t, serving())
	s.until(func() bool { return strings.Contains(s.metrics(), "ovnlb_removals_held 0") }, "removals stay held")
}

func TestHeldRemovalsStopNeitherRequestsNorHealth(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(monitored(s.web()))
	restore := s.Octavia.Backup()
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	s.forgetRequests()
	s.NB.Commit(ovsdb.Update("NB_Global", everyRow, ovsdb.Row{"external_ids": ovsdb.Map{"ovnlb:removals_held": "true"}}))
	s.until(func() bool { return strings.Contains(s.metrics(), "ovnlb_removals_held 1") }, "removals are not held")
	restore()

	s.finish(lb, s.Delete(lb.Pools[0].Members[1].ID))
	s.probe(s.servers[0], "tcp", "offline")

	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Down)
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, s.actor(lb.ID).Postponed, "removals wait for a sync") })
	assert.Equal(t, backends(s.servers[0], s.servers[2]), s.row(lb).VIPs[front(lb)])
}

func TestRestoredNorthboundIsRebuiltWithoutASweepOrALimit(t *testing.T) {
	for name, options := range map[string]cloud.Options{"standalone": {}, "raft": {Raft: true}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options, verifying, cloud.Settings{"ovn.ovsdb_retry_max_interval": "1"})
			s.start()
			all := s.createMany(removalLimit + 5)
			restore := s.NB.Servers.Backup()
			for _, lb := range all {
				s.finish(lb, s.ReplaceMembers(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
			}
			s.converge()

			restore()

			s.awaitRight()
			assert.Contains(t, s.metrics(), "ovnlb_removals_held 0")
		})
	}
}

func TestNorthboundRestoredWhileTheDaemonWasDownIsRebuilt(t *testing.T) {
	s := running(t, verifying)
	all := s.createMany(removalLimit + 5)
	restore := s.NB.Servers.Backup()
	for _, lb := range all {
		s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))
	}
	s.converge()
	s.stop()

	restore()
	s.start()

	s.awaitRight()
}

func TestRequestOnAWipedNorthboundEndsServing(t *testing.T) {
	s := newScene(t, cloud.Options{}, verifying, cloud.Settings{"ovn.ovsdb_retry_max_interval": "1"})
	rebuildByNeutron := s.NB.Servers.Backup()
	s.start()
	asked, quiet := s.create(s.web()), s.create(s.web())
	s.converge()
	s.NB.Commit(ovsdb.Delete("Logical_Switch", everyRow), ovsdb.Delete("Logical_Router", everyRow), ovsdb.Delete("Load_Balancer", everyRow))

	require.NoError(t, s.CreateMember(asked.Pools[0].ID, s.servers[2].Member(backendPort)))
	s.until(func() bool {
		return s.provisioning(asked.ID) != messages.PendingUpdate || s.actor(asked.ID).Postponed != ""
	}, "the request is not tried")
	rebuildByNeutron()

	s.finish(asked, nil)
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, messages.Active, s.provisioning(asked.ID))
		for lb, members := range map[*cloud.LoadBalancer]string{asked: backends(s.servers...), quiet: backends(s.servers[:2]...)} {
			if rows := s.rows(lb); assert.Len(t, rows, 1) {
				assert.Equal(t, members, rows[0].VIPs[front(lb)])
				assert.Contains(t, rows[0].Networks, s.home.NetworkID)
			}
		}
	})
}
