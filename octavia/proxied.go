package octavia

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// LoadBalancerOf returns the copy of the load balancer that holds a listener or an L7 policy.
func (a Agent) LoadBalancerOf(ctx context.Context, object messages.Object) (messages.LoadBalancer, error) {
	policy, listener := models.Policy{ListenerID: object.ID}, models.Listener{}
	if object.Kind == messages.KindPolicy {
		if err := a.get(ctx, object.Kind, object.ID, &policy, &policy.ID); err != nil {
			return messages.LoadBalancer{}, err
		}
	}
	if err := a.get(ctx, messages.KindListener, policy.ListenerID, &listener, &listener.ID); err != nil {
		return messages.LoadBalancer{}, err
	}
	return a.LoadBalancer(ctx, listener.LoadBalancerID)
}

// Secrets returns those of one listener or pool. Octavia gives no answer about an object with a
// deleted secret, so asking for the whole load balancer would let one spoil the others.
func (a Agent) Secrets(ctx context.Context, user messages.Object) ([]messages.Secret, error) {
	if user.Kind == messages.KindPool {
		var pool models.Pool
		err := a.get(ctx, user.Kind, user.ID, &pool, &pool.ID)
		return pool.Secrets(), err
	}
	var listener models.Listener
	err := a.get(ctx, user.Kind, user.ID, &listener, &listener.ID)
	return listener.Secrets(), err
}

// ReportStatistics replaces the statistics of some listeners.
func (a Agent) ReportStatistics(ctx context.Context, statistics []messages.Statistics) error {
	var reply struct {
		Code  int    `json:"status_code"`
		Fault string `json:"fault_string"`
	}
	update := map[messages.Kind][]messages.Statistics{messages.KindListener: statistics}
	if err := exchange(ctx, a.StatsSocket, update, &reply); err != nil {
		return fmt.Errorf("reporting statistics: %w", err)
	}
	if reply.Code != http.StatusOK {
		return fmt.Errorf("statistics %w by Octavia: %.300s", messages.ErrRefused, reply.Fault)
	}
	return nil
}

// Statistics returns what Octavia has for a listener.
func (r REST) Statistics(ctx context.Context, listenerID string) (messages.Counters, error) {
	var shown struct {
		Stats messages.Counters `json:"stats"`
	}
	err := r.get(ctx, &shown, nil, "listeners", listenerID, "stats")
	return shown.Stats, err
}

// addPolicies adds the statuses of L7 policies and rules, which the status tree leaves out.
func (r REST) addPolicies(ctx context.Context, snapshot messages.StatusSnapshot, projectID string) error {
	fields := []string{"id", "provisioning_status", "operating_status"}
	query := url.Values{"project_id": {projectID}, "fields": append(fields, "listener_id", "rules")}
	policies, err := r.list(ctx, query, "l7policies")
	for _, policy := range policies {
		if _, ours := snapshot.Statuses[messages.Object{Kind: messages.KindListener, ID: policy.ListenerID}]; !ours {
			continue
		}
		policy.addTo(snapshot.Statuses, messages.KindPolicy)
		var rules []resource
		if len(policy.Rules) > 0 && err == nil {
			rules, err = r.list(ctx, url.Values{"fields": fields}, "l7policies", policy.ID, "rules")
		}
		for _, rule := range rules {
			rule.addTo(snapshot.Statuses, messages.KindRule)
		}
	}
	if errors.Is(err, messages.ErrNotFound) {
		return errors.New("an L7 policy went while it was being read") // The load balancer did not.
	}
	return err
}
