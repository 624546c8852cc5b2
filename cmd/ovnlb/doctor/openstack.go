package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"ovnlb/cmd/ovnlb/config"
	"ovnlb/cmd/ovnlb/keystone"
	"ovnlb/messages"
	"ovnlb/neutron"
	"ovnlb/octavia"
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
	case err != nil:
		return []Finding{login, broken(subject, err, "start it, or correct the catalog, %s, %s or %s",
			service.Origin("valid_interfaces"), service.Origin("endpoint_override"), service.Origin("cafile"))}
	}
	return []Finding{login, fine(subject, "%s answers", client.Endpoint)}
}

func checkNeutron(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Neutron", cfg.Neutron, "network", func(session *keystone.Session) error {
		_, err := neutron.New(session).PortsNamed(ctx, messages.VIPPortName(nobody, 0))
		return err
	})
}

// checkOctavia asks for another project by name, which is refused where a plain listing is
// silently cut down to our own.
func checkOctavia(ctx context.Context, cfg *config.Config) []Finding {
	return checkService(ctx, "Octavia's API", cfg.Octavia, "load-balancer", func(session *keystone.Session) error {
		_, err := octavia.REST{Session: session}.List(ctx, map[string]string{"project_id": nobody})
		return err
	})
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
