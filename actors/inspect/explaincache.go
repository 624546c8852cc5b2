package inspect

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"ovnlb/actors/inspect/recent"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/observed"
)

const (
	explainersAtOnce = 2
	explainTimeout   = 10 * time.Second
)

var forLists = recent.Needs{Refresh: 30 * time.Second, Wait: time.Second, Expire: 2 * time.Minute}

// ExplainCache serves the explanations in a list, which the page asks for every few seconds. A full
// explanation makes OVN's databases scan tables, and waits if ovn-northd is behind. So it is kept for
// a while, and until it is ready the list shows what the daemon's own copy of OVN can tell.
type ExplainCache struct {
	slots *semaphore.Weighted

	mu   sync.Mutex
	byID map[string]*cachedExplanation
	// closed has the load balancers of which the latest full explanation blames a security group.
	closed map[string]bool
	survey *recent.Answer[struct{}]
}

type cachedExplanation struct {
	// quick needs no database. When it changes, the full explanation is out of date too.
	quick []explain.Explanation
	full  *recent.Answer[[]explain.Explanation]
	used  time.Time
}

func NewExplainCache() *ExplainCache {
	return &ExplainCache{slots: semaphore.NewWeighted(explainersAtOnce), byID: map[string]*cachedExplanation{}, closed: map[string]bool{}}
}

// explainAll fills in the explanations of the load balancers among the actors.
func (r Routes) explainAll(ctx context.Context, actors []Actor) {
	cache := r.Explanations
	cache.mu.Lock()
	maps.DeleteFunc(cache.byID,
		func(_ string, c *cachedExplanation) bool { return time.Since(c.used) > forLists.Expire })
	cache.mu.Unlock()

	var waiting sync.WaitGroup
	for i, a := range actors {
		if a.StatusTree == nil {
			continue
		}
		cached := r.cachedExplanation(a.ID)
		waiting.Go(func() {
			full, err := cached.full.Get(ctx, forLists)
			if err != nil {
				full = cached.quick
			}
			actors[i].Explanations = full
		})
	}
	waiting.Wait()
}

func (r Routes) cachedExplanation(id string) *cachedExplanation {
	var quick []explain.Explanation
	r.OVN.Read(func(view ovn.View) {
		world := observed.World{Facts: view, Judge: true}
		quick = explain.Members(view.State(id), view.Stored(id), world, explain.Evidence{})
	})
	cache := r.Explanations
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cached := cache.byID[id]
	if cached == nil || !reflect.DeepEqual(cached.quick, quick) {
		full := recent.New(explainTimeout, func(ctx context.Context) ([]explain.Explanation, error) {
			if err := cache.slots.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer cache.slots.Release(1)
			return r.explainFully(id)
		})
		cached = &cachedExplanation{quick: quick, full: full}
		cache.byID[id] = cached
	}
	cached.used = time.Now()
	return cached
}
