package driver

import (
	"cmp"
	"context"
	"slices"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// Each method here turns the arguments of a driver call into an operation.

func (d Driver) header(
	verb messages.Verb, args arguments, kind messages.Kind, id, loadBalancerID, poolID string,
) messages.Header {
	return messages.Header{
		Verb: verb, Target: messages.Object{Kind: kind, ID: id},
		LoadBalancerID: loadBalancerID, PoolID: poolID, Changes: args.namedFields(verb), Provider: d.provider,
	}
}

func (d Driver) loadBalancer(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.LoadBalancer
	err := args.read(&model)
	var oldGroups []string
	if verb != messages.Create {
		oldGroups = slices.Clone(model.SecurityGroups)
	}
	if err = cmp.Or(err, args.readChanges(verb, &model), d.admitSecurityGroups(model.SecurityGroups, oldGroups)); err != nil {
		return nil, err
	}
	if verb == messages.Update {
		model.Listeners, model.Pools = nil, nil
	}
	d.offer(verb, model.Secrets())
	lb, err := model.Convert()
	if verb == messages.Create && d.provider == messages.ProviderOVNLB {
		lb = lb.ProxiedByDefault()
	}
	// An Octavia that knows vip_sg_ids lists the old ones, and drops the new ones from the call.
	lb.VIPSettings.Unread = verb == messages.Update && d.provider == messages.ProviderOVNLB && oldGroups != nil
	if err == nil && verb == messages.Create {
		err = d.admitGraph(ctx, model, lb)
	}
	return messages.LoadBalancerOperation{
		Header: d.header(verb, args, messages.KindLoadBalancer, lb.ID, lb.ID, ""), LoadBalancer: lb,
	}, err
}

func (d Driver) admitGraph(ctx context.Context, model models.LoadBalancer, lb messages.LoadBalancer) error {
	ranges := 0
	for _, listener := range model.Listeners {
		ranges += len(listener.AllowedCIDRs)
		if err := cmp.Or(d.admitListener(listener, nil), admitRanges(ranges)); err != nil {
			return err
		}
	}
	for _, pool := range model.AllPools() {
		if err := d.admitNewPool(ctx, pool, lb); err != nil {
			return err
		}
	}
	return nil
}

func (d Driver) failover(args arguments) (messages.Operation, error) {
	var id string
	if err := args.read(&id); err != nil {
		return nil, err
	}
	return messages.FailoverOperation{
		Header: d.header(messages.Failover, args, messages.KindLoadBalancer, id, id, ""),
	}, models.CheckID("loadbalancer_id", id)
}

func (d Driver) listener(verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Listener
	err := args.read(&model)
	var oldCIDRs []string
	if verb != messages.Create {
		oldCIDRs = slices.Clone(model.AllowedCIDRs)
	}
	if verb == messages.Update { // The old data must not pass for that of a new reference.
		model.ListenerSecrets = models.ListenerSecrets{}
	}
	if err = cmp.Or(err, args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	d.offer(verb, model.Secrets())
	listener, err := model.Convert()
	request := messages.ListenerOperation{
		Header: d.header(verb, args, messages.KindListener, listener.ID, model.LoadBalancerID, ""), Listener: listener,
	}
	d.suspectClearedSNI(&request)
	return request, cmp.Or(err, models.CheckID("loadbalancer_id", model.LoadBalancerID), d.admitListener(model, oldCIDRs))
}

func (d Driver) pool(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Pool
	err := args.read(&model)
	old := model
	if verb == messages.Update { // The old data must not pass for that of a new reference.
		model.PoolSecrets = models.PoolSecrets{}
	}
	if err = cmp.Or(err, args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	d.offer(verb, model.Secrets())
	pool, err := model.Convert()
	if err = cmp.Or(err, models.CheckID("loadbalancer_id", model.LoadBalancerID), models.CheckOptionalID("listener_id", model.ListenerID)); err != nil {
		return nil, err
	}
	request := messages.PoolOperation{
		Header: d.header(verb, args, messages.KindPool, pool.ID, model.LoadBalancerID, pool.ID), Pool: pool,
	}
	var lb messages.LoadBalancer
	switch {
	case verb == messages.Delete:
		return request, nil
	case d.provider == messages.ProviderOVNLB:
		lb, err = d.current(ctx, model.LoadBalancerID)
	case verb == messages.Create && len(model.Members) > 0:
		lb, err = d.DriverAgent.LoadBalancer(ctx, model.LoadBalancerID)
	}
	if err != nil {
		return nil, err
	}
	if verb == messages.Update {
		return request, d.admitPool(model, old, lb.WouldProxy(pool))
	}
	request.ListenerID = model.ListenerID
	return request, d.admitNewPool(ctx, model, lb)
}

func (d Driver) member(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Member
	if err := cmp.Or(args.read(&model), args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	member, err := model.Convert()
	if err != nil {
		return nil, err
	}
	lb, err := d.withPool(ctx, model.PoolID)
	if err == nil && verb != messages.Delete {
		err = d.admitMembers(ctx, poolOf(lb, model.PoolID), []models.Member{model}, lb)
	}
	return messages.MemberOperation{
		Header: d.header(verb, args, messages.KindMember, member.ID, lb.ID, model.PoolID), Member: member,
	}, err
}

func (d Driver) batch(ctx context.Context, args arguments) (messages.Operation, error) {
	var poolID string
	var wanted []models.Member
	if err := args.read(&poolID, &wanted); err != nil {
		return nil, err
	}
	members, err := models.ConvertMembers(wanted)
	if err != nil {
		return nil, err
	}
	lb, err := d.withPool(ctx, poolID)
	if err == nil {
		err = d.admitMembers(ctx, poolOf(lb, poolID), wanted, lb)
	}
	return messages.BatchOperation{
		Header: d.header(messages.ReplaceMembers, args, messages.KindPool, poolID, lb.ID, poolID), Members: members,
	}, err
}

func (d Driver) monitor(ctx context.Context, verb messages.Verb, args arguments) (messages.Operation, error) {
	var model models.Monitor
	err := args.read(&model)
	wasProbing := verb != messages.Create && (model.AdminStateUp == nil || *model.AdminStateUp)
	if err = cmp.Or(err, args.readChanges(verb, &model)); err != nil {
		return nil, err
	}
	monitor, err := model.Convert()
	if err == nil && verb != messages.Delete {
		err = d.admitMonitor(model)
	}
	if err != nil {
		return nil, err
	}
	lb, err := d.withPool(ctx, model.PoolID)
	starts := verb == messages.Create || verb == messages.Update && !wasProbing && !monitor.Disabled
	if pool := lb.Pool(model.PoolID); pool != nil && starts {
		monitored := *pool
		monitored.Monitor = &monitor
		err = d.admitProbing(ctx, monitored)
	}
	return messages.MonitorOperation{
		Header: d.header(verb, args, messages.KindMonitor, monitor.ID, lb.ID, model.PoolID), Monitor: monitor,
	}, err
}

// poolOf returns the zero pool for one that the load balancer lacks.
func poolOf(lb messages.LoadBalancer, id string) messages.Pool {
	if pool := lb.Pool(id); pool != nil {
		return *pool
	}
	return messages.Pool{}
}

func (d Driver) withPool(ctx context.Context, poolID string) (messages.LoadBalancer, error) {
	if err := models.CheckID("pool_id", poolID); err != nil {
		return messages.LoadBalancer{}, err
	}
	return d.loadBalancerOf(ctx, messages.Object{Kind: messages.KindPool, ID: poolID})
}

// loadBalancerOf is needed because Octavia does not name the load balancer in calls about its grandchildren.
func (d Driver) loadBalancerOf(ctx context.Context, object messages.Object) (messages.LoadBalancer, error) {
	if lb, cached := d.Cache.LoadBalancerOf(object.ID); cached {
		return lb, nil
	}
	return d.DriverAgent.LoadBalancerOf(ctx, object)
}
