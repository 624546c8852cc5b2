package housekeeping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/actors/ports"
	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/stored"
)

const (
	// Listing every load balancer is costly for Octavia, so most sweeps list only the pending.
	fullSweepEvery = 10
	// Each sweep compares a slice of the load balancers in depth: this many, or this share.
	minInspected   = 10
	inspectedShare = 500
	// sampled is how many of the load balancers that a listing lacks are looked into, if they may have served.
	sampled = 20
)

// Sweeper configures the actor that finds work which nobody is doing, and hands it to balancers.
type Sweeper struct {
	Interval time.Duration
	Protocol protocol.Config
	// AtOnce is for a daemon that has lost its journal. Any other start calls nobody for one interval.
	AtOnce bool

	OVN OVN
	API interface {
		List(ctx context.Context, filters map[string]string) ([]messages.StatusSnapshot, error)
		StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error)
		CheckSameOctavia(ctx context.Context, id string) error
	}
	DriverAgent interface {
		LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
	}
	Balancers interface {
		Send(loadBalancerID string, message any)
	}
	Ports        *ports.Collector
	Done, Failed prometheus.Counter
}

type sweeper struct {
	config   Sweeper
	self     *supervisor.Ref
	schedule schedule

	round  int
	cursor string
	// pending holds the load balancers that the last sweep saw pending.
	pending map[string]bool
	// unused says since when each provider's port has had no user.
	unused map[string]time.Time
	// examined holds the unused ports that a full listing has already been made for.
	examined map[string]bool
}

// Produce is a supervisor.Producer.
func (c Sweeper) Produce(self *supervisor.Ref) supervisor.Actor {
	w := &sweeper{config: c, self: self, schedule: schedule{self: self, ovn: c.OVN}}
	if !c.AtOnce || self.Snapshot().Restarts > 0 {
		w.schedule.next = time.Now().Add(c.Interval)
	}
	return w
}

func (w *sweeper) Receive(message any) {
	switch message.(type) {
	case messages.RoleChanged:
		if !w.config.OVN.Status().HoldsNorthLock() {
			w.round, w.unused = 0, nil
		}
	case supervisor.Started, supervisor.Tick:
	default:
		return
	}
	w.schedule.runIfDue(w.config.Interval, "sweeping", func(ctx context.Context) error {
		if err := w.sweep(ctx); err != nil {
			w.config.Failed.Inc()
			return fmt.Errorf("the sweep deleted nothing: %w", err)
		}
		w.config.Done.Inc()
		return nil
	})
}

// inventory is what the cache held before Octavia was asked.
type inventory struct {
	ids []string // with rows, in order
	// created has the age of rows that ovnlb made.
	created map[string]time.Time
	// doubted lists those with marks that the daemon which made them should have taken off by now.
	doubted    []string
	vipPorts   map[string][]string // unused for long enough, by load balancer
	probePorts []ovn.ProviderPort  // likewise
}

func (have inventory) ports() (ids []string) {
	for _, strays := range have.vipPorts {
		ids = append(ids, strays...)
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
			some, err := w.config.API.List(ctx, map[string]string{"provisioning_status": string(status)})
			if err != nil {
				return err
			}
			listed = append(listed, some...)
		}
		w.visit(listed, have)
		return nil
	}
	listed, err := w.config.API.List(ctx, nil)
	if err != nil {
		return err
	}
	w.round++
	w.examined = map[string]bool{}
	for _, id := range have.ports() {
		w.examined[id] = true
	}
	w.visit(listed, have)
	return w.collect(ctx, have, listed)
}

func (w *sweeper) takeInventory() inventory {
	have := inventory{created: map[string]time.Time{}, vipPorts: map[string][]string{}}
	earlier, now := w.unused, time.Now()
	w.unused = map[string]time.Time{}
	oldEnough := func(portID string) bool {
		w.unused[portID] = cmp.Or(earlier[portID], now)
		return now.Sub(w.unused[portID]) >= w.config.Protocol.PendingGrace
	}
	w.config.OVN.Read(func(view ovn.View) {
		have.ids = view.LoadBalancerIDs()
		for _, id := range have.ids {
			decoded := view.Stored(id)
			have.created[id] = time.Unix(decoded.Intent.Created, 0)
			if decoded.HasUnconfirmed && now.Sub(time.UnixMilli(view.State(id).Generation())) >= w.config.Protocol.FreshFor() {
				have.doubted = append(have.doubted, id)
			}
		}
		for id, strays := range ports.StrayVIPPorts(view, false) {
			if strays = slices.DeleteFunc(strays, func(port string) bool { return !oldEnough(port) }); len(strays) > 0 {
				have.vipPorts[id] = strays
			}
		}
		for _, port := range view.ProviderPorts() {
			if _, probes := messages.ProbePortOf(port.Name, port.Owner); probes && !port.Used && oldEnough(port.ID) {
				have.probePorts = append(have.probePorts, port)
			}
		}
	})
	slices.Sort(have.ids)
	return have
}

// visit asks for a comparison wherever the listing and the rows disagree or the rows are in doubt, and for the next slice.
func (w *sweeper) visit(listed []messages.StatusSnapshot, have inventory) {
	earlier, ids := w.pending, have.ids
	w.pending = map[string]bool{}
	suspect := slices.Clone(have.doubted)
	for _, snapshot := range listed {
		switch id, status := snapshot.ID, snapshot.Status(); {
		case status.Provisioning.Pending():
			w.pending[id] = true
			if earlier[id] || time.Since(snapshot.ChangedAt) >= w.config.Protocol.PendingGrace {
				suspect = append(suspect, id)
			}
		case status.Provisioning == messages.Active:
			var decoded stored.Stored
			w.config.OVN.Read(func(view ovn.View) { decoded = view.Stored(id) })
			if decoded.Origin == stored.Absent {
				w.config.Balancers.Send(id, messages.Compare{Rowless: true})
				continue
			}
			operating := decoded.Tree()[messages.Object{Kind: messages.KindLoadBalancer, ID: id}]
			if operating != status.Operating || decoded.Origin == stored.Stamped && len(decoded.Intent.UnknownSubnets()) > 0 {
				suspect = append(suspect, id)
			}
		}
	}
	start, _ := slices.BinarySearch(ids, w.cursor+"\x00")
	for i := range min(len(ids), max(minInspected, len(ids)/inspectedShare)) {
		w.cursor = ids[(start+i)%len(ids)]
		suspect = append(suspect, w.cursor)
	}
	for _, id := range suspect {
		w.config.Balancers.Send(id, messages.Compare{})
	}
}

// collect has the remains of refused and rolled-back creates removed, and unused probe ports.
func (w *sweeper) collect(ctx context.Context, have inventory, listed []messages.StatusSnapshot) error {
	unlisted := maps.Clone(have.created)
	for id := range have.vipPorts {
		unlisted[id] = time.Time{}
	}
	for _, snapshot := range listed {
		delete(unlisted, snapshot.ID)
	}
	maps.DeleteFunc(unlisted, func(_ string, created time.Time) bool { return time.Since(created) < w.config.Protocol.FreshFor() })
	if err := w.requireWholeListing(ctx, unlisted); err != nil {
		return err
	}
	// Each balancer decides whether anything may go. Of those that will keep everything, a few are enough for the alert.
	kept := 0
	for _, id := range slices.Sorted(maps.Keys(unlisted)) {
		if have.vipPorts[id] == nil && !slices.Contains(have.doubted, id) {
			if kept++; kept > sampled {
				continue
			}
		}
		w.config.Balancers.Send(id, messages.Compare{Unlisted: true, Empty: len(listed) == 0, StrayPorts: have.vipPorts[id]})
	}
	if kept > 0 {
		w.self.Failed(fmt.Errorf("%d load balancers in OVN are unknown to Octavia, and go on serving: `ovnlb sync --dry-run` lists them", kept))
	}
	if slices.ContainsFunc(listed, func(s messages.StatusSnapshot) bool {
		_, hasRows := have.created[s.ID]
		return !hasRows && s.Status().Provisioning == messages.Active && time.Since(s.ChangedAt) > w.config.Protocol.FreshFor()
	}) {
		return nil // the rows that are being rebuilt may need the probe ports
	}
	for _, port := range have.probePorts {
		subnetID, _ := messages.ProbePortOf(port.Name, port.Owner)
		if err := w.config.Ports.DeleteUnusedProbePorts(ctx, w.self, subnetID, port.ID); err != nil {
			w.self.Failed(err)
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
		asked++
		if asked > sampled {
			break
		}
		switch _, err := w.config.DriverAgent.LoadBalancer(ctx, id); {
		case err == nil || errors.Is(err, messages.ErrRefused):
			if _, err := w.config.API.StatusSnapshot(ctx, id); errors.Is(err, messages.ErrNotFound) {
				return cmp.Or(w.config.API.CheckSameOctavia(ctx, id), err)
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
