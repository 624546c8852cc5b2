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

// Field is a setting that an update can change, named as in octavia-lib.
type Field string

const (
	FieldName         Field = "name"
	FieldAdminState   Field = "admin_state_up"
	FieldDefaultPool  Field = "default_pool_id"
	FieldAllowedCIDRs Field = "allowed_cidrs"
	FieldAlgorithm    Field = "lb_algorithm"
	FieldPersistence  Field = "session_persistence"
	FieldWeight       Field = "weight"
	FieldBackup       Field = "backup"
	FieldInterval     Field = "delay"
	FieldTimeout      Field = "timeout"
	FieldRise         Field = "max_retries"
	FieldFall         Field = "max_retries_down"
)

// Fields lists them all.
var Fields = []Field{
	FieldName, FieldAdminState, FieldDefaultPool, FieldAllowedCIDRs, FieldAlgorithm, FieldPersistence,
	FieldWeight, FieldBackup, FieldInterval, FieldTimeout, FieldRise, FieldFall,
}

// Request is one validated driver call. It carries values, never differences, so applying it twice
// is the same as applying it once.
type Request struct {
	Verb           Verb   `json:"verb"`
	Target         Object `json:"target"`
	LoadBalancerID string `json:"load_balancer_id"`
	// PoolID is set when the target is a pool or lies under one.
	PoolID string `json:"pool_id,omitzero"`
	// ListenerID is the listener that a new pool serves, if any.
	ListenerID string `json:"listener_id,omitzero"`
	// Changes lists the fields that an update names. The target's other fields keep their stored
	// values, because Octavia does not send all of them.
	Changes []Field `json:"changes,omitempty"`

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
