package cloud

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// The objects of Octavia's database. Their JSON is octavia-lib's. The API fills in ids, parents and
// defaults; the zero Status of a description is ignored.

type LoadBalancer struct {
	ID             string          `json:"loadbalancer_id"`
	Name           string          `json:"name"`
	ProjectID      string          `json:"project_id"`
	Disabled       AdminDown       `json:"admin_state_up"`
	Address        string          `json:"vip_address"`
	NetworkID      string          `json:"vip_network_id"`
	SubnetID       string          `json:"vip_subnet_id"`
	PortID         string          `json:"vip_port_id"`
	AdditionalVIPs []AdditionalVIP `json:"additional_vips"`
	Listeners      []*Listener     `json:"listeners,omitempty"`
	Pools          []*Pool         `json:"pools,omitempty"`
	Flavor         Fields          `json:"flavor,omitempty"`

	// Provider is empty for ovn. As in Octavia, only the REST API tells it.
	Provider        messages.Provider `json:"-"`
	messages.Status `json:"-"`
}

// KeepInOVN makes it one of the provider ovnlb whose flavor proxies nothing that OVN can serve.
func (lb *LoadBalancer) KeepInOVN() {
	lb.Provider, lb.Flavor = messages.ProviderOVNLB, Fields{"proxy_tcp": false, "proxy_udp": false}
}

type AdditionalVIP struct {
	Address   string `json:"ip_address,omitzero"`
	NetworkID string `json:"network_id"`
	SubnetID  string `json:"subnet_id"`
	PortID    string `json:"port_id,omitzero"`
}

type Listener struct {
	ID              string       `json:"listener_id"`
	LoadBalancerID  string       `json:"loadbalancer_id"`
	Name            string       `json:"name"`
	Disabled        AdminDown    `json:"admin_state_up"`
	Protocol        string       `json:"protocol"`
	Port            int          `json:"protocol_port"`
	PoolID          Ref          `json:"default_pool_id"`
	AllowedCIDRs    []string     `json:"allowed_cidrs"`
	ConnectionLimit int          `json:"connection_limit,omitzero"`
	CertificateRef  string       `json:"default_tls_container_ref,omitzero"`
	Certificate     *Certificate `json:"default_tls_container_data,omitzero"`
	Policies        []*Policy    `json:"l7policies,omitempty"`
	// Pool is derived from PoolID.
	Pool *Pool `json:"default_pool"`

	messages.Status `json:"-"`
}

type Pool struct {
	ID             string       `json:"pool_id"`
	LoadBalancerID string       `json:"loadbalancer_id"`
	Name           string       `json:"name"`
	Disabled       AdminDown    `json:"admin_state_up"`
	Protocol       string       `json:"protocol"`
	Algorithm      string       `json:"lb_algorithm"`
	Persistence    *Persistence `json:"session_persistence"`
	Members        []*Member    `json:"members"`
	Monitor        *Monitor     `json:"healthmonitor"`
	// ListenerID is the first listener that uses the pool. In a new pool, it asks to become one's default.
	ListenerID string `json:"listener_id,omitzero"`

	messages.Status `json:"-"`
}

type Persistence struct {
	Type    string `json:"type"`
	Timeout *int   `json:"persistence_timeout"`
}

type Member struct {
	ID       string    `json:"member_id"`
	PoolID   string    `json:"pool_id"`
	Name     string    `json:"name"`
	Disabled AdminDown `json:"admin_state_up"`
	Address  string    `json:"address"`
	Port     int       `json:"protocol_port"`
	SubnetID Ref       `json:"subnet_id"`
	Weight   *int      `json:"weight"`
	Backup   bool      `json:"backup"`

	messages.Status `json:"-"`
}

type Monitor struct {
	ID       string    `json:"healthmonitor_id"`
	PoolID   string    `json:"pool_id"`
	Name     string    `json:"name"`
	Disabled AdminDown `json:"admin_state_up"`
	Type     string    `json:"type"`
	Delay    int       `json:"delay"`
	Timeout  int       `json:"timeout"`
	Rise     int       `json:"max_retries"`
	Fall     int       `json:"max_retries_down"`

	messages.Status `json:"-"`
}

// AdminDown is the negation of admin_state_up, so that the zero value of an object is enabled.
type AdminDown bool

func (down AdminDown) MarshalJSON() ([]byte, error) { return strconv.AppendBool(nil, !bool(down)), nil }

func (down *AdminDown) UnmarshalJSON(text []byte) error {
	*down = string(text) == "false"
	return nil
}

// Ref is an id that is null when empty.
type Ref string

func (r Ref) MarshalJSON() ([]byte, error) {
	if r == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(r))
}

// Member describes a member on this port.
func (p Port) Member(port int) *Member {
	return &Member{Address: p.Address(), Port: port, SubnetID: Ref(p.SubnetID())}
}

// Node is any object of a load balancer, itself included.
type Node struct {
	messages.Object
	*messages.Status
	// Value points to the object.
	Value any
	// Pool is the pool that it is, or lies under.
	Pool *Pool
}

// Nodes yields the load balancer and everything under it, parents first.
func (lb *LoadBalancer) Nodes(yield func(Node) bool) {
	visit := func(kind messages.Kind, id string, status *messages.Status, value any, pool *Pool) bool {
		return yield(Node{messages.Object{Kind: kind, ID: id}, status, value, pool})
	}
	more := visit(messages.KindLoadBalancer, lb.ID, &lb.Status, lb, nil)
	for _, l := range lb.Listeners {
		more = more && visit(messages.KindListener, l.ID, &l.Status, l, nil)
		for _, p := range l.Policies {
			more = more && visit(messages.KindPolicy, p.ID, &p.Status, p, nil)
			for _, r := range p.Rules {
				more = more && visit(messages.KindRule, r.ID, &r.Status, r, nil)
			}
		}
	}
	for _, p := range lb.Pools {
		more = more && visit(messages.KindPool, p.ID, &p.Status, p, p)
		if m := p.Monitor; m != nil {
			more = more && visit(messages.KindMonitor, m.ID, &m.Status, m, p)
		}
		for _, m := range p.Members {
			more = more && visit(messages.KindMember, m.ID, &m.Status, m, p)
		}
	}
}

// Find returns the object with this id.
func (lb *LoadBalancer) Find(id string) (Node, bool) {
	for node := range lb.Nodes {
		if node.ID == id {
			return node, true
		}
	}
	return Node{}, false
}

// Settled reports whether Octavia waits for nothing.
func (lb *LoadBalancer) Settled() bool {
	if lb.Provisioning == messages.Deleted {
		return true
	}
	for node := range lb.Nodes {
		if node.Provisioning.Pending() {
			return false
		}
	}
	return true
}

// clone shares only what is replaced whole and never changed in place.
func (lb *LoadBalancer) clone() *LoadBalancer {
	c := *lb
	c.Listeners, c.Pools = cloneEach(lb.Listeners), cloneEach(lb.Pools)
	for i, pool := range c.Pools {
		c.Pools[i] = pool.clone()
	}
	for _, listener := range c.Listeners {
		listener.Policies = cloneEach(listener.Policies)
		for _, policy := range listener.Policies {
			policy.Rules = cloneEach(policy.Rules)
		}
	}
	c.link()
	return &c
}

func (p *Pool) clone() *Pool {
	c := *p
	if c.Members = cloneEach(p.Members); p.Monitor != nil {
		c.Monitor = new(*p.Monitor)
	}
	return &c
}

func cloneEach[T any](objects []*T) []*T {
	copies := make([]*T, len(objects))
	for i, object := range objects {
		copies[i] = new(*object)
	}
	return copies
}

// link derives the references between listeners and pools from each listener's PoolID.
func (lb *LoadBalancer) link() {
	for _, pool := range lb.Pools {
		pool.ListenerID = ""
	}
	for _, listener := range lb.Listeners {
		for i, policy := range listener.Policies {
			policy.Position = i + 1
		}
		i := slices.IndexFunc(lb.Pools, func(p *Pool) bool { return p.ID == string(listener.PoolID) })
		if i < 0 {
			listener.PoolID, listener.Pool = "", nil
			continue
		}
		listener.Pool = lb.Pools[i]
		listener.Pool.ListenerID = cmp.Or(listener.Pool.ListenerID, listener.ID)
	}
}

// erase removes a child. A pool takes its members and monitor with it.
func (lb *LoadBalancer) erase(node Node) {
	switch object := node.Value.(type) {
	case *Listener:
		lb.Listeners = without(lb.Listeners, object)
	case *Pool:
		lb.Pools = without(lb.Pools, object)
	case *Member:
		node.Pool.Members = without(node.Pool.Members, object)
	case *Monitor:
		node.Pool.Monitor = nil
	case *Policy:
		listener, _ := lb.parents(node)
		listener.Policies = without(listener.Policies, object)
	case *Rule:
		_, policy := lb.parents(node)
		policy.Rules = without(policy.Rules, object)
	}
	lb.link()
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(element T) bool { return element == unwanted })
}

var pendingCreate = messages.Status{Provisioning: messages.PendingCreate, Operating: messages.Offline}

func (lb *LoadBalancer) complete() {
	lb.ID, lb.ProjectID, lb.Status = cmp.Or(lb.ID, NewID()), cmp.Or(lb.ProjectID, Tenant), pendingCreate
	for _, pool := range lb.Pools {
		pool.complete(lb.ID)
	}
	for _, listener := range lb.Listeners {
		listener.complete(lb.ID)
	}
}

func (l *Listener) complete(loadBalancerID string) {
	l.ID, l.LoadBalancerID, l.Status = cmp.Or(l.ID, NewID()), loadBalancerID, pendingCreate
	if l.Pool != nil {
		l.PoolID = Ref(l.Pool.ID)
	}
	for _, policy := range l.Policies {
		policy.complete(l.ID)
	}
}

func (p *Pool) complete(loadBalancerID string) {
	p.ID, p.LoadBalancerID, p.Status = cmp.Or(p.ID, NewID()), loadBalancerID, pendingCreate
	p.Algorithm = cmp.Or(p.Algorithm, "SOURCE_IP_PORT")
	if p.Monitor != nil {
		p.Monitor.complete(p)
	}
	for _, member := range p.Members {
		member.complete(p)
	}
}

func (m *Member) complete(pool *Pool) {
	m.ID, m.PoolID, m.Status = cmp.Or(m.ID, NewID()), pool.ID, pendingCreate
	if m.Weight = cmp.Or(m.Weight, new(1)); pool.Monitor == nil {
		m.Operating = messages.NoMonitor
	}
}

func (m *Monitor) complete(pool *Pool) {
	m.ID, m.PoolID, m.Status = cmp.Or(m.ID, NewID()), pool.ID, pendingCreate
	if m.Type == "" {
		m.Type = map[bool]string{true: "TCP", false: "UDP-CONNECT"}[pool.Protocol == "TCP"]
	}
	m.Delay, m.Timeout, m.Rise, m.Fall = cmp.Or(m.Delay, 5), cmp.Or(m.Timeout, 3), cmp.Or(m.Rise, 2), cmp.Or(m.Fall, 3)
}
