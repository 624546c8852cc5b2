// Package driver is the endpoint that receives Octavia's driver calls. It refuses what the provider
// does not offer, makes VIP ports, and turns every other call into a request.
package driver

import (
	"context"
	"net/http"
	"net/netip"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/octavia"
	"ovnlb/octavia/models"
)

// Queue takes responsibility for a request: once Submit returns nil, it will be carried out.
type Queue interface {
	Submit(transaction string, operation messages.Operation) error
}

// Cache answers from OVN's rows.
type Cache interface {
	LoadBalancer(id string) (messages.LoadBalancer, bool)
	// LoadBalancerOf finds the load balancer of a pool, a listener or an L7 policy.
	LoadBalancerOf(childID string) (messages.LoadBalancer, bool)
	// HasRouter reports whether clients could reach the proxies of a load balancer with these subnets.
	HasRouter(messages.LoadBalancer, map[string]messages.Subnet) bool
	// Held reports whether its proxies hold its VIPs.
	Held(loadBalancerID string) bool
	// AddressesOf lists its VIPs, their floating IPs, and its proxies' front addresses.
	AddressesOf(messages.LoadBalancer) []netip.Addr
	Filterable(loadBalancerID string) bool
	OwnedVIPPortsWork(context.Context) bool
}

// Ports finds the members for which a client has named no subnet.
type Ports interface {
	NetworksWith(addresses []netip.Addr, owner messages.LoadBalancer, vipSubnet messages.Subnet) [][]string
}

// Neutron is what the synchronous calls need of it.
type Neutron interface {
	Subnet(ctx context.Context, id string) (messages.Subnet, error)
	Port(ctx context.Context, id string) (messages.Port, error)
	PortsNamed(ctx context.Context, names ...string) ([]messages.Port, error)
	CreatePort(context.Context, messages.Port) (messages.Port, error)
	MarkProxied(ctx context.Context, portID string) error
	DeletePort(ctx context.Context, id string) error
	Allocates(ctx context.Context, subnetID string, address netip.Addr) (bool, error)
}

// Driver serves POST /v1/driver/{method}, whose body holds the arguments of the octavia-lib
// method of that name. It validates a call whole before anything is stored.
type Driver struct {
	Queue       Queue
	Cache       Cache
	Ports       Ports
	Neutron     Neutron
	Rights      Rights
	DriverAgent octavia.DriverAgent
	Log         zerolog.Logger
	// Calls comes from NewCallCounter.
	Calls  *prometheus.CounterVec
	Agents Agents
	// Timeouts are those that Octavia gives a listener whose user names none.
	Timeouts messages.Timeouts

	// provider is the name that the call being served was made under.
	provider messages.Provider
	// transaction is the name that the shim has given to Octavia's, if it will say how that ends.
	transaction string
}

func (d Driver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	method := r.PathValue("method")
	var body struct {
		Args arguments `json:"args"`
		// Provider is left out for the name ovn.
		Provider messages.Provider `json:"provider"`
	}
	var result any
	err := httpjson.Read(w, r, &body)
	if err == nil {
		d.provider = body.Provider
		d.transaction = r.URL.Query().Get("transaction")
		result, err = d.call(r.Context(), method, body.Args)
	}
	if err != nil {
		answer, outcome := forTenant(err)
		d.Calls.WithLabelValues(outcome).Inc()
		d.Log.Warn().Err(err).Str("method", models.Clip(method)).Str("result", outcome).Msg("refused a driver call")
		httpjson.WriteError(w, answer)
		return
	}
	d.Calls.WithLabelValues(resultAccepted).Inc()
	httpjson.Write(w, http.StatusOK, map[string]any{"result": result})
}

func (d Driver) call(ctx context.Context, method string, args arguments) (any, error) {
	if method == "create_vip_port" {
		return d.createVIPPorts(ctx, args)
	}
	request, err := d.translate(ctx, method, args)
	if err == nil {
		err = d.admitRights(ctx, request, args)
	}
	if err == nil {
		err = d.admitResult(ctx, request)
	}
	if err == nil {
		err = d.Queue.Submit(d.transaction, request)
	}
	if err != nil && method == "loadbalancer_create" {
		d.abandonVIPPorts(ctx, args)
	}
	return nil, err
}

func (d Driver) translate(ctx context.Context, method string, args arguments) (messages.Operation, error) {
	switch method {
	case "member_batch_update":
		return d.batch(ctx, args)
	case "loadbalancer_failover":
		return d.failover(args)
	}
	if strings.HasPrefix(method, "l7") && d.provider != messages.ProviderOVNLB {
		return nil, messages.NotImplemented("the OVN provider has no method %.60q: use a proxy on the members"+useOVNLB, method)
	}
	cut := strings.LastIndexByte(method, '_')
	if verb := messages.Verb(method[cut+1:]); cut > 0 && (verb == messages.Create || verb == messages.Update || verb == messages.Delete) {
		switch method[:cut] {
		case "loadbalancer":
			return d.loadBalancer(ctx, verb, args)
		case "listener":
			return d.listener(verb, args)
		case "pool":
			return d.pool(ctx, verb, args)
		case "member":
			return d.member(ctx, verb, args)
		case "health_monitor":
			return d.monitor(ctx, verb, args)
		case "l7policy":
			return d.policy(ctx, verb, args)
		case "l7rule":
			return d.rule(ctx, verb, args)
		}
	}
	return nil, messages.NotImplemented("the OVN provider has no method %.60q", method)
}

// arguments are a driver method's positional arguments.
type arguments []jsontext.Value

// read decodes the first arguments, one into each target. A nil target skips one.
func (a arguments) read(targets ...any) error {
	if len(a) < len(targets) {
		return messages.Invalid("the call has %d arguments, and needs %d", len(a), len(targets))
	}
	for i, target := range targets {
		if target == nil {
			continue
		}
		if err := json.Unmarshal(a[i], target, httpjson.Lenient); err != nil {
			return messages.Invalid("argument %d: %.200s", i+1, err.Error())
		}
	}
	return nil
}

// readChanges lays an update's second argument over the old object.
func (a arguments) readChanges(verb messages.Verb, old any) error {
	if verb != messages.Update {
		return nil
	}
	return a.read(nil, old)
}

// namedFields lists the fields that an update's second argument sets or clears.
func (a arguments) namedFields(verb messages.Verb) (fields []messages.Field) {
	var changes map[messages.Field]jsontext.Value
	_ = a.readChanges(verb, &changes) // reading them into the model has reported any error
	for _, field := range messages.Fields {
		if _, named := changes[field]; named {
			fields = append(fields, field)
		}
	}
	return fields
}

// Agents stands for the host agents.
type Agents interface {
	AnyLive(context.Context) bool
	// Admit refuses a change for which the hosts, the port quota or the project's budget have no room.
	Admit(ctx context.Context, before, after messages.LoadBalancer, held bool) error
	// Offer holds secrets in memory for a short while, for the agents that will ask for them.
	Offer([]messages.Secret)
}
