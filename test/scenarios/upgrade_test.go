package scenarios

import (
	"context"
	"flag"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

var (
	earlierBinary = flag.String("earlier", "", "the ovnlb binary of an earlier release, to upgrade from and roll back to")
	laterBinary   = flag.String("later", "", "the ovnlb binary to upgrade to")
)

// Three controllers change their binary one at a time while users work. Every second change is a
// kill, so that each release also has to finish what the other left in the journal.
func TestUpgradeAndRollbackUnderRequests(t *testing.T) {
	if *earlierBinary == "" || *laterBinary == "" {
		t.Skip("needs two binaries: run make upgrade")
	}
	settings := cloud.Settings{"ovnlb.sweep_interval": "0.3", "ovnlb.settle_time": "0.5"}
	s := newScene(t, cloud.Options{}, settings)
	fleet := []*controller{s.controller, s.addController(settings), s.addController(settings)}
	processes := make([]*cloud.Process, len(fleet))
	for i, c := range fleet {
		processes[i] = c.Serve(*earlierBinary, &c.log)
		c.AwaitReady()
	}
	var accepted atomic.Int64
	witness := s.Witness()
	s.probe(s.servers[0], "tcp", "online")
	s.probe(s.servers[1], "tcp", "offline")

	for _, binary := range []string{*laterBinary, *earlierBinary} {
		for i, c := range fleet {
			stopWorking := s.keepWorking(fleet, &accepted)
			processes[i].Stop([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[i%2])
			processes[i] = c.Serve(binary, &c.log)
			c.AwaitReady()
			stopWorking()

			s.eventually(func(t *assert.CollectT) {
				for _, lb := range s.Octavia.LoadBalancers() {
					assert.Empty(t, model.Unreleased(lb))
					assert.Empty(t, model.Stored(lb, s.rows(lb)))
				}
			})
			s.awaitNoWrites(1)
		}
	}
	assert.Empty(t, witness.Duplicates())
	t.Log(accepted.Load(), " requests")
}

// keepWorking has users build load balancers through any controller, and checks that each accepted
// request is done. It returns once they are under way, and stop lets them make some more.
func (s *scene) keepWorking(fleet []*controller, accepted *atomic.Int64) (stop func()) {
	const users, requests = 4, 30
	working, end := context.WithCancel(s.t.Context())
	var all sync.WaitGroup
	for range users {
		lb := s.create(monitored(s.web()))
		all.Go(func() {
			for i := 0; working.Err() == nil; i++ {
				member := s.servers[2].Member(1 + i)
				if fleet[i%len(fleet)].CreateMember(lb.Pools[0].ID, member) != nil {
					continue // that controller is down, and Octavia has told the user so
				}
				accepted.Add(1)
				ctx, cancel := context.WithTimeout(s.t.Context(), ovsdbtest.Patience)
				assert.NoError(s.t, s.Octavia.Await(ctx, lb.ID, (*cloud.LoadBalancer).Settled))
				cancel()
				assert.Equal(s.t, messages.Active, s.provisioning(member.ID))
			}
		})
	}
	awaitMore := func() {
		target := accepted.Load() + requests
		s.until(func() bool { return accepted.Load() >= target }, "requests do not flow")
	}
	awaitMore()
	return func() {
		awaitMore()
		end()
		all.Wait()
	}
}
