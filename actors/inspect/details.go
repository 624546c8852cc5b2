package inspect

import (
	"context"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/inspect/recent"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
)

// A list is shown again in a moment, so it waits less for the proxies and for Octavia than one load balancer does.
const listPatience, singlePatience = time.Second, 3 * time.Second

// addDetails fills in what only the proxies and Octavia know about a load balancer that someone is looking at.
func (r Routes) addDetails(ctx context.Context, a Actor, askOctavia bool, patience time.Duration) {
	tree := a.StatusTree
	if tree == nil {
		return
	}
	lb := r.intent(a.ID)
	var naming sync.WaitGroup
	defer naming.Wait()
	if askOctavia {
		naming.Go(func() { tree.Names = r.Octavia.names.of(ctx, lb, patience) })
	}
	judged := r.judge(ctx, lb, patience)
	for _, pool := range tree.Pools {
		for i, member := range pool.Members {
			pool.Members[i].Recent = judged[member.ID]
		}
	}
}

func (r Routes) intent(id string) (lb messages.LoadBalancer) {
	r.OVN.Read(func(view ovn.View) { lb = view.Stored(id).Intent.LoadBalancer })
	return lb
}

// judge returns the recent figures of each member that HAProxy serves.
func (r Routes) judge(ctx context.Context, lb messages.LoadBalancer, patience time.Duration) map[string]*explain.Recent {
	if !lb.NeedsProxies() || !slices.ContainsFunc(lb.Pools, func(p messages.Pool) bool { return p.Proxied() && !p.Forwarded() }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return explain.Judge(lb, r.Agents.Activity(ctx, lb.ID))
}

// Echo finds out whether OVN's databases answer. A hung one keeps its connection for minutes, and the cache then looks current.
type Echo struct{ answer *recent.Answer[struct{}] }

var forEchoes = recent.Needs{Refresh: time.Second, Wait: 2 * time.Second, Expire: 3 * time.Second, Current: true}

func NewEcho(databases interface{ Echo() error }) Echo {
	return Echo{recent.New(time.Minute, func(context.Context) (struct{}, error) { return struct{}{}, databases.Echo() })}
}

func (e Echo) problem(ctx context.Context) string {
	if _, err := e.answer.Get(ctx, forEchoes); err != nil {
		return err.Error()
	}
	return ""
}
