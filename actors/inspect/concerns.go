package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/actors/agents"
	"ovnlb/actors/inspect/recent"
	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
)

// shortOfProxies reports whether fewer proxies serve the load balancer than it should have.
func (s subject) shortOfProxies() bool { return agents.CountServing(s.stored) < s.work.Needed }

// concerns lists what needs someone's attention, although the operating status may not show it.
func (r Routes) concerns(s subject) (concerns []string) {
	if s.shortOfProxies() {
		concerns = append(concerns, fmt.Sprintf("%d of %d proxies serving", agents.CountServing(s.stored), s.work.Needed))
	}
	if r.Explanations.shutOut(s.id) {
		concerns = append(concerns, "security group closed")
	}
	for _, validity := range []Validity{Expired, Expiring} {
		if slices.ContainsFunc(s.certificates, func(c Certificate) bool { return c.Validity == validity }) {
			concerns = append(concerns, "certificate "+string(validity))
		}
	}
	return concerns
}

// forSurveys rests for ten times as long as a survey takes, as for any slow answer.
var forSurveys = recent.Needs{Refresh: 30 * time.Second, Wait: 300 * time.Millisecond}

// survey explains, one at a time, the load balancers that have a pool without a monitor. Nothing else reads the
// security groups of those members, so one that admits nobody would be listed among the healthy.
func (r Routes) survey(ctx context.Context) {
	cache := r.Explanations
	cache.mu.Lock()
	if cache.survey == nil {
		cache.survey = recent.New(10*time.Minute, func(ctx context.Context) (struct{}, error) {
			for stored := range r.loadBalancers {
				unwatched := func(pool messages.Pool) bool { return len(pool.Members) > 0 && !pool.Monitored() }
				if ctx.Err() == nil && (slices.ContainsFunc(stored.Intent.Pools, unwatched) || cache.shutOut(stored.Intent.ID)) {
					_, _ = r.explainFully(stored.Intent.ID) // After a failure, the last finding stands.
				}
			}
			return struct{}{}, nil
		})
	}
	survey := cache.survey
	cache.mu.Unlock()
	_, _ = survey.Get(ctx, forSurveys) // Its findings show as they come.
}

// explainFully remembers whether a security group keeps clients from one of the members. It fails during an outage of
// OVN, which would otherwise stand beside every member, even for a while after it had ended.
func (r Routes) explainFully(id string) ([]explain.Explanation, error) {
	all := r.OVN.Explain(id, id)
	if slices.ContainsFunc(all, func(e explain.Explanation) bool { return e.Incomplete }) {
		return nil, errors.New("not everything could be checked")
	}
	cache := r.Explanations
	cache.mu.Lock()
	defer cache.mu.Unlock()
	delete(cache.closed, id)
	if slices.ContainsFunc(all, func(e explain.Explanation) bool { return len(e.Obstacles) > 0 && len(e.Remedies) > 0 }) {
		cache.closed[id] = true
	}
	return all, nil
}

func (c *ExplainCache) shutOut(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed[id]
}
