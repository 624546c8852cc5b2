// Package ovn keeps a slim, indexed cache of OVN's two databases, says which load balancers each
// change concerns, and commits the core's plans as guarded transactions.
package ovn

import (
	"context"
	"sync"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

// lockName is the incumbent's, so that old and new agents can share a cloud.
const lockName = "neutron_ovn_octavia_event_lock"

// Notice tells a subscriber what one update of the cache touched.
type Notice struct {
	Wakes []messages.Wake
	// Backends lists those whose Service_Monitor row has changed.
	Backends []observed.Backend
	// Everything is set when a connection was made or a lock changed hands.
	Everything bool
	// ProbingStopped lists subnets whose probe port some load balancer has stopped using.
	ProbingStopped []string
	// NAT is set when a floating IP, or the need to centralise one, may have changed.
	NAT bool
	// VIPOwners is set when it has become safe, or unsafe, for a VIP port to have an owner.
	VIPOwners bool

	// Agents is set when the term, the agents' project or the evictions have changed.
	Agents bool
	// Chassis is set when the zones or the physical networks of a host have.
	Chassis bool
	// ProberSubnets lists those in which a prober's port has changed.
	ProberSubnets []string
	// Reused lists the addresses that need an announcement.
	Reused []ReusedAddress

	// rowsOnly means that nothing but load balancers' rows and checks changed.
	rowsOnly bool
}

// Status describes both connections.
type Status struct {
	Northbound ovsdb.State `json:"northbound"`
	Southbound ovsdb.State `json:"southbound"`
}

// HoldsNorthLock reports whether this daemon is the one that follows topology, repairs and sweeps.
func (s Status) HoldsNorthLock() bool { return s.Northbound.Connected && s.Northbound.Locked }

// HoldsSouthLock reports whether this daemon is the one that follows health.
func (s Status) HoldsSouthLock() bool { return s.Southbound.Connected && s.Southbound.Locked }

// Databases is the connection to OVN, and the cache that it feeds.
type Databases struct {
	// HostCheckInterval is how often chassis are asked to answer, or zero for never. Set it before Run.
	HostCheckInterval time.Duration

	nb, sb  *ovsdb.Client
	batcher *ovsdb.Batcher
	notify  func(Notice)
	// primed tells askHosts that a primer waits for a rise of nb_cfg.
	primed chan struct{}
	// hashesIPv6 is what the schema says, kept for the load that follows on the same connection.
	hashesIPv6 bool

	mu       sync.RWMutex
	north    *northbound
	south    *southbound
	agents   *agentFacts
	rights   map[string]observed.Rights
	routes   map[string][]messages.Route
	rules    ruleBook
	revision uint64
}

// New takes the settings of the two connections; it supplies what they monitor and lock.
func New(nb, sb ovsdb.Config) *Databases {
	d := &Databases{north: newNorthbound(), south: newSouthbound(), agents: newAgentFacts(), notify: func(Notice) {}}
	d.rules.groups, d.primed = map[string]*askedGroup{}, make(chan struct{}, 1)
	nb, sb = Northbound(nb), Southbound(sb)
	nb.Replica, sb.Replica = northReplica{d}, southReplica{d}
	nb.Described = func(schema ovsdb.Schema) {
		d.hashesIPv6 = schema.Enumerates(tableBalancer, lb.ColumnSelectionFields, "ipv6_src")
	}
	sb.Resuming = func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.south.allowForOutage()
	}
	d.nb, d.sb = d.client(nb, d.followLock), d.client(sb, func(ovsdb.State) {})
	d.batcher = ovsdb.NewBatcher(d.nb)
	return d
}

// Northbound completes a connection's settings with the database and the columns that we need.
func Northbound(config ovsdb.Config) ovsdb.Config {
	config.Database, config.Tables = "OVN_Northbound", northboundTables
	return config
}

// Southbound is like Northbound.
func Southbound(config ovsdb.Config) ovsdb.Config {
	config.Database, config.Tables = "OVN_Southbound", southboundTables
	return config
}

func (d *Databases) client(config ovsdb.Config, changed func(ovsdb.State)) *ovsdb.Client {
	observer := config.Changed
	config.Lock = lockName
	config.Changed = func(state ovsdb.State) {
		changed(state)
		if observer != nil {
			observer(state)
		}
		if state.Connected {
			d.notify(Notice{Everything: true})
		}
	}
	return ovsdb.New(config)
}

// Run keeps the cache current until the context ends. The subscriber is called by the goroutines
// that read the connections, so it must only take note.
func (d *Databases) Run(ctx context.Context, subscriber func(Notice)) {
	d.notify = subscriber
	var running sync.WaitGroup
	running.Go(func() { d.nb.Run(ctx) })
	running.Go(func() { d.sb.Run(ctx) })
	running.Go(func() { d.keepTime(ctx) })
	running.Go(func() { d.askHosts(ctx) })
	running.Go(func() { d.followSecurityGroups(ctx) })
	running.Go(func() { d.serveStatelessClients(ctx) })
	running.Wait()
}

func (d *Databases) Status() Status { return Status{d.nb.State(), d.sb.State()} }

// Lock is the lock of one database.
type Lock interface {
	Yield() error
	Queue() error
}

// Locks returns the two locks, for a daemon that may have to give them up.
func (d *Databases) Locks() (north, south Lock) { return d.nb, d.sb }

// TakeTurn calls begin once no other daemon has the turn of that name, and keeps it until the context ends. Without
// a connection to the Northbound database, it does not wait.
func (d *Databases) TakeTurn(ctx context.Context, name string, begin func()) {
	d.nb.TakeTurn(ctx, name, begin)
}

// Read shows one consistent moment of the cache. Updates wait meanwhile, so read must do no I/O.
// While a database is not connected, the view shows it as it last was.
func (d *Databases) Read(read func(View)) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	read(View{d.north, d.south, d.agents, d.rights, d.routes, &d.rules, d.revision})
}

// Refresh returns once the cache holds everything that the Northbound database held at the call.
func (d *Databases) Refresh() error {
	_, err := d.nb.Transact(ovsdb.Select(tableGlobal, []string{"_uuid"}))
	return err
}

// Echo returns once both databases have answered a question. A connection alone does not show that a server has hung.
func (d *Databases) Echo() error {
	if err := d.Refresh(); err != nil {
		return err
	}
	_, err := d.sb.Transact(ovsdb.Select("SB_Global", []string{"_uuid"}))
	return err
}

// write runs a change of the cache, and then passes on its notice.
func (d *Databases) write(change func() (Notice, error)) error {
	d.mu.Lock()
	notice, err := change()
	if !notice.rowsOnly {
		d.revision++
	}
	d.mu.Unlock()
	d.notify(notice)
	return err
}

type northReplica struct{ *Databases }

// Load builds aside, so that nobody sees a partial cache.
func (r northReplica) Load(changes ovsdb.Changes) error {
	fresh := newNorthbound()
	fresh.hashesIPv6 = r.hashesIPv6
	if _, err := fresh.apply(changes, false); err != nil {
		return err
	}
	return r.write(func() (Notice, error) {
		fresh.vacated, r.north = r.north.vacated, fresh
		return Notice{}, nil
	})
}

func (r northReplica) Update(changes ovsdb.Changes) error {
	return r.write(func() (Notice, error) {
		notice, err := r.north.apply(changes, true)
		notice.Wakes = append(notice.Wakes, r.agents.probersOf(notice.ProberSubnets)...)
		return notice, err
	})
}

type southReplica struct{ *Databases }

func (r southReplica) Load(changes ovsdb.Changes) error {
	fresh := newSouthbound()
	if _, _, err := fresh.apply(changes); err != nil {
		return err
	}
	return r.write(func() (Notice, error) {
		fresh.keepTimes(r.south)
		fresh.review(uptime(), r.hostPatience())
		r.south = fresh
		return Notice{}, nil
	})
}

func (r southReplica) Update(changes ovsdb.Changes) error {
	return r.write(func() (notice Notice, err error) {
		var portIDs []string
		notice.Backends, portIDs, err = r.south.apply(changes)
		if r.south.edited && len(r.south.primers) > 0 {
			notice.Wakes = r.north.onTrial()
		}
		if r.south.edited {
			portIDs = append(portIDs, r.south.review(uptime(), r.hostPatience())...)
		}
		if r.south.primerAwaitsRise() {
			select {
			case r.primed <- struct{}{}:
			default:
			}
		}
		notice.Wakes = append(notice.Wakes, r.north.membersOn(portIDs)...)
		notice.Chassis, r.south.chassisChanged = r.south.chassisChanged, false
		return notice, err
	})
}
