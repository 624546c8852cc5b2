package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
	"ovnlb/ovn"
)

const (
	syncConcurrency = 4
	syncTimeout     = 2 * time.Minute // for one load balancer
)

// Sync makes OVN match Octavia for the selected load balancers, and tells of each as it ends.
// It fails only before the first.
func (s *System) Sync(ctx context.Context, options messages.SyncOptions, tell func(messages.SyncResult)) error {
	targets, err := s.syncTargets(ctx, options)
	if err != nil {
		return err
	}
	var running errgroup.Group
	var telling sync.Mutex
	running.SetLimit(syncConcurrency)
	done := 0
	for _, id := range slices.Sorted(maps.Keys(targets)) {
		running.Go(func() error {
			result := s.syncOne(ctx, id, &syncJob{options: options, strayPorts: targets[id]})
			telling.Lock()
			defer telling.Unlock()
			done++
			result.ID, result.Done, result.Total = id, done, len(targets)
			tell(result)
			return nil
		})
	}
	return running.Wait()
}

// syncTargets returns the load balancers to look at, each with its stray VIP ports.
func (s *System) syncTargets(ctx context.Context, options messages.SyncOptions) (map[string][]string, error) {
	for _, id := range options.IDs {
		if !messages.ValidID(id) {
			return nil, fmt.Errorf("%w: %.80q is not an id", messages.ErrRefused, id)
		}
	}
	if err := s.OVN.Refresh(); err != nil {
		return nil, err
	}
	filters := maps.Clone(options.Filters)
	delete(filters, "provider")
	targets := map[string][]string{}
	if len(filters) == 0 { // orphans match no filter
		s.OVN.Read(func(view ovn.View) {
			targets = strayVIPPorts(view, true)
			for _, id := range view.LoadBalancerIDs() {
				targets[id] = nil
			}
		})
	}
	listed, err := s.API.List(ctx, filters)
	if err != nil {
		return nil, err
	}
	for _, standing := range listed {
		targets[standing.ID] = nil
	}
	if len(options.IDs) == 0 {
		return targets, nil
	}
	for _, id := range options.IDs {
		if _, known := targets[id]; !known && len(filters) == 0 {
			return nil, fmt.Errorf("load balancer %s %w in Octavia or in OVN", id, messages.ErrNotFound)
		}
	}
	maps.DeleteFunc(targets, func(id string, _ []string) bool { return !slices.Contains(options.IDs, id) })
	return targets, nil
}

// syncJob is a balancer's part in a sync.
type syncJob struct {
	options    messages.SyncOptions
	strayPorts []string
	caller     context.Context
	finished   chan *recovery
}

func (s *System) syncOne(ctx context.Context, id string, job *syncJob) messages.SyncResult {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	job.caller, job.finished = ctx, make(chan *recovery, 1)
	s.with(id, func(b *balancer) { b.syncs = append(b.syncs, job) })
	select {
	case <-ctx.Done():
		return messages.SyncResult{Outcome: messages.SyncBusy}
	case r := <-job.finished:
		if r.settled != nil {
			select {
			case <-r.settled:
			case <-ctx.Done():
			}
		}
		return r.result
	}
}

func (j *syncJob) abandoned() bool { return j.caller.Err() != nil }

func (j *syncJob) run(ctx context.Context, r *recovery) {
	err := errors.New("its actor crashed") // stands if it does
	defer func() {
		if errors.Is(err, errBusy) {
			r.result = messages.SyncResult{Outcome: messages.SyncBusy}
		} else if err != nil {
			r.result = messages.SyncResult{Outcome: messages.SyncFailed, Error: err.Error()}
		}
		j.finished <- r
	}()
	// Health and floating IPs may move the rows meanwhile, which is worth another try.
	fresh := *r
	for range 3 {
		*r = fresh
		if err = r.run(ctx); !errors.Is(err, errBusy) {
			return
		}
	}
}
