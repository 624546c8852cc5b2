// Package rights finds out whether a load balancer's project could itself do what the daemon is about to do
// for it. The driver endpoint, the balancers, the placers and the auditor share it.
package rights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/permissions"
)

type OVN interface {
	Read(func(ovn.View))
	Refresh() error
}

type Neutron interface {
	Subnet(ctx context.Context, id string) (messages.Subnet, error)
	SubnetOwner(ctx context.Context, id string) (projectID string, err error)
	RequireUsable(ctx context.Context, projectID string, settings messages.VIPSettings) error
	Sharing(ctx context.Context, networkID string) (messages.Sharing, error)
}

// DriverAgent is octavia-driver-agent's get socket.
type DriverAgent interface {
	LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
}

// API is Octavia's REST API.
type API interface {
	StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error)
}

type Checker struct {
	OVN         OVN
	Neutron     Neutron
	DriverAgent DriverAgent
	API         API
	// AnyNetwork is Octavia's allow_invisible_resource_usage, with which an operator opens every network to every project.
	AnyNetwork bool

	// sharing is by network id. It is nil unless answers may be used again.
	sharing map[string]messages.Sharing
}

// ForOneRound returns a checker that asks about each network once. Only one goroutine may use it.
func (c Checker) ForOneRound() Checker {
	c.sharing = map[string]messages.Sharing{}
	return c
}

// Access returns what a project may do in a subnet. It gives ErrNotFound for one that Neutron does not show.
func (c Checker) Access(ctx context.Context, projectID, subnetID string) (messages.Access, error) {
	if c.AnyNetwork {
		return messages.OwnerAccess, nil
	}
	ownerID, err := c.Neutron.SubnetOwner(ctx, subnetID)
	if err != nil {
		return messages.NoAccess, err
	}
	if ownerID == projectID {
		return messages.OwnerAccess, nil
	}
	subnet, err := c.Neutron.Subnet(ctx, subnetID)
	if err != nil {
		return messages.NoAccess, err
	}
	sharing, known := c.sharing[subnet.NetworkID]
	if !known {
		if sharing, err = c.Neutron.Sharing(ctx, subnet.NetworkID); err != nil {
			return messages.NoAccess, err
		}
	}
	if c.sharing != nil {
		c.sharing[subnet.NetworkID] = sharing
	}
	return sharing.Access(projectID), nil
}

// accessOf is Access for one load balancer. A project that has a VIP's port on a private network was given it
// by someone who could, and may attach that port to a server, so more ports there give it nothing new.
func (c Checker) accessOf(ctx context.Context, intent intent.Intent, projectID, subnetID string) (messages.Access, error) {
	access, err := c.Access(ctx, projectID, subnetID)
	if err != nil || access != messages.NoAccess {
		return access, err
	}
	err = c.OVN.Refresh() // The port may be new.
	c.OVN.Read(func(view ovn.View) {
		if permissions.HasVIPPortBeside(intent, projectID, subnetID, view) {
			access = messages.SharedAccess
		}
	})
	return access, err
}

// Review asks about the claims that an intent has and an earlier one had not. It also returns those that are denied.
func (c Checker) Review(ctx context.Context, earlier, intent intent.Intent) (rights observed.Rights, denied []permissions.Claim, err error) {
	err = c.asProjectOf(ctx, intent, func(projectID string) (bool, error) {
		var claims []permissions.Claim
		c.OVN.Read(func(view ovn.View) { claims = newClaims(earlier, intent, projectID, view) })
		if rights, err = c.about(ctx, intent, projectID, claims); err != nil {
			return false, err
		}
		denied = slices.DeleteFunc(slices.Clone(claims), func(claim permissions.Claim) bool { return !permissions.Denied(rights, claim) })
		return len(denied) == 0 && (projectID != "" || len(claims) == 0), nil
	})
	return rights, denied, err
}

func newClaims(earlier, intent intent.Intent, projectID string, facts observed.Facts) []permissions.Claim {
	claims := permissions.OpenClaims(intent, projectID, facts)
	if len(claims) == 0 {
		return nil
	}
	old := map[permissions.Claim]bool{}
	for _, claim := range permissions.OpenClaims(earlier, projectID, facts) {
		old[claim] = true
	}
	return slices.DeleteFunc(claims, func(claim permissions.Claim) bool { return old[claim] })
}

func (c Checker) about(ctx context.Context, intent intent.Intent, projectID string, claims []permissions.Claim) (observed.Rights, error) {
	rights, asked := observed.Rights{ProjectID: projectID, Subnets: map[string]messages.Access{}}, map[string]bool{}
	for _, claim := range claims {
		if asked[claim.SubnetID] || projectID == "" {
			continue
		}
		asked[claim.SubnetID] = true
		switch access, err := c.accessOf(ctx, intent, projectID, claim.SubnetID); {
		case err == nil:
			rights.Subnets[claim.SubnetID] = access
		case !errors.Is(err, messages.ErrNotFound):
			return observed.Rights{}, err
		}
	}
	return rights, nil
}

// RequirePort gives ErrRefused unless the load balancer's project could make a port in the subnet at this moment.
func (c Checker) RequirePort(ctx context.Context, intent intent.Intent, subnetID string) error {
	var allowed bool
	err := c.asProjectOf(ctx, intent, func(projectID string) (bool, error) {
		c.OVN.Read(func(view ovn.View) {
			allowed = permissions.RoutedBy(projectID, intent.Subnets[subnetID].NetworkID, view)
		})
		if allowed || projectID == "" {
			return allowed, nil
		}
		access, err := c.accessOf(ctx, intent, projectID, subnetID)
		// Ports that hold a VIP on an external network stand in for the VIP's own, which the project may have.
		allowed = access >= messages.SharedAccess || access == messages.ExternalAccess && intent.Held() &&
			slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool { return vip.SubnetID == subnetID })
		return allowed, err
	})
	if err == nil && !allowed {
		return fmt.Errorf("%w: the project of load balancer %s may not make a port in subnet %s", messages.ErrRefused, intent.ID, subnetID)
	}
	return err
}

// RequireVIPSettings gives a refusal unless the load balancer's project could put them on a port at this moment.
func (c Checker) RequireVIPSettings(ctx context.Context, intent intent.Intent, settings messages.VIPSettings) (refusal error) {
	if len(settings.GroupIDs)+len(settings.QoSPolicyID) == 0 {
		return nil
	}
	err := c.asProjectOf(ctx, intent, func(projectID string) (bool, error) {
		refusal = c.Neutron.RequireUsable(ctx, projectID, settings)
		return refusal == nil, nil
	})
	return cmp.Or(err, refusal)
}

// asProjectOf runs a check for the load balancer's project. The rows do not name it, so the check first runs
// for that of the VIP's port, which costs no call. Nothing is denied without Octavia's own word on the project.
func (c Checker) asProjectOf(ctx context.Context, intent intent.Intent, check func(projectID string) (passed bool, err error)) error {
	if intent.ProjectID != "" {
		_, err := check(intent.ProjectID)
		return err
	}
	var likely string
	c.OVN.Read(func(view ovn.View) { likely = permissions.VIPProject(intent, view) })
	if passed, err := check(likely); passed || err != nil {
		return err
	}
	certain, err := c.askOctavia(ctx, intent.ID)
	if err == nil && certain != likely {
		_, err = check(certain)
	}
	return err
}

// askOctavia has two sources, because the get socket withholds a load balancer whose secret has been deleted.
func (c Checker) askOctavia(ctx context.Context, loadBalancerID string) (projectID string, err error) {
	if whole, err := c.DriverAgent.LoadBalancer(ctx, loadBalancerID); err == nil {
		return whole.ProjectID, nil
	}
	snapshot, err := c.API.StatusSnapshot(ctx, loadBalancerID)
	if err != nil {
		return "", fmt.Errorf("finding the project of load balancer %s: %w", loadBalancerID, err)
	}
	return snapshot.ProjectID, nil
}
