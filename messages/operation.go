package messages

import "slices"

// Kind is a type of Octavia object, named as on the status socket.
type Kind string

const (
	KindLoadBalancer Kind = "loadbalancers"
	KindListener     Kind = "listeners"
	KindPool         Kind = "pools"
	KindMember       Kind = "members"
	KindMonitor      Kind = "healthmonitors"
	KindPolicy       Kind = "l7policies"
	KindRule         Kind = "l7rules"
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
	FieldQoSPolicy    Field = "vip_qos_policy_id"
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

	FieldMonitorAddress Field = "monitor_address"
	FieldMonitorPort    Field = "monitor_port"
	FieldMethod         Field = "http_method"
	FieldPath           Field = "url_path"
	FieldVersion        Field = "http_version"
	FieldDomain         Field = "domain_name"
	FieldCodes          Field = "expected_codes"

	FieldConnectionLimit      Field = "connection_limit"
	FieldClientData           Field = "timeout_client_data"
	FieldMemberConnect        Field = "timeout_member_connect"
	FieldMemberData           Field = "timeout_member_data"
	FieldTCPInspect           Field = "timeout_tcp_inspect"
	FieldHeaders              Field = "insert_headers"
	FieldCertificate          Field = "default_tls_container_ref"
	FieldSNI                  Field = "sni_container_refs"
	FieldClientAuthentication Field = "client_authentication"
	FieldClientCA             Field = "client_ca_tls_container_ref"
	FieldClientCRL            Field = "client_crl_container_ref"
	FieldCiphers              Field = "tls_ciphers"
	FieldTLSVersions          Field = "tls_versions"
	FieldALPN                 Field = "alpn_protocols"
	FieldHSTSMaxAge           Field = "hsts_max_age"
	FieldHSTSSubdomains       Field = "hsts_include_subdomains"
	FieldHSTSPreload          Field = "hsts_preload"

	FieldEncrypted       Field = "tls_enabled"
	FieldPoolCertificate Field = "tls_container_ref"
	FieldPoolCA          Field = "ca_tls_container_ref"
	FieldPoolCRL         Field = "crl_container_ref"

	// Octavia names the action whenever a policy's pool or URL changes.
	FieldAction       Field = "action"
	FieldRedirectCode Field = "redirect_http_code"
	FieldPosition     Field = "position"
	FieldRuleType     Field = "type"
	FieldCompare      Field = "compare_type"
	FieldKey          Field = "key"
	FieldValue        Field = "value"
	FieldInvert       Field = "invert"
)

// Fields lists them all.
var Fields = []Field{
	FieldName, FieldAdminState, FieldQoSPolicy, FieldDefaultPool, FieldAllowedCIDRs, FieldAlgorithm, FieldPersistence,
	FieldWeight, FieldBackup, FieldInterval, FieldTimeout, FieldRise, FieldFall,
	FieldMonitorAddress, FieldMonitorPort, FieldMethod, FieldPath, FieldVersion, FieldDomain, FieldCodes,
	FieldConnectionLimit, FieldClientData, FieldMemberConnect, FieldMemberData, FieldTCPInspect, FieldHeaders,
	FieldCertificate, FieldSNI, FieldClientAuthentication, FieldClientCA, FieldClientCRL,
	FieldCiphers, FieldTLSVersions, FieldALPN, FieldHSTSMaxAge, FieldHSTSSubdomains, FieldHSTSPreload,
	FieldEncrypted, FieldPoolCertificate, FieldPoolCA, FieldPoolCRL,
	FieldAction, FieldRedirectCode, FieldPosition, FieldRuleType, FieldCompare, FieldKey, FieldValue, FieldInvert,
}

// Operation is one validated driver call. It carries values, never differences, so applying it
// twice is the same as applying it once.
//
//sumtype:decl
type Operation interface {
	Head() Header
	// Subjects lists the objects that the operation is about: those that fail if it fails.
	Subjects() []Object
	isOperation()
}

// Header is what every operation has.
type Header struct {
	Verb           Verb
	Target         Object
	LoadBalancerID string
	// PoolID is set when the target is a pool or lies under one.
	PoolID string
	// Changes lists the fields that an update names. The target's other fields keep their stored
	// values, because Octavia does not send all of them.
	Changes []Field
	// Provider is the name that Octavia called the driver by.
	Provider Provider
}

func (h Header) Head() Header       { return h }
func (h Header) Subjects() []Object { return []Object{h.Target} }

// Is reports whether the operation does this to an object of that kind.
func (h Header) Is(verb Verb, kind Kind) bool { return h.Verb == verb && h.Target.Kind == kind }

// Name describes the operation without ids, as in "create members".
func (h Header) Name() string { return string(h.Verb) + " " + string(h.Target.Kind) }

// LoadBalancerOperation creates, updates or deletes a load balancer. A create holds its children.
type LoadBalancerOperation struct {
	Header
	LoadBalancer LoadBalancer
}

type ListenerOperation struct {
	Header
	Listener Listener
}

type PoolOperation struct {
	Header
	Pool Pool
	// ListenerID is the listener that a new pool serves, if any.
	ListenerID string
}

type MemberOperation struct {
	Header
	Member Member
}

// BatchOperation replaces all the members of a pool.
type BatchOperation struct {
	Header
	Members []Member
}

type MonitorOperation struct {
	Header
	Monitor Monitor
}

type PolicyOperation struct {
	Header
	ListenerID string
	Policy     Policy
	// Position counts from 1. One beyond the last, or zero, puts the policy last.
	Position int
}

type RuleOperation struct {
	Header
	ListenerID, PolicyID string
	Rule                 Rule
}

// FailoverOperation rebuilds a load balancer from Octavia's copy.
type FailoverOperation struct{ Header }

func (LoadBalancerOperation) isOperation() {}
func (ListenerOperation) isOperation()     {}
func (PoolOperation) isOperation()         {}
func (MemberOperation) isOperation()       {}
func (BatchOperation) isOperation()        {}
func (MonitorOperation) isOperation()      {}
func (PolicyOperation) isOperation()       {}
func (RuleOperation) isOperation()         {}
func (FailoverOperation) isOperation()     {}

func (o LoadBalancerOperation) Subjects() []Object {
	if o.Verb == Update {
		return o.Header.Subjects()
	}
	return o.LoadBalancer.Objects()
}

func (o ListenerOperation) Subjects() []Object {
	if o.Verb == Update {
		return o.Header.Subjects()
	}
	return slices.Collect(o.Listener.All)
}

func (o PolicyOperation) Subjects() []Object {
	if o.Verb == Update {
		return o.Header.Subjects()
	}
	return slices.Collect(o.Policy.All)
}

func (o PoolOperation) Subjects() []Object {
	if o.Verb == Update {
		return o.Header.Subjects()
	}
	return o.Pool.Objects()
}

func (o BatchOperation) Subjects() []Object { return Pool{Members: o.Members}.Objects()[1:] }
