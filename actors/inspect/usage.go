package inspect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
)

// countingAtOnce bounds the calls that one report has under way at Octavia's API.
const countingAtOnce = 4

// Usage is the answer to GET /v1/usage.
type Usage struct {
	Projects []ProjectUsage `json:"projects"`
}

// ProjectUsage is what a project has now, and what its present listeners have served since they were made.
type ProjectUsage struct {
	// ProjectID is empty for the load balancers whose VIP port is gone.
	ProjectID     string `json:"project_id"`
	LoadBalancers int    `json:"load_balancers"`
	Listeners     int    `json:"listeners"`
	// Uncounted are the listeners that OVN serves by itself, and whose traffic nothing counts.
	Uncounted int                `json:"uncounted_listeners"`
	Members   int                `json:"members"`
	Proxies   int                `json:"proxies"`
	Reserved  messages.Resources `json:"reserved"`
	// Traffic is that of the other listeners. It is nil if there are none, since zero would claim that nothing was served.
	Traffic *messages.Counters `json:"traffic"`
}

func (r Routes) showUsage(w http.ResponseWriter, request *http.Request) {
	usage, err := r.usage(request.Context(), request.URL.Query().Get("project"))
	if err != nil {
		httpjson.WriteError(w, err)
		return
	}
	httpjson.Write(w, http.StatusOK, usage)
}

func (r Routes) usage(ctx context.Context, only string) (usage Usage, err error) {
	if err := r.needNorthbound(); err != nil {
		return usage, err
	}
	projects, counted := map[string]*ProjectUsage{}, map[string]*messages.Counters{}
	for s := range r.subjects {
		if only != "" && s.ProjectID != only {
			continue
		}
		own := cmp.Or(projects[s.ProjectID], &ProjectUsage{ProjectID: s.ProjectID})
		projects[s.ProjectID] = own
		for _, listenerID := range own.add(s) {
			counted[listenerID] = own.Traffic
		}
	}
	if err := r.Octavia.addTraffic(ctx, counted); err != nil {
		return usage, &messages.Refusal{Kind: "unavailable", Message: "the traffic is unknown: " + err.Error()}
	}
	for _, id := range slices.Sorted(maps.Keys(projects)) {
		usage.Projects = append(usage.Projects, *projects[id])
	}
	return usage, nil
}

// add takes in a load balancer, and returns the listeners whose traffic is counted.
func (u *ProjectUsage) add(s subject) (counted []string) {
	lb := s.stored.Intent
	u.LoadBalancers, u.Listeners, u.Proxies = u.LoadBalancers+1, u.Listeners+len(lb.Listeners), u.Proxies+len(s.work.Proxies)
	u.Reserved = u.Reserved.Plus(len(s.work.Proxies), lb.Size.Reserved())
	for _, pool := range lb.Pools {
		u.Members += len(pool.Members)
	}
	for _, listener := range lb.Listeners {
		if lb.Provider == messages.ProviderOVNLB && lb.Proxies(listener) {
			counted, u.Traffic = append(counted, listener.ID), cmp.Or(u.Traffic, new(messages.Counters))
		} else {
			u.Uncounted++
		}
	}
	return counted
}

// addTraffic adds each listener's statistics to its sum. They come from Octavia, since a proxy knows only its own life.
func (p *Provisioning) addTraffic(ctx context.Context, sums map[string]*messages.Counters) error {
	var adding sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(countingAtOnce)
	for listenerID, sum := range sums {
		group.Go(func() error {
			own, err := p.api.Statistics(ctx, listenerID)
			if errors.Is(err, messages.ErrNotFound) { // It has just been deleted.
				return nil
			}
			adding.Lock()
			defer adding.Unlock()
			*sum = sum.Plus(own)
			return err
		})
	}
	return group.Wait()
}
