package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

// These are controllers that are half alive, or that differ from each other.

// awaitNoWrites waits until so many rounds of sweeps have passed without a write to Northbound.
func (s *scene) awaitNoWrites(rounds int) {
	s.t.Helper()
	witness, deadline := s.Witness(), time.Now().Add(ovsdbtest.Patience)
	for before := -1; witness.Writes() != before; {
		require.True(s.t, time.Now().Before(deadline), "the writes do not cease")
		before = witness.Writes()
		for range rounds {
			s.awaitSweeps()
		}
	}
}

func TestLockHolderWithoutItsDriverAgentLeavesHealthToAnother(t *testing.T) {
	s := running(t, sweeping, cloud.Settings{"ovnlb.sweep_interval": "0.5"})
	lb := s.create(monitored(s.web()))
	member := lb.Pools[0].Members[0].ID
	s.converge()
	s.addController(sweeping).start()

	startAgent := s.StopDriverAgent()
	s.probe(s.servers[0], "tcp", "offline")

	s.awaitOperating(member, messages.Down)
	s.eventually(func(t *assert.CollectT) {
		assert.ErrorContains(t, s.Get("/readyz", nil), "cannot use octavia-driver-agent")
		assert.Contains(t, s.metrics(), `ovnlb_lock_unfit{database="southbound"} 1`)
	})

	s.probe(s.servers[0], "tcp", "online")
	s.awaitOperating(member, messages.Online)
	reports, queued := s.record(about(lb)), func() bool { return s.actor("reporter:"+lb.ID).State != "" }
	require.True(t, queued(), "a reporter retires only when it has nothing left to send")
	startAgent()
	s.AwaitReady()
	s.until(func() bool { return !queued() }, "the old report stays queued")
	require.NotEmpty(t, reports())
	for _, report := range reports() {
		assert.NotContains(t, string(report.Body), "ERROR", "its queued report must not undo the newer status")
	}
}

func TestLockHolderWhoseCredentialsAreRefusedLeavesTakeoverToAnother(t *testing.T) {
	s := running(t, sweeping, cloud.Settings{"service_auth.password": "expired"})
	s.addController(sweeping).start()
	lb := s.web()

	require.NoError(t, s.Unattended().CreateLoadBalancer(lb))
	s.Octavia.Age(lb.ID, longAgo)

	s.finish(lb, nil)
	assert.ErrorContains(t, s.Get("/readyz", nil), "cannot use Octavia's API")
}

func TestOnlyDaemonKeepsFollowingHealthThoughItIsUnfit(t *testing.T) {
	s := running(t, sweeping)
	lb := s.create(monitored(s.web()))
	s.StopDriverAgent()
	s.until(func() bool { return !s.Ready() }, "it does not notice")
	before := s.row(lb).ExternalIDs["neutron:member_status"]

	s.probe(s.servers[0], "tcp", "offline")

	s.until(func() bool { return s.row(lb).ExternalIDs["neutron:member_status"] != before }, "health is not followed")
}

// The test stands in for a release that wants other rows.
func TestDaemonLeavesOutAWriteThatAnotherKeepsUndoing(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))

	s.until(func() bool {
		if len(s.row(lb).Routers) > 0 {
			s.NB.Commit(ovsdb.Update("Logical_Router", cloud.Named(cloud.OVNName(s.router)), ovsdb.Row{"load_balancer": ovsdb.Set[string]{}}))
		}
		return strings.Contains(s.actor(lb.ID).Postponed, "keeps undoing it")
	}, "the writes do not cease")

	s.probe(s.servers[1], "tcp", "offline")
	s.awaitOperating(lb.ID, messages.Degraded)
}

func TestRecordOfALaterReleaseIsKeptAndStopsNothing(t *testing.T) {
	for name, version := range map[string]int{"more fields": 1, "a later version": 2} {
		t.Run(name, func(t *testing.T) {
			s := running(t, verifying)
			lb := s.create(monitored(s.web()))
			s.converge()
			member := lb.Pools[0].Members[0].ID
			ids := s.row(lb).ExternalIDs
			var record map[string]any
			require.NoError(t, json.Unmarshal([]byte(ids["ovnlb:record"]), &record))
			record["v"], record["later"] = version, "kept"
			text, err := json.Marshal(record)
			require.NoError(t, err)
			ids["ovnlb:record"] = string(text)
			s.NB.Commit(ovsdb.Update("Load_Balancer", cloud.Named(lb.ID), ovsdb.Row{"external_ids": ovsdb.Map(ids)}))

			s.probe(s.servers[0], "tcp", "offline")
			s.awaitOperating(member, messages.Down)
			s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))

			assert.Equal(t, messages.Active, s.provisioning(lb.ID))
			assert.Contains(t, s.row(lb).VIPs[front(lb)], backends(s.servers[2]))
			require.NoError(t, json.Unmarshal([]byte(s.row(lb).ExternalIDs["ovnlb:record"]), &record))
			assert.Contains(t, s.row(lb).ExternalIDs["ovnlb:record"], `"later":"kept"`)
			assert.EqualValues(t, version, record["v"])
		})
	}
}
