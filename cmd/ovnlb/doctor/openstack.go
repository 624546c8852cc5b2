package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/messages"
	"ovnlb/octavia"
	"ovnlb/octavia/config"
	"ovnlb/octavia/keystone"
	"ovnlb/ovn"
	"ovnlb/ovn/ovsdb"
)

// checkService logs in, and then tries the API.
func checkService(
	ctx context.Context, subject string, service config.Service, serviceType string, try func(*keystone.Session) error,
) []Finding {
	session := keystone.New(service, serviceType)
	client, err := session.Client(ctx)
	if err != nil {
		return []Finding{broken("Keystone, for "+subject, err,
			"correct the credentials and endpoint options in [%s]", service.Section)}
	}
	login := fine("Keystone, for "+subject, "[%s] logs in", service.Section)
	switch err := try(session); {
	case errors.Is(err, messages.ErrDenied), errors.Is(err, messages.ErrRefused):
		return []Finding{login, broken(subject, err, "give the user of [%s] the admin role", service.Section)}
	case errors.Is(err, errNotOffered):
		return []Finding{login, broken(subject, err, enableDriver).mild()}
	case errors.Is(err, daemon.ErrPortsHidden):
		return []Finding{login, broken(subject, err, "let the user of [%s] read every project's ports and subnets "+
			"in Neutron's policy, or correct %s", service.Section, service.Origin("region_name")).mild()}
	case errors.Is(err, messages.ErrOtherOctavia):
		return []Finding{login, broken(subject, err, "correct %s or %s",
			service.Origin("region_name"), service.Origin("endpoint_override"))}
	case err != nil:
		return []Finding{login, broken(subject, err, "start it, or correct the catalog, %s, %s or %s",
			service.Origin("valid_interfaces"), service.Origin("endpoint_override"), service.Origin("cafile"))}
	}
	return []Finding{login, fine(subject, "%s answers, and lets the user read every project", client.Endpoint)}
}

func checkNeutron(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Neutron", cfg.Neutron, "network", func(session *keystone.Session) error {
		return daemon.TryNeutron(ctx, session, sample(ctx, cfg, ovn.SomeRouterPorts))
	})
}

var errNotOffered = errors.New("it does not offer the provider ovn, so tenants cannot create or change load balancers")

func checkOctavia(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Octavia's API", cfg.Octavia, "load-balancer", func(session *keystone.Session) error {
		api := octavia.REST{Session: session, DriverAgent: octavia.DriverAgent{GetSocket: cfg.GetSocket}}
		if err := daemon.TryOctavia(ctx, api); err != nil {
			return err
		}
		id, err := api.AnyLoadBalancer(ctx)
		if err != nil {
			return err
		}
		if id = cmp.Or(id, sample(ctx, cfg, ovn.AnyLoadBalancer)); id != "" {
			// Any other failure is the get socket's, which has a check of its own.
			if err := api.CheckSameOctavia(ctx, id); errors.Is(err, messages.ErrOtherOctavia) {
				return err
			}
		}
		// The daemon works without the right to list providers, so only a clear answer counts.
		if enabled, err := api.ProviderEnabled(ctx); err == nil && !enabled {
			return errNotOffered
		}
		return nil
	})
}

// sample reads from the Northbound database, but leaves the check that asks enough of its time.
func sample[T any](ctx context.Context, cfg *config.Config, read func(context.Context, ovsdb.Config) (T, error)) T {
	ctx, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	found, _ := read(ctx, daemon.Connection(cfg, cfg.Northbound)) // The database has a check of its own.
	return found
}

// checkAgent makes whole exchanges that change nothing. Connecting and closing would leave a
// process of the agent spinning.
func checkAgent(ctx context.Context, cfg *config.Config) []Finding {
	agent := octavia.DriverAgent{StatusSocket: cfg.StatusSocket, GetSocket: cfg.GetSocket}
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
	_, err := agent.LoadBalancer(ctx, messages.Nobody)
	return []Finding{judge("status", cfg.StatusSocket, agent.Report(ctx, nil)), judge("get", cfg.GetSocket, err)}
}
