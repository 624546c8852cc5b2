package octavia

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"ovnlb/messages"
)

// CheckSameOctavia fails if the API and the get socket disagree on whether a load balancer exists.
// That happens when the endpoint is another region's, so the session then tries the next one.
func (r REST) CheckSameOctavia(ctx context.Context, id string) error {
	client, err := r.client(ctx)
	if err != nil {
		return err
	}
	show := func() error {
		var shown struct {
			LoadBalancer resource `json:"loadbalancer"`
		}
		err := get(ctx, client, &shown, nil, "loadbalancers", id)
		if shown.LoadBalancer.Provisioning == messages.Deleted {
			return messages.ErrNotFound
		}
		return err
	}
	var model struct {
		ID string `json:"loadbalancer_id"`
	}
	// The API is asked before and after the socket, because a user may create or delete in between.
	var exists [3]bool
	for i, err := range []error{show(), r.DriverAgent.get(ctx, messages.KindLoadBalancer, id, &model, &model.ID), show()} {
		if err != nil && !errors.Is(err, messages.ErrNotFound) {
			return err
		}
		exists[i] = err == nil
	}
	if exists[1] == exists[0] || exists[1] == exists[2] {
		return nil
	}
	r.Session.Avoid(client)
	return fmt.Errorf("%w: %s and this host's driver agent disagree on whether load balancer %s exists: "+
		"set [service_auth] region_name to this host's region", messages.ErrOtherOctavia, client.Endpoint, id)
}

// AnyLoadBalancer returns the id of some load balancer of any provider, or "" if the API has none.
func (r REST) AnyLoadBalancer(ctx context.Context) (string, error) {
	var page struct {
		LoadBalancers []resource `json:"loadbalancers"`
	}
	err := r.get(ctx, &page, url.Values{"limit": {"1"}, "fields": {"id"}}, "loadbalancers")
	if err != nil || len(page.LoadBalancers) == 0 {
		return "", err
	}
	return page.LoadBalancers[0].ID, nil
}
