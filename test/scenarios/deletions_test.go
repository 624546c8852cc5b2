package scenarios

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/inspect"
	"ovnlb/test/cloud"
)

func isDeletion(call cloud.Call) bool {
	return isStatus(call) && strings.Contains(string(call.Body), "DELETED")
}

func TestOneProjectsDeletionsReachOctaviaOneAtATime(t *testing.T) {
	s := running(t)
	all, daemons := s.createMany(10), []*controller{s.controller, s.addController()}
	daemons[1].start()
	var open, overlaps atomic.Int64
	sent := s.record(isDeletion)
	_, release := s.holding(isDeletion)
	s.Intercept(func(call cloud.Call, serve func()) error {
		if isDeletion(call) {
			overlaps.Add(open.Add(1) - 1)
			defer open.Add(-1)
		}
		serve()
		return nil
	})

	for i, lb := range all {
		require.NoError(t, daemons[i%2].Delete(lb.ID))
	}
	s.until(func() bool {
		waiting := 0
		for i, lb := range all {
			var actor inspect.Actor
			_ = daemons[i%2].Get("/v1/actors/"+lb.ID, &actor)
			waiting += strings.Count(actor.Postponed, "other deletions of the project")
		}
		return waiting+len(sent()) == len(all)
	}, "not every deletion is waiting")
	s.create(s.web())
	release()

	for _, lb := range all {
		s.finish(lb, nil)
	}
	assert.Zero(t, overlaps.Load())
}

func TestDaemonThatKeepsTheTurnHoldsUpNoOtherDaemonsDeletionForLong(t *testing.T) {
	s := running(t)
	stalled, other := s.create(s.web()), s.create(s.web())
	second := s.addController(cloud.Settings{"ovnlb.pending_grace": "16"})
	second.start()
	isStalled := func(call cloud.Call) bool { return isDeletion(call) && strings.Contains(string(call.Body), stalled.ID) }
	arrived, release := s.holding(isStalled)
	defer release()
	require.NoError(t, s.Delete(stalled.ID))
	<-arrived

	s.finish(other, second.Delete(other.ID))
}
