package messages

import "time"

// Provisioning is a provisioning_status.
type Provisioning string

const (
	Active        Provisioning = "ACTIVE"
	Deleted       Provisioning = "DELETED"
	Failed        Provisioning = "ERROR"
	PendingCreate Provisioning = "PENDING_CREATE"
	PendingUpdate Provisioning = "PENDING_UPDATE"
	PendingDelete Provisioning = "PENDING_DELETE"
)

// Pending reports whether Octavia is waiting for the provider.
func (p Provisioning) Pending() bool {
	return p == PendingCreate || p == PendingUpdate || p == PendingDelete
}

// Operating is an operating_status.
type Operating string

const (
	Online    Operating = "ONLINE"
	Offline   Operating = "OFFLINE"
	Degraded  Operating = "DEGRADED"
	Down      Operating = "ERROR"
	Draining  Operating = "DRAINING"
	NoMonitor Operating = "NO_MONITOR"
)

// Status is the state of one object. In a report, an empty field is left as it is.
type Status struct {
	Provisioning Provisioning `json:"provisioning_status,omitzero"`
	Operating    Operating    `json:"operating_status,omitzero"`
}

// Statuses covers some or all of one load balancer's objects.
type Statuses map[Object]Status

// EndsOperation reports whether there is a provisioning status. Such a report must never be late or repeated.
func (s Statuses) EndsOperation() bool {
	for _, status := range s {
		if status.Provisioning != "" {
			return true
		}
	}
	return false
}

// CountL7 counts the policies and rules. Octavia loads the whole load balancer to write the status of each.
func (s Statuses) CountL7() (count int) {
	for object := range s {
		if object.IsL7() {
			count++
		}
	}
	return count
}

// IsL7 reports whether the object is a policy or a rule.
func (o Object) IsL7() bool { return o.Kind == KindPolicy || o.Kind == KindRule }

// Tree is the operating status of every object of one load balancer.
type Tree map[Object]Operating

// StatusSnapshot is what Octavia's REST API says about one load balancer.
type StatusSnapshot struct {
	ID        string
	ProjectID string
	Provider  Provider
	ChangedAt time.Time
	// These are the load balancer's own settings, for when the get socket withholds it.
	Name        string
	Disabled    bool
	VIPSettings VIPSettings
	// Statuses holds every object, or in a listing the load balancer alone.
	Statuses Statuses
}

// Status returns the status of the load balancer itself.
func (s StatusSnapshot) Status() Status { return s.Statuses[Object{KindLoadBalancer, s.ID}] }

// Match says how surely an unanswered request is the operation that Octavia is waiting for.
type Match int

const (
	// NoMatch means that something is pending that the request did not lock.
	NoMatch Match = iota
	// LikelyMatch means that only its parents are pending. Its status may have been taken in part.
	LikelyMatch
	// ExactMatch means that its own target is pending too.
	ExactMatch
)
