package octavia

import (
	"context"
	"net/url"
	"slices"

	"ovnlb/messages"
)

// Names returns, by id, the names that a tenant has given to a load balancer's listeners, pools, members and policies.
// It avoids the get socket, for which Octavia would fetch every certificate from Barbican.
func (r REST) Names(ctx context.Context, lb messages.LoadBalancer) (map[string]string, error) {
	var tree struct {
		Statuses struct {
			LoadBalancer resource `json:"loadbalancer"`
		} `json:"statuses"`
	}
	err := r.get(ctx, &tree, nil, "loadbalancers", lb.ID, "status")
	names, seen := map[string]string{}, map[string]bool{}
	var add func([]resource)
	add = func(objects []resource) {
		for _, object := range objects {
			if seen[object.ID] = true; object.Name != "" {
				names[object.ID] = object.Name
			}
			add(slices.Concat(object.Pools, object.Members))
		}
	}
	list := func(query url.Values, path ...string) {
		var listed []resource
		if query["fields"] = []string{"id", "name"}; err == nil {
			listed, err = r.list(ctx, query, path...)
		}
		add(listed)
	}
	add(tree.Statuses.LoadBalancer.Listeners)
	// The tree leaves out the policies, and the pools that no listener uses.
	for _, listener := range lb.Listeners {
		if len(listener.Policies) > 0 {
			list(url.Values{"listener_id": {listener.ID}}, "l7policies")
		}
	}
	unused := slices.DeleteFunc(slices.Clone(lb.Pools), func(pool messages.Pool) bool { return seen[pool.ID] })
	if len(unused) > 0 {
		list(url.Values{"loadbalancer_id": {lb.ID}}, "pools")
	}
	for _, pool := range unused {
		if len(pool.Members) > 0 {
			list(url.Values{}, "pools", pool.ID, "members")
		}
	}
	return names, err
}
