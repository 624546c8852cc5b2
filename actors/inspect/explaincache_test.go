package inspect

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/ovsdb"
)

// slowExplainer is an empty cache whose explanations take as long as when ovn-northd has stopped.
type slowExplainer struct {
	*ovn.Databases
	calls atomic.Int32
}

func (s *slowExplainer) Explain(id, _ string) []explain.Explanation {
	s.calls.Add(1)
	time.Sleep(3 * time.Second)
	return []explain.Explanation{{MemberID: id}}
}

func TestAListNeitherWaitsForSlowExplanationsNorRepeatsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &slowExplainer{Databases: ovn.New(ovsdb.Config{}, ovsdb.Config{})}
		routes := Routes{OVN: slow, Explanations: NewExplainCache()}
		actors := make([]Actor, 6)
		for i := range actors {
			actors[i] = Actor{ID: fmt.Sprint(i), StatusTree: new(StatusTree)}
		}

		for range 6 {
			start := time.Now()
			routes.explainAll(t.Context(), actors)
			assert.LessOrEqual(t, time.Since(start), time.Second)
			time.Sleep(3 * time.Second)
		}

		assert.EqualValues(t, len(actors), slow.calls.Load())
		for _, a := range actors {
			assert.Equal(t, []explain.Explanation{{MemberID: a.ID}}, a.Explanations)
		}
	})
}
