package octavia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

const (
	// Octavia loads whole object graphs to list them, so small pages keep its workers responsive.
	pageSize = 200
)

// Session gives an authenticated client of the load-balancer service.
type Session interface {
	Client(context.Context) (*gophercloud.ServiceClient, error)
	// Avoid makes the session turn from this client's endpoint to the catalog's next, if there is one.
	Avoid(*gophercloud.ServiceClient)
}

// REST reads Octavia's API, the only place that shows statuses.
type REST struct {
	Session Session
	// DriverAgent is the driver agent of the Octavia that is meant.
	DriverAgent DriverAgent
	// Migration, unless it is nil, returns a load balancer's.
	Migration func(id string) messages.Migration
}

// resource holds what we read of any object, in a listing or in the status tree.
type resource struct {
	ID           string                `json:"id"`
	Name         string                `json:"name"`
	ProjectID    string                `json:"project_id"`
	VIP          string                `json:"vip_address"`
	Provisioning messages.Provisioning `json:"provisioning_status"`
	Operating    messages.Operating    `json:"operating_status"`
	Provider     messages.Provider     `json:"provider"`
	CreatedAt    string                `json:"created_at"`
	UpdatedAt    string                `json:"updated_at"`
	Listeners    []resource            `json:"listeners"`
	Pools        []resource            `json:"pools"`
	Members      []resource            `json:"members"`
	Monitor      *resource             `json:"health_monitor"`
	MonitorID    string                `json:"healthmonitor_id"`
	Policies     []resource            `json:"l7policies"`
	Rules        []resource            `json:"rules"`
	Tags         []string              `json:"tags"`
	Position     int                   `json:"position"`
	Enabled      *bool                 `json:"admin_state_up"`
	GroupIDs     []string              `json:"vip_sg_ids"`
	QoSPolicyID  string                `json:"vip_qos_policy_id"`

	// last marks the last policy of a listener that has rules.
	last bool
}

func (r resource) snapshot() messages.StatusSnapshot {
	snapshot := messages.StatusSnapshot{ID: r.ID, ProjectID: r.ProjectID, Provider: r.Provider, Statuses: messages.Statuses{}}
	snapshot.Name, snapshot.Disabled = models.Clip(r.Name), r.Enabled != nil && !*r.Enabled
	snapshot.VIPSettings = messages.VIPSettings{GroupIDs: slices.Compact(slices.Sorted(slices.Values(r.GroupIDs))), QoSPolicyID: r.QoSPolicyID}
	snapshot.ChangedAt, _ = time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(cmp.Or(r.UpdatedAt, r.CreatedAt), "Z"))
	r.addTo(snapshot.Statuses, messages.KindLoadBalancer)
	return snapshot
}

func (r resource) addTo(statuses messages.Statuses, kind messages.Kind) {
	statuses[messages.Object{Kind: kind, ID: r.ID}] = messages.Status{Provisioning: r.Provisioning, Operating: r.Operating}
}

// List returns the load balancers of both provider names that match the filters, without their children.
// Without the right to read every project, Octavia silently lists only our own.
func (r REST) List(ctx context.Context, filters map[string]string) (found []messages.StatusSnapshot, err error) {
	listed, err := r.loadBalancers(ctx, filters, "operating_status", "created_at", "updated_at")
	for _, lb := range listed {
		found = append(found, lb.snapshot())
	}
	return found, err
}

func (r REST) loadBalancers(
	ctx context.Context, filters map[string]string, fields ...string,
) (all []resource, _ error) {
	query := url.Values{"fields": append([]string{"id", "provider", "provisioning_status"}, fields...)}
	for key, value := range filters {
		query.Set(key, value)
	}
	for _, provider := range messages.Providers { // Octavia's filters take one value each.
		query.Set("provider", string(provider))
		listed, err := r.list(ctx, maps.Clone(query), "loadbalancers")
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(listed, func(lb resource) bool {
			return lb.Provider != provider || lb.Provisioning == messages.Deleted || !messages.ValidID(lb.ID)
		})...)
	}
	return all, nil
}

// StatusSnapshot returns the statuses of a load balancer and all its objects. Most L7 rules lack their
// operating status. It gives ErrNotFound for one that is deleted, and ErrRefused for another provider's.
func (r REST) StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error) {
	var shown struct {
		LoadBalancer resource `json:"loadbalancer"`
	}
	if err := r.get(ctx, &shown, nil, "loadbalancers", id); err != nil {
		return messages.StatusSnapshot{}, err
	}
	migrating := r.seeThroughMigration(&shown.LoadBalancer)
	switch lb := shown.LoadBalancer; {
	case lb.Provisioning == messages.Deleted:
		return messages.StatusSnapshot{}, fmt.Errorf("load balancer %s: %w", id, messages.ErrNotFound)
	case !slices.Contains(messages.Providers, lb.Provider):
		return messages.StatusSnapshot{}, fmt.Errorf("%w: load balancer %s belongs to provider %q", messages.ErrRefused, id, lb.Provider)
	}
	var tree struct {
		Statuses struct {
			LoadBalancer resource `json:"loadbalancer"`
		} `json:"statuses"`
	}
	if err := r.get(ctx, &tree, nil, "loadbalancers", id, "status"); err != nil {
		return messages.StatusSnapshot{}, err
	}
	snapshot := shown.LoadBalancer.snapshot()
	if migrating {
		tree.Statuses.LoadBalancer.Provisioning = messages.Active
	}
	addTree(snapshot.Statuses, tree.Statuses.LoadBalancer)
	if lb := shown.LoadBalancer; lb.Provider == messages.ProviderOVNLB && len(lb.Listeners) > 0 {
		if err := r.addPolicies(ctx, snapshot); err != nil {
			return messages.StatusSnapshot{}, err
		}
	}
	// The tree leaves out pools that no listener uses.
	unused := map[string]bool{}
	for _, pool := range shown.LoadBalancer.Pools {
		if _, seen := snapshot.Statuses[messages.Object{Kind: messages.KindPool, ID: pool.ID}]; !seen {
			unused[pool.ID] = true
		}
	}
	if len(unused) == 0 {
		return snapshot, nil
	}
	return snapshot, r.addPools(ctx, snapshot, unused)
}

func addTree(statuses messages.Statuses, lb resource) {
	lb.addTo(statuses, messages.KindLoadBalancer)
	for _, listener := range lb.Listeners {
		listener.addTo(statuses, messages.KindListener)
		for _, pool := range listener.Pools {
			pool.addTo(statuses, messages.KindPool)
			if pool.Monitor != nil && pool.Monitor.ID != "" {
				pool.Monitor.addTo(statuses, messages.KindMonitor)
			}
			for _, member := range pool.Members {
				member.addTo(statuses, messages.KindMember)
			}
		}
	}
}

// addPools makes as few calls as it can, since Octavia loads the whole load balancer for each.
func (r REST) addPools(ctx context.Context, snapshot messages.StatusSnapshot, wanted map[string]bool) error {
	fields := []string{"id", "provisioning_status", "operating_status"}
	pools, err := r.list(ctx, url.Values{"loadbalancer_id": {snapshot.ID}, "fields": append(fields, "members", "healthmonitor_id")}, "pools")
	add := func(kind messages.Kind, query url.Values, path ...string) {
		var children []resource
		if query["fields"] = fields; err == nil {
			children, err = r.list(ctx, query, path...)
		}
		for _, child := range children {
			child.addTo(snapshot.Statuses, kind)
		}
	}
	for _, pool := range slices.DeleteFunc(pools, func(pool resource) bool { return !wanted[pool.ID] }) {
		pool.addTo(snapshot.Statuses, messages.KindPool)
		untold := pool.Members == nil // the listing does not say what children it has
		if untold || len(pool.Members) > 0 {
			add(messages.KindMember, url.Values{}, "pools", pool.ID, "members")
		}
		if untold || pool.MonitorID != "" {
			add(messages.KindMonitor, url.Values{"pool_id": {pool.ID}}, "healthmonitors")
		}
	}
	if errors.Is(err, messages.ErrNotFound) {
		return errors.New("a pool went while it was being read") // the load balancer did not
	}
	return err
}

// list reads every page, or fails. Octavia's link to the next page drops the filters, so only
// its presence is used.
func (r REST) list(ctx context.Context, query url.Values, path ...string) ([]resource, error) {
	query.Set("limit", strconv.Itoa(pageSize))
	return r.listUpTo(ctx, math.MaxInt, query, path...)
}

// listUpTo asks for no further page once it has that many. Octavia links to one whenever a page is full.
func (r REST) listUpTo(ctx context.Context, enough int, query url.Values, path ...string) (all []resource, err error) {
	collection := path[len(path)-1]
	for {
		var page map[string][]struct {
			resource
			Rel string `json:"rel"`
		}
		if err := r.get(ctx, &page, query, path...); err != nil {
			return nil, err
		}
		for _, item := range page[collection] {
			all = append(all, item.resource)
		}
		more := false
		for _, link := range page[collection+"_links"] {
			more = more || link.Rel == "next"
		}
		if !more || len(page[collection]) == 0 || len(all) >= enough {
			return all, nil
		}
		marker := all[len(all)-1].ID
		if marker == query.Get("marker") {
			return nil, fmt.Errorf("listing Octavia's %s: the same page came twice", collection)
		}
		query.Set("marker", marker)
	}
}

func (r REST) get(ctx context.Context, into any, query url.Values, path ...string) error {
	client, err := r.client(ctx)
	if err != nil {
		return err
	}
	return get(ctx, client, into, query, path...)
}

func (r REST) client(ctx context.Context) (*gophercloud.ServiceClient, error) {
	client, err := r.Session.Client(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Octavia's API: %w", err)
	}
	return client, nil
}

func get(ctx context.Context, client *gophercloud.ServiceClient, into any, query url.Values, path ...string) error {
	target := client.ServiceURL(slices.Concat([]string{"lbaas"}, path)...)
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	_, err := client.Get(ctx, target, into, nil) //nolint:bodyclose // gophercloud reads and closes it
	reply, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	switch what := strings.Join(path, "/"); {
	case err == nil:
		return nil
	case !answered:
		return fmt.Errorf("reading Octavia's %s: %w", what, err)
	case reply.Actual == http.StatusForbidden:
		return fmt.Errorf("reading Octavia's %s: %w: the [service_auth] user must be able to read every project", what, messages.ErrDenied)
	case reply.Actual == http.StatusNotFound && strings.Contains(string(reply.Body), "faultstring"): // not a proxy's 404
		return fmt.Errorf("%s %w in Octavia", what, messages.ErrNotFound)
	default:
		return fmt.Errorf("reading Octavia's %s: HTTP status %d: %.200q", what, reply.Actual, reply.Body)
	}
}
