package scenarios

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func outcomes(results map[string]cloud.Synced) map[string]string {
	byID := map[string]string{}
	for id, result := range results {
		byID[id] = result.Outcome
	}
	return byID
}

func TestSyncKeepsItsFiltersOnEveryPage(t *testing.T) {
	s := newScene(t, cloud.Options{PageSize: 2})
	s.start()
	var ours, theirs []*cloud.LoadBalancer
	want := map[string]string{}
	for range 3 {
		lb := s.web()
		lb.ProjectID = "ours"
		ours, theirs = append(ours, s.create(lb)), append(theirs, s.create(s.web()))
		want[lb.ID] = "changed"
	}
	s.NB.Commit(ovsdb.Delete("Load_Balancer", ovsdb.Equal("protocol", "tcp")))

	assert.Equal(t, want, outcomes(s.sync(cloud.Fields{"filters": cloud.Fields{"project_id": "ours"}})))
	assert.Len(t, s.Balancers(), len(ours))

	assert.Equal(t, map[string]string{theirs[1].ID: "changed"}, outcomes(s.sync(cloud.Fields{"ids": []string{theirs[1].ID}})))
	assert.Len(t, s.Balancers(), len(ours)+1)

	_, err := s.Sync(cloud.Fields{"ids": []string{"unknown"}})
	assertRefused(t, err, "not_found", "unknown")
}

func TestDryRunShowsWhatASyncThenDoes(t *testing.T) {
	s := newScene(t, cloud.Options{})
	lb := s.inherited(monitored(s.web()), func(row ovsdb.Row) { row["vips"] = ovsdb.Map{} })
	s.start()
	s.awaitRest(lb.ID)
	witness := s.Witness()
	changes := s.record(func(call cloud.Call) bool { return isStatus(call) || toNeutron(http.MethodPost, "")(call) })

	dry := s.sync(cloud.Fields{"dry_run": true})[lb.ID]

	assert.Equal(t, "changed", dry.Outcome)
	assert.Contains(t, strings.Join(dry.Diff, "\n"), backends(s.servers[:2]...))
	assert.Contains(t, dry.Diff, "create port ovn-lb-hm-"+s.home.ID)
	assert.Zero(t, witness.Writes())
	assert.Empty(t, changes())

	assert.Equal(t, "changed", s.sync(nil)[lb.ID].Outcome)
	s.converge()
}

func TestDryRunShowsNothingForAHealthyLoadBalancerOnOldNeutron(t *testing.T) {
	s := newScene(t, cloud.Options{OldNeutron: true})
	s.start()
	lb := s.create(monitored(s.web()))

	dry := s.sync(cloud.Fields{"dry_run": true})[lb.ID]

	assert.Equal(t, "unchanged", dry.Outcome)
	assert.Empty(t, dry.Diff)
}

func TestOrphansGoOnlyOnRequestAndPortForwardingNever(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping, impatient)
	orphan, living := s.inherited(s.web()), s.inherited(s.web())
	require.NoError(t, s.Octavia.Merge(orphan.Report(messages.Status{Provisioning: messages.Deleted})))
	forwarding := "pf-floatingip-" + cloud.NewID() + "-tcp"
	s.insertRow(ovsdb.Row{
		"name": forwarding, "protocol": "tcp", "vips": ovsdb.Map{"203.0.113.9:22": "10.1.0.9:22"},
		"external_ids": ovsdb.Map{"neutron:device_owner": "port_forwarding_plugin"},
	})
	before := s.Balancers(cloud.Named(forwarding))
	s.start()

	s.awaitLog("unknown to Octavia")
	assert.Equal(t, map[string]string{orphan.ID: "orphan", living.ID: "changed"}, outcomes(s.sync(nil)))
	assert.Equal(t, "orphan", s.sync(cloud.Fields{"remove_orphans": true, "dry_run": true})[orphan.ID].Outcome)
	require.Len(t, s.rows(orphan), 1)

	assert.Equal(t, map[string]string{orphan.ID: "removed", living.ID: "unchanged"}, outcomes(s.sync(cloud.Fields{"remove_orphans": true})))
	assert.Equal(t, before, s.Balancers(cloud.Named(forwarding)))
	s.converge()
}

func TestSyncRemovesNothingThatItMayNotSee(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	s.Octavia.ShowOneProject(true)

	result := s.sync(cloud.Fields{"remove_orphans": true})[lb.ID]

	assert.Equal(t, "failed", result.Outcome)
	assert.Contains(t, result.Error, "read every project")
	assert.Len(t, s.rows(lb), 1)
}

func TestSyncLeavesAnOperationUnderWayAlone(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	require.NoError(t, s.Unattended().Delete(lb.Pools[0].ID))

	assert.Equal(t, "busy", s.sync(nil)[lb.ID].Outcome)

	assert.Equal(t, messages.PendingDelete, s.provisioning(lb.Pools[0].ID))
	assert.Len(t, s.row(lb).VIPs, 1)
}
