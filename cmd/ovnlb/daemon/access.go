package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/neutron"
	"ovnlb/octavia"
	"ovnlb/octavia/keystone"
)

// ErrPortsHidden means that Neutron shows none of OVN's ports to a user whose roles should suffice.
var ErrPortsHidden = errors.New("it shows none of the router ports that OVN has, or not their subnets")

// TryNeutron checks that the session can read other projects' ports and subnets. Neutron hides
// those instead of refusing to show them, so it is asked for ports that are known from OVN. In a
// cloud that has none yet, only the token's roles can tell.
func TryNeutron(ctx context.Context, session *keystone.Session, portsInOVN []string) error {
	network := neutron.New(session) // A new client has no subnet in its cache.
	if _, err := network.PortsNamed(ctx, messages.VIPPortName(messages.Nobody, 0)); err != nil {
		return err
	}
	client, err := session.Client(ctx)
	if err != nil {
		return err
	}
	hidden := 0
	for _, id := range portsInOVN {
		port, err := network.Port(ctx, id)
		if err == nil && len(port.FixedIPs) > 0 {
			_, err = network.Subnet(ctx, port.FixedIPs[0].SubnetID)
		}
		switch {
		case errors.Is(err, messages.ErrRefused):
			hidden++
		case err != nil:
			return err
		case port.ProjectID != keystone.Project(client):
			return nil
		}
	}
	roles := keystone.Roles(client)
	switch {
	case len(roles) > 0 && !slices.Contains(roles, "admin") && !slices.Contains(roles, "service"):
		return fmt.Errorf("%w: a user with the roles %s cannot see other projects' subnets",
			messages.ErrDenied, strings.Join(roles, ", "))
	case hidden > 0:
		return ErrPortsHidden
	}
	return nil
}

// TryOctavia checks that the API shows every project. It asks for another project by name, which
// is refused where a plain listing would silently be cut down to our own.
func TryOctavia(ctx context.Context, api octavia.REST) error {
	_, err := api.List(ctx, map[string]string{"project_id": messages.Nobody})
	return err
}
