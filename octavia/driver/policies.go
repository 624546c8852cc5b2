package driver

import (
	"cmp"
	"context"
	"fmt"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

func (d Driver) policy(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Policy
	if err := cmp.Or(args.read(&model), args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	policy, err := model.Convert()
	if err = cmp.Or(err, models.CheckID("listener_id", model.ListenerID)); err != nil {
		return nil, err
	}
	lb, err := d.withListenerOf(ctx, messages.Object{Kind: messages.KindListener, ID: model.ListenerID})
	return messages.PolicyOperation{
		Header:     d.header(verb, args, messages.KindPolicy, policy.ID, lb.ID, ""),
		ListenerID: model.ListenerID, Policy: policy, Position: model.Position,
	}, err
}

func (d Driver) rule(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Rule
	if err := cmp.Or(args.read(&model), args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	rule, err := model.Convert()
	if err = cmp.Or(err, models.CheckID("l7policy_id", model.PolicyID)); err != nil {
		return nil, err
	}
	policy := messages.Object{Kind: messages.KindPolicy, ID: model.PolicyID}
	lb, err := d.withListenerOf(ctx, policy)
	if err != nil {
		return nil, err
	}
	return messages.RuleOperation{
		Header:     d.header(verb, args, messages.KindRule, rule.ID, lb.ID, ""),
		ListenerID: lb.ListenerOf(policy).ID, PolicyID: policy.ID, Rule: rule,
	}, nil
}

// withListenerOf returns the load balancer of a listener or a policy, and makes sure that it has the listener.
func (d Driver) withListenerOf(ctx context.Context, object messages.Object) (lb messages.LoadBalancer, err error) {
	lb, err = d.loadBalancerOf(ctx, object)
	if err == nil && lb.ListenerOf(object) == nil {
		err = fmt.Errorf("%s %w in load balancer %s", object.ID, messages.ErrNotFound, lb.ID)
	}
	return lb, err
}
