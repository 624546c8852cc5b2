package driver

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"ovnlb/messages"
	"ovnlb/octavia/models"
	"ovnlb/ovn/lb/intent"
)

// rightsTimeout is how long a call waits for Neutron to say what a project may use.
const rightsTimeout = 8 * time.Second

// Rights says what a project could do with its own credentials.
type Rights interface {
	Access(ctx context.Context, projectID, subnetID string) (messages.Access, error)
	Admit(ctx context.Context, before, after messages.LoadBalancer) error
}

// admitRights refuses a request that would have the daemon do what the load balancer's project may not. Any other
// failure lets the request pass, so that it can wait for Neutron: its balancer asks again before it writes.
func (d Driver) admitRights(ctx context.Context, operation messages.Operation, args arguments) error {
	h := operation.Head()
	if !mayClaim(h) {
		return nil
	}
	var before messages.LoadBalancer
	if !h.Is(messages.Create, messages.KindLoadBalancer) {
		var err error
		if before, err = d.current(ctx, h.LoadBalancerID); err != nil {
			return nil // The balancer decides.
		}
	}
	before.Provider = cmp.Or(d.provider, before.Provider)
	after := intent.Apply(intent.Intent{LoadBalancer: before}, operation).LoadBalancer
	after.ProjectID = cmp.Or(args.projectID(), after.ProjectID)
	ctx, cancel := context.WithTimeout(ctx, rightsTimeout)
	defer cancel()
	if refusal, refused := errors.AsType[*messages.Refusal](d.Rights.Admit(ctx, before, after)); refused {
		return refusal
	}
	return nil
}

// mayClaim reports whether an operation can bring a subnet into use, or need a port in one.
func mayClaim(h messages.Header) bool {
	kind := h.Target.Kind
	switch {
	case h.Verb == messages.Delete || h.Verb == messages.Failover || kind == messages.KindPolicy || kind == messages.KindRule:
		return false
	case h.Provider == messages.ProviderOVNLB:
		return true
	}
	return kind == messages.KindMonitor || kind != messages.KindListener && h.Verb != messages.Update
}

// projectID returns the project that Octavia has put into a call's object, or into the members of a batch.
func (a arguments) projectID() string {
	type owned struct {
		ProjectID string `json:"project_id"`
	}
	var object owned
	var members []owned
	if a.read(&object) != nil && a.read(nil, &members) == nil && len(members) > 0 {
		return members[0].ProjectID
	}
	return object.ProjectID
}

// admitVIPAddress is for a VIP whose port is to be made. A project that does not own the network may choose only an
// address that Neutron could have given it anyway. The others may be in use outside Neutron, as a gateway's is.
func (d Driver) admitVIPAddress(ctx context.Context, projectID string, vip models.VIP) error {
	if vip.PortID != "" || vip.SubnetID == "" || vip.Address == "" {
		return nil
	}
	access, err := d.Rights.Access(ctx, projectID, vip.SubnetID)
	switch {
	case errors.Is(err, messages.ErrNotFound): // Making the port fails with Neutron's own words.
		return nil
	case err != nil:
		return err
	case access == messages.OwnerAccess:
		return nil
	}
	address, _ := netip.ParseAddr(vip.Address)
	if allocated, err := d.Neutron.Allocates(ctx, vip.SubnetID, address); err != nil || allocated {
		return err
	}
	return messages.Unsupported("the VIP address %s is outside the allocation pools of subnet %s, which is another project's: "+
		"choose an address inside them, or have the network's owner make a port for your project", address, vip.SubnetID)
}

// admitVIPPort is for a port that the user has named. Octavia does not look at those of additional VIPs at all.
// A network's owner may take another project's unused port there, since it could delete that and have the address anyway.
func (d Driver) admitVIPPort(ctx context.Context, projectID string, port messages.Port) error {
	if port.ProjectID == projectID {
		return nil
	}
	if port.DeviceID == "" && len(port.FixedIPs) > 0 {
		if access, err := d.Rights.Access(ctx, projectID, port.FixedIPs[0].SubnetID); err != nil || access == messages.OwnerAccess {
			return err
		}
	}
	return messages.Unsupported("port %s cannot hold a VIP, because it does not belong to the load balancer's project", port.ID)
}
