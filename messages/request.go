package messages

// Kind is a type of Octavia object, named as on the status socket.
type Kind string

const (
	KindLoadBalancer Kind = "loadbalancers"
	KindListener     Kind = "listeners"
	KindPool         Kind = "pools"
	KindMember       Kind = "members"
	KindMonitor      Kind = "healthmonitors"
)

// Object identifies one Octavia object.
type Object struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
}

// Verb is what a request does to its target.
type Verb string

const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	// ReplaceMembers is the batch update. Its target is the pool.
	ReplaceMembers Verb = "replace_members"
	Failover       Verb = "failover"
)

// Request is one validated driver call. It carries its target whole, so applying it twice is
// the same as applying it once.
type Request struct {
	Verb           Verb   `json:"verb"`
	Target         Object `json:"target"`
	LoadBalancerID string `json:"load_balancer_id"`
	// PoolID is set when the target is a pool or lies under one.
	PoolID string `json:"pool_id,omitzero"`
	// ListenerID is the listener that a new pool serves, if any.
	ListenerID string `json:"listener_id,omitzero"`

	LoadBalancer *LoadBalancer `json:"load_balancer,omitzero"`
	Listener     *Listener     `json:"listener,omitzero"`
	Pool         *Pool         `json:"pool,omitzero"`
	Members      []Member      `json:"members,omitempty"`
	Monitor      *Monitor      `json:"monitor,omitzero"`
}

// Is reports whether the request does this to an object of that kind.
func (r Request) Is(verb Verb, kind Kind) bool { return r.Verb == verb && r.Target.Kind == kind }

// Name describes the operation without ids, as in "create members".
func (r Request) Name() string { return string(r.Verb) + " " + string(r.Target.Kind) }

// Subjects lists the objects that the request is about: those that fail if it fails.
func (r Request) Subjects() []Object {
	switch {
	case r.Verb == ReplaceMembers:
		return Pool{Members: r.Members}.Objects()[1:]
	case r.Verb == Update || r.Verb == Failover:
		return []Object{r.Target}
	case r.LoadBalancer != nil:
		return r.LoadBalancer.Objects()
	case r.Pool != nil:
		return r.Pool.Objects()
	}
	return []Object{r.Target}
}

// Cause says which kind of fact changed.
type Cause string

const (
	CauseTopology   Cause = "topology" // the load balancer's own rows included
	CauseFloatingIP Cause = "floating-ip"
	CauseHealth     Cause = "health"
)

// Wake names a load balancer whose facts changed. It carries none of them.
type Wake struct {
	LoadBalancerID string
	Cause          Cause
}
