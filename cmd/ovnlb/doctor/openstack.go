package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/messages"
	"ovnlb/neutron"
	"ovnlb/octavia"
	"ovnlb/octavia/config"
	"ovnlb/octavia/keystone"
	"ovnlb/ovn"
)

// nobody is an id that no project, port or load balancer has.
const nobody = "00000000-0000-0000-0000-000000000000"

// checkService logs in, and then tries the API.
func checkService(ctx context.Context, subject string, service config.Service, serviceType string, try func(*keystone.Session) error) []Finding {
	session := keystone.New(service, serviceType)
	client, err := session.Client(ctx)
	if err != nil {
		return []Finding{broken("Keystone, for "+subject, err, "correct the credentials and endpoint options in [%s]", service.Section)}
	}
	login := fine("Keystone, for "+subject, "[%s] logs in", service.Section)
	switch err := try(session); {
	case errors.Is(err, messages.ErrDenied), errors.Is(err, messages.ErrRefused):
		return []Finding{login, broken(subject, err, "give the user of [%s] the admin role", service.Section)}
	case errors.Is(err, messages.ErrOtherOctavia):
		return []Finding{login, broken(subject, err, "correct %s or %s", service.Origin("region_name"), service.Origin("endpoint_override"))}
	case err != nil:
		return []Finding{login, broken(subject, err, "start it, or correct the catalog, %s, %s or %s",
			service.Origin("valid_interfaces"), service.Origin("endpoint_override"), service.Origin("cafile"))}
	}
	return []Finding{login, fine(subject, "%s answers", client.Endpoint)}
}

func checkNeutron(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Neutron", cfg.Neutron, "network", func(session *keystone.Session) error {
		if _, err := neutron.New(session).PortsNamed(ctx, messages.VIPPortName(nobody, 0)); err != nil {
			return err
		}
		// Neutron hides other projects' objects instead of refusing to show them, so only the roles tell.
		client, err := session.Client(ctx)
		if err != nil {
			return err
		}
		if roles := keystone.Roles(client); len(roles) > 0 && !slices.Contains(roles, "admin") && !slices.Contains(roles, "service") {
			return fmt.Errorf("%w: a user with the roles %s cannot see other projects' subnets", messages.ErrDenied, strings.Join(roles, ", "))
		}
		return nil
	})
}

// checkOctavia asks for another project by name, which is refused where a plain listing is
// silently cut down to our own.
func checkOctavia(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Octavia's API", cfg.Octavia, "load-balancer", func(session *keystone.Session) error {
		api := octavia.REST{Session: session, Agent: octavia.Agent{GetSocket: cfg.GetSocket}}
		if _, err := api.List(ctx, map[string]string{"project_id": nobody}); err != nil {
			return err
		}
		id, err := api.AnyLoadBalancer(ctx)
		if err != nil {
			return err
		}
		if id = cmp.Or(id, anyLoadBalancerInOVN(ctx, cfg)); id == "" {
			return nil
		}
		// Any other failure is the get socket's, which has a check of its own.
		if err := api.CheckSameOctavia(ctx, id); errors.Is(err, messages.ErrOtherOctavia) {
			return err
		}
		return nil
	})
}

// anyLoadBalancerInOVN returns "" if there is none, or if the database cannot be read.
func anyLoadBalancerInOVN(ctx context.Context, cfg *config.Config) string {
	id, _ := ovn.AnyLoadBalancer(ctx, daemon.Connection(cfg, cfg.Northbound))
	return id
}

// checkAgent makes whole exchanges that change nothing. Connecting and closing would leave a
// process of the agent spinning.
func checkAgent(ctx context.Context, cfg *config.Config) []Finding {
	agent := octavia.Agent{StatusSocket: cfg.StatusSocket, GetSocket: cfg.GetSocket}
	judge := func(name, path string, err error) Finding {
		subject := name + " socket"
		switch option := fmt.Sprintf("[driver_agent] %s_socket_path", name); {
		case err == nil || errors.Is(err, messages.ErrNotFound):
			return fine(subject, "%s answers", path)
		case errors.Is(err, fs.ErrPermission):
			return broken(subject, err, "run ovnlb as the user of octavia-driver-agent, who owns %s", option)
		default:
			return broken(subject, err, "start octavia-driver-agent, or correct %s", option)
		}
	}
	_, err := agent.LoadBalancer(ctx, nobody)
	return []Finding{judge("status", cfg.StatusSocket, agent.Report(ctx, nil)), judge("get", cfg.GetSocket, err)}
}
