package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

const (
	// Listing every load balancer is costly for Octavia, so most sweeps list only the pending.
	fullSweepEvery = 10
	// Each sweep compares a slice of the load balancers in depth: this many, or this share.
	minInspected   = 10
	inspectedShare = 500
	// maxDeletions is the most that a sweep may remove. More is a sign of something amiss.
	maxDeletions = 20
)

// sweeper finds work that nobody is doing, and hands it to balancers. It runs on the Northbound
// lock holder.
type sweeper struct {
	*System
	worker *worker

	next   time.Time
	round  int
	cursor string
	// pending holds the load balancers that the last sweep saw pending.
	pending map[string]bool
	// unused says since when each provider's port has had no user.
	unused map[string]time.Time
	// examined holds the unused ports that a full listing has already been made for.
	examined map[string]bool
}

// newSweeper waits one interval, so that a start calls nobody, unless the journal was lost.
func newSweeper(s *System, atOnce bool) *sweeper {
	w := &sweeper{System: s, next: time.Now()}
	if !atOnce {
		w.next = w.next.Add(s.config.SweepInterval)
	}
	w.worker = newWorker(s.supervisor, "sweeper", "sweeper", w.pass)
	return w
}

func (w *sweeper) pass(ctx context.Context) error {
	if !w.role().keeper { // gaining the lock is a poke
		w.round, w.unused = 0, nil
		return nil
	}
	defer func() { w.worker.pokeAt(w.next) }()
	if time.Now().Before(w.next) {
		return nil
	}
	w.next = time.Now().Add(w.config.SweepInterval)
	w.worker.enter("sweeping")
	err := w.sweep(ctx)
	if err != nil {
		w.metrics.sweeps.WithLabelValues(resultFailed).Inc()
		return fmt.Errorf("the sweep deleted nothing: %w", err)
	}
	w.metrics.sweeps.WithLabelValues(resultDone).Inc()
	return nil
}

// inventory is what the cache held before Octavia was asked.
type inventory struct {
	ids []string // with rows, in order
	// created has the age of rows that ovnlb made.
	created    map[string]time.Time
	vipPorts   map[string][]string // unused for long enough, by load balancer
	probePorts []ovn.ProviderPort  // likewise
}

func (have inventory) ports() (ids []string) {
	for _, ports := range have.vipPorts {
		ids = append(ids, ports...)
	}
	for _, port := range have.probePorts {
		ids = append(ids, port.ID)
	}
	return ids
}

func (w *sweeper) sweep(ctx context.Context) error {
	have := w.takeInventory()
	// A port that cannot be collected must not turn every sweep into a full listing.
	fresh := slices.ContainsFunc(have.ports(), func(id string) bool { return !w.examined[id] })
	if w.round%fullSweepEvery != 0 && !fresh {
		w.round++
		var listed []messages.StatusSnapshot
		for _, status := range []messages.Provisioning{messages.PendingCreate, messages.PendingUpdate, messages.PendingDelete} {
			some, err := w.API.List(ctx, map[string]string{"provisioning_status": string(status)})
			if err != nil {
				return err
			}
			listed = append(listed, some...)
		}
		w.visit(listed, have.ids)
		return nil
	}
	listed, err := w.API.List(ctx, nil)
	if err != nil {
		return err
	}
	w.round++
	w.examined = map[string]bool{}
	for _, id := range have.ports() {
		w.examined[id] = true
	}
	w.visit(listed, have.ids)
	return w.collect(ctx, have, listed)
}

func (w *sweeper) takeInventory() inventory {
	have := inventory{created: map[string]time.Time{}, vipPorts: map[string][]string{}}
	earlier, now := w.unused, time.Now()
	w.unused = map[string]time.Time{}
	ripe := func(portID string) bool {
		if w.unused[portID] = earlier[portID]; w.unused[portID].IsZero() {
			w.unused[portID] = now
		}
		return now.Sub(w.unused[portID]) >= w.config.PendingGrace
	}
	w.OVN.Read(func(view ovn.View) {
		have.ids = view.LoadBalancerIDs()
		for _, id := range have.ids {
			have.created[id] = time.Unix(view.Stored(id).Intent.Created, 0)
		}
		for id, ports := range strayVIPPorts(view, false) {
			if ports = slices.DeleteFunc(ports, func(port string) bool { return !ripe(port) }); len(ports) > 0 {
				have.vipPorts[id] = ports
			}
		}
		for _, port := range view.ProviderPorts() {
			if _, probes := messages.ProbePortOf(port.Name, port.Owner); probes && !port.Used && ripe(port.ID) {
				have.probePorts = append(have.probePorts, port)
			}
		}
	})
	slices.Sort(have.ids)
	return have
}

// visit asks for a comparison wherever the listing and the rows disagree, and for the next slice.
func (w *sweeper) visit(listed []messages.StatusSnapshot, ids []string) {
	earlier := w.pending
	w.pending = map[string]bool{}
	var doubtful []string
	for _, standing := range listed {
		switch id, status := standing.ID, standing.Status(); {
		case status.Provisioning.Pending():
			if w.pending[id] = true; earlier[id] || time.Since(standing.ChangedAt) >= w.config.PendingGrace {
				doubtful = append(doubtful, id)
			}
		case status.Provisioning == messages.Active:
			var stored lb.Stored
			w.OVN.Read(func(view ovn.View) { stored = view.Stored(id) })
			operating := stored.Tree()[messages.Object{Kind: messages.KindLoadBalancer, ID: id}]
			if operating != status.Operating || stored.Origin == lb.Stamped && len(stored.Intent.UnknownSubnets()) > 0 {
				doubtful = append(doubtful, id)
			}
		}
	}
	start, _ := slices.BinarySearch(ids, w.cursor+"\x00")
	for i := range min(len(ids), max(minInspected, len(ids)/inspectedShare)) {
		w.cursor = ids[(start+i)%len(ids)]
		doubtful = append(doubtful, w.cursor)
	}
	for _, id := range doubtful {
		w.with(id, func(b *balancer) {
			if b.verifyAt.IsZero() {
				b.doubt(0)
			}
		})
	}
}

// collect has the remains of refused and rolled-back creates removed, and unused probe ports.
func (w *sweeper) collect(ctx context.Context, have inventory, listed []messages.StatusSnapshot) error {
	unlisted := maps.Clone(have.created)
	for id := range have.vipPorts {
		unlisted[id] = time.Time{}
	}
	for _, standing := range listed {
		delete(unlisted, standing.ID)
	}
	maps.DeleteFunc(unlisted, func(_ string, created time.Time) bool { return time.Since(created) < w.config.freshFor() })
	if err := w.requireWholeListing(ctx, unlisted); err != nil {
		return err
	}
	var condemned []string
	for id, created := range unlisted {
		if have.vipPorts[id] != nil || time.Since(created) < rollbackWindow {
			condemned = append(condemned, id)
		}
	}
	if len(condemned) > maxDeletions {
		return fmt.Errorf("%d load balancers unknown to Octavia have rows or VIP ports, which is too many to remove unasked: "+
			"see `ovnlb sync --dry-run`, then `ovnlb sync --remove-orphans`", len(condemned))
	}
	if old := len(unlisted) - len(condemned); old > 0 {
		w.worker.failed(fmt.Errorf("%d load balancers in OVN are unknown to Octavia: `ovnlb sync --dry-run` lists them", old))
	}
	for _, id := range condemned {
		w.with(id, func(b *balancer) {
			b.condemned, b.strayPorts = true, have.vipPorts[id]
			b.doubt(0)
		})
	}
	for _, port := range have.probePorts[:min(len(have.probePorts), maxDeletions)] {
		subnetID, _ := messages.ProbePortOf(port.Name, port.Owner)
		if err := w.deleteUnusedProbePorts(ctx, w.worker, subnetID, port.ID); err != nil {
			w.worker.failed(err)
			if !errors.Is(err, messages.ErrRefused) {
				break
			}
		}
	}
	return nil
}

// requireWholeListing samples the get socket, which sees every project, for what the listing lacks.
// It forgets the load balancers that turn out to be another provider's, or newer than the listing.
func (w *sweeper) requireWholeListing(ctx context.Context, unlisted map[string]time.Time) error {
	asked := 0
	for id := range unlisted {
		if asked++; asked > maxDeletions {
			break
		}
		switch _, err := w.Agent.LoadBalancer(ctx, id); {
		case err == nil || errors.Is(err, messages.ErrRefused):
			if _, err := w.API.StatusSnapshot(ctx, id); errors.Is(err, messages.ErrNotFound) {
				return cmp.Or(w.API.CheckSameOctavia(ctx, id), err)
			} else if err != nil && !errors.Is(err, messages.ErrRefused) {
				return fmt.Errorf("load balancer %s exists, but Octavia's API does not list it: "+
					"the [service_auth] user must be able to read every project", id)
			}
			delete(unlisted, id)
		case !errors.Is(err, messages.ErrNotFound):
			return err
		}
	}
	return nil
}
