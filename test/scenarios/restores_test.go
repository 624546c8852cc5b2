package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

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
	s.eventually(func(t *assert.CollectT) { assert.Empty(t, model.Audit(s.Cloud)) })
}

func TestRestoredNorthboundIsRebuiltWithoutASweep(t *testing.T) {
	for name, options := range map[string]cloud.Options{"standalone": {}, "raft": {Raft: true}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options, verifying, cloud.Settings{"ovn.ovsdb_retry_max_interval": "1"})
			s.start()
			all := s.createMany(25)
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
	all := s.createMany(25)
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
