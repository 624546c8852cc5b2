package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"ovnlb/actors/inspect/recent"
	"ovnlb/messages"
)

const (
	// Octavia loads a whole load balancer to answer, so few are asked for at once, and each seldom.
	namingAtOnce = 2
	namesRefresh = time.Minute
	namesKept    = 10 * time.Minute
)

// nameCache holds the names of the objects of the load balancers that someone has looked at. The rows have none.
type nameCache struct {
	api   API
	slots *semaphore.Weighted

	mu   sync.Mutex
	byID map[string]*cachedNames
}

type cachedNames struct {
	// objects are those that the question is about, and last is the latest answer to it or to an earlier one.
	objects []messages.Object
	answer  *recent.Answer[map[string]string]
	last    map[string]string
	used    time.Time
}

// of returns the names that are known after a wait. A name that is late or lacking misleads nobody, since each object has its id.
func (c *nameCache) of(ctx context.Context, lb messages.LoadBalancer, wait time.Duration) map[string]string {
	objects := lb.Objects()
	if len(objects) == 1 {
		return nil
	}
	c.mu.Lock()
	maps.DeleteFunc(c.byID, func(_ string, cached *cachedNames) bool { return time.Since(cached.used) > namesKept })
	if c.byID[lb.ID] == nil {
		c.byID[lb.ID] = &cachedNames{}
	}
	cached := c.byID[lb.ID]
	if cached.used = time.Now(); !slices.Equal(cached.objects, objects) {
		cached.objects, cached.answer = objects, recent.New(time.Minute, func(ctx context.Context) (map[string]string, error) {
			if err := c.slots.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer c.slots.Release(1)
			return c.api.Names(ctx, lb)
		})
	}
	answer := cached.answer
	c.mu.Unlock()

	names, err := answer.Get(ctx, recent.Needs{Refresh: namesRefresh, Wait: wait})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		cached.last = names
	}
	return cached.last
}
