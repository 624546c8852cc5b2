// Package octavia holds the clients of Octavia's driver agent and of its REST API.
package octavia

import (
	"context"
	"fmt"
	"net/http"
	"regexp"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// DriverAgent talks to octavia-driver-agent.
type DriverAgent struct {
	StatusSocket string
	GetSocket    string
	StatsSocket  string
}

type statusRecord struct {
	ID           string                `json:"id"`
	Provisioning messages.Provisioning `json:"provisioning_status,omitzero"`
	Operating    messages.Operating    `json:"operating_status,omitzero"`
}

// Report writes statuses to Octavia's database, the load balancer's last. With ErrNotSent or
// ErrRefused that last one was not written. With any other error all may have been.
func (a DriverAgent) Report(ctx context.Context, statuses messages.Statuses) error {
	update := map[messages.Kind][]statusRecord{}
	for object, status := range statuses {
		update[object.Kind] = append(update[object.Kind], statusRecord{object.ID, status.Provisioning, status.Operating})
	}
	var reply struct {
		Code  int    `json:"status_code"`
		Fault string `json:"fault_string"`
	}
	if err := exchange(ctx, a.StatusSocket, workTimeout, update, &reply); err != nil {
		return fmt.Errorf("reporting status: %w", err)
	}
	switch {
	case reply.Code == http.StatusOK:
		return nil
	case collision.MatchString(reply.Fault):
		return fmt.Errorf("status %w, because it collided with another in Octavia's database: %.300s", messages.ErrNotSent, reply.Fault)
	}
	return fmt.Errorf("status %w by Octavia: %.300s", messages.ErrRefused, reply.Fault)
}

// collision matches MariaDB's errors 1020 and 1213, after which a transaction can simply be tried again.
// Octavia puts its own words in their place if they arise on a project's quota, which every create and delete writes.
var collision = regexp.MustCompile(`Record has changed since last read|Deadlock found|Unable to lock the project`)

// LoadBalancer returns Octavia's copy, in which objects that are failed or being deleted look
// like any other. It gives ErrNotFound for one that is deleted or not yet committed.
func (a DriverAgent) LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error) {
	var model models.LoadBalancer
	if err := a.get(ctx, messages.KindLoadBalancer, id, &model, &model.ID); err != nil {
		return messages.LoadBalancer{}, err
	}
	lb, err := model.Convert()
	if err != nil {
		return lb, fmt.Errorf("load balancer %s in Octavia: %w: %s", id, messages.ErrRefused, err.Error())
	}
	return lb, nil
}

// LoadBalancerOf returns the copy of the load balancer that has a pool, a listener or an L7 policy.
func (a DriverAgent) LoadBalancerOf(ctx context.Context, object messages.Object) (messages.LoadBalancer, error) {
	if object.Kind == messages.KindPool {
		var pool models.Pool
		if err := a.get(ctx, object.Kind, object.ID, &pool, &pool.ID); err != nil {
			return messages.LoadBalancer{}, err
		}
		return a.LoadBalancer(ctx, pool.LoadBalancerID)
	}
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
func (a DriverAgent) Secrets(ctx context.Context, user messages.Object) ([]messages.Secret, error) {
	if user.Kind == messages.KindPool {
		var pool models.Pool
		err := a.get(ctx, user.Kind, user.ID, &pool, &pool.ID)
		return pool.Secrets(), err
	}
	var listener models.Listener
	err := a.get(ctx, user.Kind, user.ID, &listener, &listener.ID)
	return listener.Secrets(), err
}

// get fills a model, whose id stays empty if Octavia has no such object.
func (a DriverAgent) get(ctx context.Context, kind messages.Kind, id string, model any, modelID *string) error {
	timeout := workTimeout
	if id == messages.Nobody { // This only asks whether the socket answers.
		timeout = exchangeTimeout
	}
	if err := exchange(ctx, a.GetSocket, timeout, map[string]string{"object": string(kind), "id": id}, model); err != nil {
		return fmt.Errorf("asking Octavia for %s: %w", id, err)
	}
	if *modelID == "" {
		return fmt.Errorf("%s %w among Octavia's %s", id, messages.ErrNotFound, kind)
	}
	return nil
}
