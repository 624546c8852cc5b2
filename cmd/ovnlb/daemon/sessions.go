package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/gophercloud/gophercloud/v2"

	"ovnlb/messages"
	"ovnlb/octavia"
	"ovnlb/octavia/config"
	"ovnlb/octavia/keystone"
)

// sessions are the daemon's only two logins. Its limit on failed logins counts on there being no more.
type sessions struct{ neutron, octavia *keystone.Session }

func newSessions(cfg *config.Config) sessions {
	return sessions{keystone.New(cfg.Neutron, "network"), keystone.New(cfg.Octavia, "load-balancer")}
}

// api returns the client of Octavia's REST API.
func (s sessions) api(agent octavia.DriverAgent) octavia.REST {
	return octavia.REST{Session: apiSession{s.octavia}, DriverAgent: agent}
}

// apiSession tells a lasting lack of credentials or of an endpoint from an outage.
type apiSession struct{ *keystone.Session }

func (s apiSession) Client(ctx context.Context) (*gophercloud.ServiceClient, error) {
	client, err := s.Session.Client(ctx)
	if errors.Is(err, keystone.ErrNotConfigured) {
		err = fmt.Errorf("%w: %w", messages.ErrDenied, err)
	}
	return client, err
}
