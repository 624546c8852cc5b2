package scenarios

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/inspect"
	"ovnlb/test/chaos/steps"
)

func TestJanitorThatCrashesStillReleasesAFloatingIP(t *testing.T) {
	s := running(t)
	s.associate(s.servers[0].ID)
	lb := s.public.LoadBalancer()
	lb.Serve("TCP", 80, s.servers[0].Member(backendPort))
	s.create(lb)
	s.create(s.web()) // The server stays a member, so only the janitor's memory calls for the update.
	before := time.Now()
	s.associate(s.servers[2].ID)
	s.until(func() bool {
		janitor := s.actor("janitor")
		return janitor.State == "idle" && janitor.Since.After(before)
	}, "the janitor does not look at the floating IPs")
	var calls atomic.Int64
	s.onStep(func(step steps.Step) error {
		if step.Call == steps.RecomputeFIP && !step.After && calls.Add(1) == 1 {
			panic("a bug")
		}
		return nil
	})

	s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))

	s.until(func() bool { return calls.Load() > 1 }, "the floating IP is forgotten")
}

func TestEveryKindOfActorHasASeriesOfRestartsFromTheStart(t *testing.T) {
	s := withProxies(t)
	var listed struct {
		Actors []inspect.Actor `json:"actors"`
	}
	require.NoError(t, s.Get("/v1/actors", &listed))
	require.NotEmpty(t, listed.Actors)

	metrics, kinds := s.metrics(), []string{"balancer", "reporter"} // None of these two exists yet.
	for _, actor := range listed.Actors {
		if actor.Parent != "" { // The supervisor itself is never restarted.
			kinds = append(kinds, actor.Kind)
		}
	}

	for _, kind := range kinds {
		assert.Contains(t, metrics, `ovnlb_actor_restarts_total{kind="`+kind+`"} 0`)
	}
}
