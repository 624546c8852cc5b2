package octavia

import (
	"context"
	"net/url"
	"slices"

	"ovnlb/messages"
)

// Summary is what identifies a load balancer to a person, and its provisioning status.
type Summary struct {
	ID, Name, ProjectID, VIP string
	Provisioning             messages.Provisioning
}

// Summaries lists this provider's load balancers that match the filters.
func (r REST) Summaries(ctx context.Context, filters map[string]string) (found []Summary, err error) {
	listed, err := r.loadBalancers(ctx, filters, "name", "project_id", "vip_address")
	for _, lb := range listed {
		found = append(found, Summary{lb.ID, lb.Name, lb.ProjectID, lb.VIP, lb.Provisioning})
	}
	return found, err
}

// ProviderEnabled reports whether Octavia's API offers either provider name to tenants.
func (r REST) ProviderEnabled(ctx context.Context) (bool, error) {
	var listed struct {
		Providers []resource `json:"providers"`
	}
	err := r.get(ctx, &listed, url.Values{}, "providers")
	for _, provider := range listed.Providers {
		if slices.Contains(messages.Providers, messages.Provider(provider.Name)) {
			return true, nil
		}
	}
	return false, err
}
