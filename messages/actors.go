package messages

import "time"

// Request is an operation that is in the journal.
type Request struct {
	// Sequence numbers a daemon's requests, from 1.
	Sequence  uint64
	Accepted  time.Time
	Operation Operation
}

// What a balancer receives from the driver endpoint. Accepting comes first, and then one of the other two.
type (
	// Accepting announces a request that is being written to the journal.
	Accepting struct{}
	// NotAccepted says that the journal could not be written.
	NotAccepted struct{}
	// Accepted hands over a request that is on disk.
	Accepted struct {
		Request
		// Removable lists the members that a batch would have removed at this moment.
		Removable []Object
	}
)

// Resumed hands a balancer what an earlier run left in the journal. With no requests, it says only
// that Octavia may be wrong about the load balancer.
type Resumed struct{ Requests []Request }

// What a balancer receives from the watchers. None carries a value: the balancer reads the current
// facts, so the next message repairs whatever a missed one left wrong.
type (
	HealthChanged     struct{}
	TopologyChanged   struct{}
	FloatingIPChanged struct{}
	AgentsChanged     struct{}
)

// Compare asks a balancer to compare its load balancer with Octavia's copy.
type Compare struct {
	// Unlisted means that a whole listing of Octavia's lacks the load balancer, so what is left of it may go.
	Unlisted bool
	// Empty means that the listing has no load balancer at all.
	Empty bool
	// StrayPorts are VIP ports that would go with it.
	StrayPorts []string
	// Rowless means that the listing has the load balancer, and OVN does not.
	Rowless bool
}

// Sync is a comparison that an operator waits for. It also adopts foreign rows and retries failed objects.
type Sync struct {
	// ID is not zero, and differs between the syncs of one daemon.
	ID         uint64
	Options    SyncOptions
	StrayPorts []string
	// Answer must have room for the result.
	Answer chan<- SyncResult
}

// SyncAbandoned says that nobody waits for a sync any longer.
type SyncAbandoned struct{ ID uint64 }

// RoleChanged tells a housekeeping actor that a database was loaded, or that a lock changed hands.
type RoleChanged struct{}

// Unfit says, for each database, why this daemon cannot do the job of its lock's holder. It is empty if it can.
type Unfit struct {
	Northbound string `json:"northbound,omitzero"`
	Southbound string `json:"southbound,omitzero"`
}

// Cause says which kind of fact changed.
type Cause string

const (
	CauseTopology   Cause = "topology" // the load balancer's own rows included
	CauseFloatingIP Cause = "floating-ip"
	CauseHealth     Cause = "health"
	CauseAgents     Cause = "agents" // their ports, how many take proxies, or who gives them orders
)

// Wake names a load balancer whose facts changed. It carries none of them.
type Wake struct {
	LoadBalancerID string
	Cause          Cause
}
