package actors

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ovnlb/actors/ports"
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
			result := s.syncOne(ctx, id, messages.Sync{Options: options, StrayPorts: targets[id]})
			telling.Lock()
			defer telling.Unlock()
			done++
			result.ID, result.Done, result.Total = id, done, len(targets)
			tell(result)
			return nil
		})
	}
	_ = running.Wait() // no part fails
	return nil
}

// syncTargets returns the load balancers to look at, each with its stray VIP ports.
func (s *System) syncTargets(ctx context.Context, options messages.SyncOptions) (map[string][]string, error) {
	for _, id := range options.IDs {
		if !messages.ValidID(id) {
			return nil, fmt.Errorf("%w: %.80q is not an id", messages.ErrRefused, id)
		}
	}
	if err := s.services.OVN.Refresh(); err != nil {
		return nil, err
	}
	filters := maps.Clone(options.Filters)
	delete(filters, "provider")
	targets := map[string][]string{}
	if len(filters) == 0 { // orphans match no filter
		s.services.OVN.Read(func(view ovn.View) {
			targets = ports.StrayVIPPorts(view, true)
			for _, id := range view.LoadBalancerIDs() {
				targets[id] = nil
			}
		})
	}
	listed, err := s.services.API.List(ctx, filters)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range listed {
		targets[snapshot.ID] = nil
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

func (s *System) syncOne(ctx context.Context, id string, request messages.Sync) messages.SyncResult {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if ctx.Err() != nil {
		return messages.SyncResult{Outcome: messages.SyncBusy}
	}
	answer := make(chan messages.SyncResult, 1)
	request.ID, request.Answer = s.syncs.Add(1), answer
	s.balancers.Send(id, request)
	select {
	case result := <-answer:
		return result
	case <-ctx.Done():
		s.balancers.Send(id, messages.SyncAbandoned{ID: request.ID})
		return messages.SyncResult{Outcome: messages.SyncBusy}
	}
}

// SyncMigrating does the same for a load balancer that Octavia's listing need not have as ours.
func (s *System) SyncMigrating(ctx context.Context, id string, remove bool) messages.SyncResult {
	return s.syncOne(ctx, id, messages.Sync{Options: messages.SyncOptions{RemoveOrphans: remove}})
}
