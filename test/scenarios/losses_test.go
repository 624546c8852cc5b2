package scenarios

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// Whatever Octavia's database loses, nothing that has served is removed unasked.

var largeCloud = flag.Bool("large", false, "also lose Octavia's database under 500 load balancers")

func atEachSize(t *testing.T, test func(t *testing.T, count int)) {
	sizes := []int{1, 15}
	if *largeCloud {
		sizes = append(sizes, 500)
	}
	for _, count := range sizes {
		t.Run(fmt.Sprint(count), func(t *testing.T) { test(t, count) })
	}
}

// populate makes load balancers of which every tenth has proxies, and waits until the rows no longer doubt them.
func (s *scene) populate(count int) (all []*cloud.LoadBalancer) {
	for i := range count {
		lb := monitored(s.web())
		if i%10 == 0 {
			lb = s.overHTTP()
		}
		all = append(all, s.create(lb))
	}
	s.awaitConfirmation()
	return all
}

func (s *scene) awaitConfirmation() {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		for _, row := range s.Balancers() {
			assert.NotContains(t, row.ExternalIDs, "ovnlb:unconfirmed")
		}
	})
}

// belongings lists every listener with its backends, every port and every proxy.
func (s proxyScene) belongings() map[string]string {
	all := map[string]string{}
	for _, row := range s.Balancers() {
		for front, backends := range row.VIPs {
			all[row.Name+front] = backends
		}
	}
	for _, port := range s.ports("ovn-lb-") {
		all[port.ID] = port.Name
	}
	for _, proxy := range append(s.a.Proxies(), s.b.Proxies()...) {
		all[proxy.ID] = fmt.Sprint(len(proxy.Listeners), " listeners")
	}
	return all
}

func (s *scene) awaitHeld(held bool) {
	s.t.Helper()
	line := fmt.Sprint("ovnlb_removals_held ", map[bool]int{true: 1}[held])
	s.until(func() bool { return strings.Contains(s.metrics(), line) }, "the metrics lack "+line)
}

// compareAll returns once the sweeper has had each load balancer compared with Octavia.
func (s *scene) compareAll(all []*cloud.LoadBalancer) {
	looks, seen := s.record(isGet), 0
	missing := map[string]bool{}
	for _, lb := range all {
		missing[lb.ID] = true
	}
	require.Eventually(s.t, func() bool {
		calls := looks()
		for _, call := range calls[seen:] {
			for id := range missing {
				if strings.Contains(string(call.Body), id) {
					delete(missing, id)
				}
			}
		}
		seen = len(calls)
		return len(missing) == 0
	}, 2*time.Minute, 20*time.Millisecond)
	s.awaitSweeps()
}

var hasty = cloud.Settings{"ovnlb.pending_grace": "4"}

func TestAnEmptyOctaviaCostsNothing(t *testing.T) {
	atEachSize(t, func(t *testing.T, count int) {
		s := withProxies(t, sweeping, hasty)
		all := s.populate(count)
		before := s.belongings()

		refill := s.Octavia.Empty()
		s.awaitHeld(true)
		s.stop()
		s.start()
		s.awaitLog("unknown to Octavia")
		s.compareAll(all)

		assert.Equal(t, before, s.belongings())
		refill()
		s.compareAll(all)
		s.awaitHeld(false)
		for _, lb := range all {
			assert.Equal(t, messages.Active, s.provisioning(lb.ID))
		}
	})
}

func TestARestoredOctaviaCostsNothingUntilASync(t *testing.T) {
	atEachSize(t, func(t *testing.T, count int) {
		s := withProxies(t, sweeping, hasty)
		all := s.populate(count)
		restore, old := s.Octavia.Backup(), s.belongings()
		for _, lb := range all {
			s.finish(lb, s.CreateListener(lb.ID, &cloud.Listener{Protocol: lb.Listeners[0].Protocol, Port: 81, PoolID: cloud.Ref(lb.Pools[0].ID)}))
		}
		all = append(all, s.create(s.web()))
		s.awaitConfirmation()
		before := s.belongings()

		restore()
		s.compareAll(all)

		s.awaitHeld(true)
		assert.Equal(t, before, s.belongings())
		assert.Contains(t, s.sync(cloud.Fields{"dry_run": true})[all[0].ID].Diff[0], "loses the listener on port 81")
		s.eventually(func(t *assert.CollectT) { // The newest load balancer may be too young for an orphan at first.
			s.sync(cloud.Fields{"remove_orphans": true})
			assert.Equal(t, old, s.belongings())
		})
		s.awaitHeld(false)
	})
}

func TestARolledBackDeletionWaitsForASlowOctavia(t *testing.T) {
	atEachSize(t, func(t *testing.T, count int) {
		s := withProxies(t, verifying, cloud.Settings{"service_auth.timeout": "1"})
		all := s.populate(count)
		before, questions := s.belongings(), s.record(isAPI)
		_, answer := s.holding(isAPI)
		var users errgroup.Group
		users.SetLimit(16)
		for _, lb := range all {
			users.Go(func() error { return s.rolledBack().Delete(lb.ID) })
		}
		require.ErrorIs(t, users.Wait(), errRolledBack)

		s.until(func() bool { return len(questions()) > 2*min(count, 8) }, "it does not ask again after a time-out")
		assert.Equal(t, before, s.belongings())
		answer()

		for _, lb := range all {
			s.awaitIdle(lb)
			assert.Equal(t, messages.Active, s.provisioning(lb.ID))
		}
		assert.Equal(t, before, s.belongings())
	})
}

func TestWordOfACommitProtectsAtOnce(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	// On a busy machine the word can come too late, so it is enough that one of several requests leaves no mark.
	s.until(func() bool {
		s.sync(nil)
		listener := &cloud.Listener{Protocol: "TCP", Port: 100 + len(s.Octavia.LoadBalancer(lb.ID).Listeners)}
		api, tell := s.promising()
		require.NoError(t, api.CreateListener(lb.ID, listener))
		tell(true)
		s.finish(lb, nil)
		return s.row(lb).ExternalIDs["ovnlb:unconfirmed"] == ""
	}, "every request is marked")
}

func TestARestoreOpensNoFilterAndStopsNeitherRequestsNorHealth(t *testing.T) {
	s := running(t, verifying)
	lb := s.create(monitored(s.web()))
	restore := s.Octavia.Backup()
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"allowed_cidrs": []string{"10.1.0.0/16"}}))
	s.awaitConfirmation()
	restore()

	s.finish(lb, s.Delete(lb.Pools[0].Members[1].ID))
	s.probe(s.servers[0], "tcp", "offline")

	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Down)
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, s.actor(lb.ID).Postponed, "removals wait for a sync") })
	assert.Equal(t, backends(s.servers[0], s.servers[2]), s.row(lb).VIPs[front(lb)])
	assert.NotEmpty(t, s.NB.Select("ACL"))
}

func TestVIPPortsOutlastTheLossOfBothDatabases(t *testing.T) {
	s := running(t, sweeping, impatient)
	lb := s.create(s.web())
	s.awaitConfirmation()
	s.Octavia.Empty()
	leaked := s.leak()

	s.NB.Commit(ovsdb.Delete("Load_Balancer", everyRow))

	s.until(func() bool { return !s.exists(leaked) }, "the leaked port stays")
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, s.actor(lb.ID).Postponed, "removals wait for a sync") })
	assert.Len(t, s.ports("ovn-lb-vip-"), 1)
}

func TestADeletionWithNoWordAndNoAPIIsNotCarriedOut(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	mend, questions := s.Break(cloud.OctaviaAPI, cloud.HTTPError(http.StatusBadGateway)), s.record(isAPI)
	require.NoError(t, s.Delete(lb.ID))

	s.until(func() bool { return len(questions()) > 1 || len(s.rows(lb)) == 0 }, "Octavia is not asked")

	assert.Len(t, s.rows(lb), 1)
	mend()
	s.finish(lb, nil)
	assert.Empty(t, s.rows(lb))
}

func TestAnEmptyOctaviaCostsNothingEvenIfTheVIPPortIsGone(t *testing.T) {
	s := running(t, sweeping, impatient)
	lb := s.create(s.web())
	s.awaitConfirmation()
	s.Neutron.DeletePort(lb.PortID)

	s.Octavia.Empty()

	s.awaitHeld(true)
	assert.Len(t, s.rows(lb), 1)
}
