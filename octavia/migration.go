package octavia

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2"

	"ovnlb/messages"
)

// seeThroughMigration shows a load balancer that a migration has locked as one of ours that waits for nothing. A
// daemon would otherwise take the lock for a stuck request, and release it.
func (r REST) seeThroughMigration(lb *resource) bool {
	if r.Migration == nil {
		return false
	}
	m := r.Migration(lb.ID)
	if m.Phase == "" || lb.Provisioning != messages.PendingUpdate || !slices.Contains(lb.Tags, messages.LockTag+m.Lock) {
		return false
	}
	if lb.Provisioning = messages.Active; m.Phase != messages.Withdrawing {
		lb.Provider = messages.ProviderOVNLB
	}
	return true
}

// FailOver asks Octavia to rebuild a load balancer's amphorae.
func (r REST) FailOver(ctx context.Context, id string) error {
	client, err := r.client(ctx)
	if err != nil {
		return err
	}
	options := &gophercloud.RequestOpts{OkCodes: []int{http.StatusAccepted}}
	//nolint:bodyclose // gophercloud reads and closes it
	if _, err := client.Put(ctx, client.ServiceURL("lbaas", "loadbalancers", id, "failover"), nil, nil, options); err != nil {
		return fmt.Errorf("asking Octavia for a failover: %w", err)
	}
	return nil
}
