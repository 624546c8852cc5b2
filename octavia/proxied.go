package octavia

import (
	"context"
	"fmt"
	"net/http"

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
	if err := exchange(ctx, a.StatsSocket, exchangeTimeout, update, &reply); err != nil {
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
