package octavia

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// addPolicies adds the statuses of L7 policies and rules, which the status tree leaves out.
//
// Octavia lists the rules of only one policy at a time, and loads the whole load balancer to do it. So
// the rules of a few policies are read, and the provisioning status of the others follows from their policy's.
func (r REST) addPolicies(ctx context.Context, snapshot messages.StatusSnapshot) error {
	policies, err := r.policies(ctx, snapshot.ID)
	if err != nil {
		return err
	}
	for _, policy := range policies {
		policy.addTo(snapshot.Statuses, messages.KindPolicy)
		for _, rule := range policy.Rules {
			rule.Provisioning, rule.Operating = impliedByPolicy(policy.Provisioning), ""
			rule.addTo(snapshot.Statuses, messages.KindRule)
		}
	}
	queue, sampled := inReadingOrder(policies, rand.IntN)
	for i := 0; i < sampled; i++ {
		query := url.Values{"fields": {"id", "provisioning_status", "operating_status"}}
		rules, err := r.list(ctx, query, "l7policies", queue[i].ID, "rules")
		if errors.Is(err, messages.ErrNotFound) {
			return errors.New("an L7 policy went while it was being read") // The load balancer did not.
		} else if err != nil {
			return err
		}
		for _, rule := range rules {
			rule.addTo(snapshot.Statuses, messages.KindRule)
			// A rule that HAProxy rejects shows in its policy's operating status. This one failed for want of
			// a proxy, so others may have too, and each must be found to become ACTIVE once it is served.
			if rule.Provisioning == messages.Failed && queue[i].Operating == messages.Online {
				sampled = len(queue)
			}
		}
	}
	return nil
}

// policies makes one call for each listener that has any.
func (r REST) policies(ctx context.Context, loadBalancerID string) (all []resource, _ error) {
	listeners, err := r.list(ctx, url.Values{"load_balancer_id": {loadBalancerID}, "fields": {"id", "l7policies"}}, "listeners")
	if err != nil {
		return nil, err
	}
	for _, listener := range slices.DeleteFunc(listeners, func(l resource) bool { return len(l.Policies) == 0 }) {
		listed, err := r.listUpTo(ctx, len(listener.Policies), url.Values{
			"listener_id": {listener.ID}, "limit": {strconv.Itoa(models.MaxPolicies)},
			"fields": {"id", "provisioning_status", "operating_status", "updated_at", "position", "rules"},
		}, "l7policies")
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(listed, func(a, b resource) int { return cmp.Compare(a.Position, b.Position) })
		for i, policy := range slices.Backward(listed) {
			if listed[i].last = len(policy.Rules) > 0; listed[i].last {
				break
			}
		}
		all = append(all, listed...)
	}
	return all, nil
}

// impliedByPolicy is the provisioning status of a rule that is not read. Octavia makes a policy pending along
// with any of its rules, and ovnlb never releases a policy before its rules.
func impliedByPolicy(policy messages.Provisioning) messages.Provisioning {
	if policy == messages.PendingCreate {
		return policy
	}
	return messages.Active
}

// inReadingOrder lists the policies whose rules could tell something new, and says how many of the first to
// read. Those are the one that is being updated or else was written last, each listener's last, which an
// interrupted report has not reached, and one more that pick chooses, so that repeated comparisons come to every rule.
func inReadingOrder(policies []resource, pick func(n int) int) (queue []resource, sampled int) {
	queue = slices.DeleteFunc(slices.Clone(policies), func(policy resource) bool {
		return len(policy.Rules) == 0 || policy.Provisioning == messages.PendingCreate
	})
	updating := map[messages.Provisioning]int{messages.PendingUpdate: 1}
	slices.SortStableFunc(queue, func(a, b resource) int {
		return cmp.Or(cmp.Compare(updating[b.Provisioning], updating[a.Provisioning]), cmp.Compare(b.UpdatedAt, a.UpdatedAt))
	})
	sampled = 1
	for sampled < len(queue) && queue[sampled].Provisioning == messages.PendingUpdate {
		sampled++
	}
	for i := sampled; i < len(queue); i++ {
		if queue[i].last {
			queue[sampled], queue[i] = queue[i], queue[sampled]
			sampled++
		}
	}
	if sampled >= len(queue) {
		return queue, len(queue)
	}
	chosen := sampled + pick(len(queue)-sampled)
	queue[sampled], queue[chosen] = queue[chosen], queue[sampled]
	return queue, sampled + 1
}
