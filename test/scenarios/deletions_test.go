package scenarios

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

func TestOneProjectsDeletionsReachOctaviaOneAtATime(t *testing.T) {
	s := running(t)
	all := s.createMany(10)
	isDeletion := func(call cloud.Call) bool { return isStatus(call) && strings.Contains(string(call.Body), "DELETED") }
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

	for _, lb := range all {
		require.NoError(t, s.Delete(lb.ID))
	}
	s.until(func() bool {
		waiting := 0
		for _, lb := range all {
			waiting += strings.Count(s.actor(lb.ID).Postponed, "other deletions of the project")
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
