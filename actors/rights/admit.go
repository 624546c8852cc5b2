package rights

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
)

// Admit refuses a request that would give a load balancer a claim beyond its project's rights. What it had
// before is not held against it, or its user could not even delete the member at fault.
func (c Checker) Admit(ctx context.Context, before, after messages.LoadBalancer) error {
	var stored intent.Intent
	c.OVN.Read(func(view ovn.View) { stored = view.Stored(after.ID).Intent })
	earlier, intent := stored, stored
	earlier.LoadBalancer, intent.LoadBalancer = before, after
	intent.Subnets = map[string]messages.Subnet{}
	maps.Copy(intent.Subnets, stored.Subnets)
	for _, id := range intent.UnknownSubnets() {
		switch subnet, err := c.Neutron.Subnet(ctx, id); {
		case err == nil:
			intent.Subnets[id] = subnet
		case !errors.Is(err, messages.ErrNotFound):
			return err
		default:
			if member, added := addedIn(id, before, after); added && after.Provider == messages.ProviderOVNLB {
				return refusal("member "+member.Endpoint().String(), id, messages.NoAccess)
			}
		}
	}
	if was, now := before.VIPSettings, after.VIPSettings; was.QoSPolicyID != now.QoSPolicyID || !slices.Equal(was.GroupIDs, now.GroupIDs) {
		if err := c.RequireVIPSettings(ctx, intent, now); err != nil {
			return err
		}
	}
	earlier.Subnets = intent.Subnets
	c.OVN.Read(func(view ovn.View) { earlier, intent = locate.Members(earlier, view), locate.Members(intent, view) })
	rights, denied, err := c.Review(ctx, earlier, intent)
	if err != nil || len(denied) == 0 {
		return err
	}
	return refusal(describe(denied[0].Object, after), denied[0].SubnetID, rights.Subnets[denied[0].SubnetID])
}

// addedIn returns a member that a request puts into a subnet.
func addedIn(subnetID string, before, after messages.LoadBalancer) (messages.Member, bool) {
	for _, pool := range after.Pools {
		for _, member := range pool.Members {
			if member.SubnetID == subnetID && !before.Has(messages.Object{Kind: messages.KindMember, ID: member.ID}) {
				return member, true
			}
		}
	}
	return messages.Member{}, false
}

// describe does without ids, which the objects of a refused request never get to keep.
func describe(object messages.Object, balancer messages.LoadBalancer) string {
	for _, pool := range balancer.Pools {
		for _, member := range pool.Members {
			if member.ID == object.ID {
				return "member " + member.Endpoint().String()
			}
		}
	}
	if listener := balancer.Listener(object.ID); listener != nil {
		return fmt.Sprint("the listener on port ", listener.Port)
	}
	return "the VIP"
}

// refusal tells a tenant why something cannot be in a subnet to which its project has only this access.
func refusal(subject, subnetID string, access messages.Access) error {
	if access == messages.NoAccess {
		return messages.Unsupported("%s cannot use subnet %s, whose network neither belongs to the load balancer's project "+
			"nor is shared with it: use a subnet of that project, or have the owner share the network", subject, subnetID)
	}
	return messages.Unsupported("%s needs a port for a proxy or a health monitor in subnet %s, and the load balancer's "+
		"project may not make ports on that external network: use a subnet of that project", subject, subnetID)
}
