// Package keystone turns a [config.Service] into an authenticated client of one OpenStack API.
package keystone

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"ovnlb/octavia/config"
)

// ErrNotConfigured is wrapped when credentials are missing or the catalog has no such endpoint.
var ErrNotConfigured = errors.New("not configured")

var versions = map[string]string{"network": "v2.0/", "load-balancer": "v2/"}

// Session is the lazy connection to one API. It is safe for concurrent use.
type Session struct {
	serviceType string

	mu    sync.Mutex
	login *login
	// connected is the login that made the candidates. It differs from login after a Reload.
	connected  *login
	candidates []*gophercloud.ServiceClient
	client     *gophercloud.ServiceClient
}

// New prepares a session with the API of a catalog type, "network" or "load-balancer".
func New(service config.Service, serviceType string) *Session {
	return &Session{login: &login{service: service, attempts: new(attempts)}, serviceType: serviceType}
}

// Reload makes the session log in again with these settings, and read its certificates again.
// The present token serves until that succeeds, so a reload never interrupts a working session.
func (s *Session) Reload(service config.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := &login{service: service, attempts: s.login.attempts}
	if service.Credentials != s.login.service.Credentials {
		fresh.attempts = new(attempts) // New credentials are tried at once.
	}
	s.login = fresh
}

// Client returns a client that renews its own token, and whose ServiceURL starts below the API's
// version. Until a call succeeds, each one authenticates; concurrent calls share the attempt.
func (s *Session) Client(ctx context.Context) (*gophercloud.ServiceClient, error) {
	login, client, current := s.state()
	switch {
	case client == nil:
		if err := s.Connect(ctx); err != nil {
			return nil, err
		}
		_, client, _ = s.state()
	case !current:
		login.connecting.DoChan("", func() (any, error) { return nil, s.connect(context.WithoutCancel(ctx), login) })
	}
	return client, nil
}

// Connect returns once the session has logged in with its latest settings, or says why it cannot.
func (s *Session) Connect(ctx context.Context) error {
	login, _, _ := s.state()
	_, err := login.share(ctx, &login.connecting, func(ctx context.Context) (any, error) {
		return nil, s.connect(ctx, login)
	})
	return err
}

// state returns the latest login, the client if there is one, and whether that login made it.
func (s *Session) state() (_ *login, _ *gophercloud.ServiceClient, current bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login, s.client, s.connected == s.login
}

func (s *Session) connect(ctx context.Context, login *login) error {
	if _, _, current := s.state(); current {
		return nil
	}
	httpClient, err := newHTTPClient(login.service)
	if err != nil {
		return err
	}
	provider := newProvider(httpClient)
	var catalog *tokens.ServiceCatalog
	if login.service.AuthType != "none" {
		if catalog, err = login.authenticate(ctx, provider); err != nil {
			return err
		}
		provider.ReauthBeforeTokenExpiration = time.Minute
		// The latest login is used, so that a request in flight during a Reload gets the new password.
		provider.ReauthFunc = func(ctx context.Context) error {
			latest, _, _ := s.state()
			_, err := latest.authenticate(ctx, provider)
			return err
		}
	}
	roots, err := endpoints(login.service, s.serviceType, catalog)
	if err != nil {
		return err
	}
	s.install(login, provider, roots)
	return nil
}

func (s *Session) install(login *login, provider *gophercloud.ProviderClient, roots []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if login != s.login && s.client != nil {
		return // A later Reload has overtaken this attempt.
	}
	// A reload that leaves the catalog as it was does not go back to a region that was avoided.
	chosen := 0
	sameRoot := func(client *gophercloud.ServiceClient, root string) bool { return client.Endpoint == root }
	if slices.EqualFunc(s.candidates, roots, sameRoot) {
		chosen = slices.Index(s.candidates, s.client)
	}
	s.candidates = nil
	for _, root := range roots {
		s.candidates = append(s.candidates, &gophercloud.ServiceClient{
			ProviderClient: provider,
			Type:           s.serviceType,
			Endpoint:       root,
			ResourceBase:   root + versions[s.serviceType],
		})
	}
	s.connected, s.client = login, s.candidates[chosen]
}

// Avoid turns to the next region's endpoint, unless another caller has already left this one.
func (s *Session) Avoid(client *gophercloud.ServiceClient) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == client {
		s.client = s.candidates[(slices.Index(s.candidates, client)+1)%len(s.candidates)]
	}
}

// Roles returns those of the token, or nil if there is none or it names none.
func Roles(client *gophercloud.ServiceClient) (names []string) {
	result, _ := client.GetAuthResult().(tokens.CreateResult)
	roles, _ := result.ExtractRoles()
	for _, role := range roles {
		names = append(names, strings.ToLower(role.Name))
	}
	return names
}

// Project returns the id of the token's project, or "" if it has none.
func Project(client *gophercloud.ServiceClient) string {
	result, _ := client.GetAuthResult().(tokens.CreateResult)
	if project, _ := result.ExtractProject(); project != nil {
		return project.ID
	}
	return ""
}
