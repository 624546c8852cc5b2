// Package keystone turns a [config.Service] into an authenticated client of one OpenStack API.
package keystone

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"golang.org/x/sync/singleflight"

	"ovnlb/octavia/config"
)

// ErrNotConfigured is wrapped when credentials are missing or the catalog has no such endpoint.
var ErrNotConfigured = errors.New("not configured")

var versions = map[string]string{"network": "v2.0/", "load-balancer": "v2/"}

// Session is the lazy connection to one API. It is safe for concurrent use.
type Session struct {
	service     config.Service
	serviceType string
	connecting  singleflight.Group
	candidates  []*gophercloud.ServiceClient // fixed once client is set
	client      atomic.Pointer[gophercloud.ServiceClient]
}

// New prepares a session with the API of a catalog type, "network" or "load-balancer".
func New(service config.Service, serviceType string) *Session {
	return &Session{service: service, serviceType: serviceType}
}

// Client returns a client that renews its own token, and whose ServiceURL starts below the API's
// version. Until a call succeeds, each one authenticates; concurrent calls share the attempt.
func (s *Session) Client(ctx context.Context) (*gophercloud.ServiceClient, error) {
	if client := s.client.Load(); client != nil {
		return client, nil
	}
	// One caller giving up must not fail the others. The HTTP timeout bounds the attempt.
	attempt := s.connecting.DoChan("", func() (any, error) { return nil, s.connect(context.WithoutCancel(ctx)) })
	select {
	case result := <-attempt:
		return s.client.Load(), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for Keystone at %s: %w", s.service.Origin("auth_url"), ctx.Err())
	}
}

func (s *Session) connect(ctx context.Context) error {
	if s.client.Load() != nil {
		return nil
	}
	httpClient, err := newHTTPClient(s.service)
	if err != nil {
		return err
	}
	provider := newProvider(httpClient)
	var catalog *tokens.ServiceCatalog
	if s.service.AuthType != "none" {
		if catalog, err = s.logIn(ctx, provider); err != nil {
			return err
		}
		provider.ReauthBeforeTokenExpiration = time.Minute
		provider.ReauthFunc = func(ctx context.Context) error {
			_, err := s.logIn(ctx, provider)
			return err
		}
	}
	roots, err := s.endpoints(catalog)
	if err != nil {
		return err
	}
	for _, root := range roots {
		s.candidates = append(s.candidates, &gophercloud.ServiceClient{
			ProviderClient: provider,
			Type:           s.serviceType,
			Endpoint:       root,
			ResourceBase:   root + versions[s.serviceType],
		})
	}
	s.client.Store(s.candidates[0])
	return nil
}

// Avoid turns to the next region's endpoint, unless another caller has already left this one.
func (s *Session) Avoid(client *gophercloud.ServiceClient) {
	next := (slices.Index(s.candidates, client) + 1) % len(s.candidates)
	s.client.CompareAndSwap(client, s.candidates[next])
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

// logIn gives provider a new token.
func (s *Session) logIn(ctx context.Context, provider *gophercloud.ProviderClient) (*tokens.ServiceCatalog, error) {
	options, err := authOptions(s.service)
	if err != nil {
		return nil, err
	}
	root, err := apiRoot(s.service.AuthURL, s.service.Origin("auth_url"))
	if err != nil {
		return nil, err
	}
	// Its own provider, since the other holds back every request until this one is answered.
	identity := &gophercloud.ServiceClient{ProviderClient: newProvider(provider.HTTPClient), Endpoint: root + "v3/"}
	result := tokens.Create(ctx, identity, options)
	catalog, err := result.ExtractServiceCatalog()
	if err != nil {
		return nil, s.explain(err)
	}
	return catalog, provider.SetTokenAndAuthResult(result)
}

func newProvider(httpClient http.Client) *gophercloud.ProviderClient {
	provider := &gophercloud.ProviderClient{HTTPClient: httpClient}
	provider.UserAgent.Prepend("ovnlb")
	provider.UseTokenLock()
	return provider
}

// explain names the option behind a failed login. It drops Keystone's reply, whose body can quote
// the request, and whose status a caller would take for the API's.
func (s *Session) explain(err error) error {
	reply, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	switch {
	case !answered && isUntrusted(err):
		return fmt.Errorf("%s does not vouch for Keystone's certificate: %w", s.service.Origin("cafile"), err)
	case !answered:
		return fmt.Errorf("no token from Keystone at %s: %w", s.service.Origin("auth_url"), err)
	case reply.Actual == http.StatusBadRequest, reply.Actual == http.StatusUnauthorized, reply.Actual == http.StatusForbidden:
		return fmt.Errorf("login refused by Keystone (HTTP %d): check %s, and the user and project beside it",
			reply.Actual, s.service.Origin(secretOptions[s.service.AuthType]))
	default:
		return fmt.Errorf("no token from Keystone at %s: %s answered HTTP %d", s.service.Origin("auth_url"), reply.URL, reply.Actual)
	}
}
