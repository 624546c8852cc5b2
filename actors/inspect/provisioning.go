package inspect

import (
	"context"
	"maps"
	"time"

	"golang.org/x/sync/semaphore"

	"ovnlb/actors/inspect/recent"
	"ovnlb/messages"
	"ovnlb/octavia"
)

// Unknown stands for a provisioning status that Octavia's API has not told us.
const Unknown messages.Provisioning = "unknown"

// unsettledStatuses are all but ACTIVE. Few load balancers have them, so listing those is cheap.
var unsettledStatuses = []messages.Provisioning{
	messages.PendingCreate, messages.PendingUpdate, messages.PendingDelete, messages.Failed,
}

var (
	forPeople  = recent.Needs{Refresh: time.Second, Wait: 3 * time.Second, Expire: 4 * time.Second, Current: true}
	forScrapes = recent.Needs{Refresh: 30 * time.Second, Wait: 2 * time.Second, Expire: 10 * time.Minute}
	// The full listing only says which load balancers exist, and what they are called.
	forNames = recent.Needs{Refresh: time.Second, Wait: 3 * time.Second, Expire: time.Hour}
)

// API is Octavia's REST API.
type API interface {
	Summaries(ctx context.Context, filters map[string]string) ([]octavia.Summary, error)
	Names(context.Context, messages.LoadBalancer) (map[string]string, error)
	Statistics(ctx context.Context, listenerID string) (messages.Counters, error)
}

type summaries = map[string]octavia.Summary

// Provisioning gets from Octavia's API what OVN does not hold. It asks only while somebody is
// looking, and never once for each load balancer of a list.
type Provisioning struct {
	api            API
	all, unsettled *recent.Answer[summaries]
	names          *nameCache
}

func NewProvisioning(api API) *Provisioning {
	p := &Provisioning{api: api, names: &nameCache{api: api, slots: semaphore.NewWeighted(namingAtOnce), byID: map[string]*cachedNames{}}}
	p.all = recent.New(5*time.Minute, func(ctx context.Context) (summaries, error) { return p.list(ctx, nil) })
	p.unsettled = recent.New(30*time.Second, func(ctx context.Context) (summaries, error) {
		found := summaries{}
		for _, status := range unsettledStatuses {
			some, err := p.list(ctx, map[string]string{"provisioning_status": string(status)})
			if err != nil {
				return nil, err
			}
			maps.Copy(found, some)
		}
		return found, nil
	})
	return p
}

func (p *Provisioning) list(ctx context.Context, filters map[string]string) (summaries, error) {
	listed, err := p.api.Summaries(ctx, filters)
	if err != nil {
		return nil, err
	}
	byID := make(summaries, len(listed))
	for _, summary := range listed {
		byID[summary.ID] = summary
	}
	return byID, nil
}

// overview is what Octavia says about load balancers. The zero value means that it was not asked.
type overview struct {
	asked bool
	// all may be older than unsettled, which therefore decides the status.
	all, unsettled summaries
	problem        error
}

// overview describes every load balancer, as far as Octavia answers within a few seconds.
func (p *Provisioning) overview(ctx context.Context) overview {
	all := make(chan summaries, 1)
	go func() {
		listed, _ := p.all.Get(ctx, forNames) // Without it, ACTIVE load balancers show as unknown.
		all <- listed
	}()
	unsettled, err := p.unsettled.Get(ctx, forPeople)
	return overview{asked: true, all: <-all, unsettled: unsettled, problem: err}
}

// matching describes the load balancers that have this id or name, as they are now.
func (p *Provisioning) matching(ctx context.Context, field, value string) overview {
	ctx, cancel := context.WithTimeout(ctx, forPeople.Wait)
	defer cancel()
	found, err := p.list(ctx, map[string]string{field: value})
	return overview{asked: true, all: found, unsettled: found, problem: err}
}

func (o overview) of(id string) octavia.Summary {
	if summary, listed := o.unsettled[id]; listed {
		return summary
	}
	summary, exists := o.all[id]
	switch {
	case exists && o.problem == nil:
		summary.Provisioning = messages.Active
	case o.asked:
		summary.Provisioning = Unknown
	}
	return summary
}
