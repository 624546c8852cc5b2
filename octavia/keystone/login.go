package keystone

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"golang.org/x/sync/singleflight"

	"ovnlb/octavia/config"
)

// refusalPause follows each login that Keystone refuses. It allows a session three failed logins
// a minute, and so the daemon's two sessions six. More would load Keystone with password hashing,
// and could lock the account that Octavia itself uses.
const refusalPause = 21 * time.Second

// login gets tokens with one reading of the configuration.
type login struct {
	service    config.Service
	connecting singleflight.Group
	*attempts
}

// attempts paces the logins with one set of credentials, which may outlast a reload.
type attempts struct {
	asking  singleflight.Group
	refused atomic.Pointer[refusal]
}

type refusal struct {
	err error
	at  time.Time
}

// authenticate gives provider a new token, or repeats at once a refusal that is still recent.
func (l *login) authenticate(
	ctx context.Context, provider *gophercloud.ProviderClient,
) (*tokens.ServiceCatalog, error) {
	result, err := l.share(ctx, &l.asking, func(ctx context.Context) (any, error) {
		if last := l.refused.Load(); last != nil && time.Since(last.at) < refusalPause {
			return nil, last.err
		}
		return l.ask(ctx, provider.HTTPClient)
	})
	if err != nil {
		return nil, err
	}
	token := result.(tokens.CreateResult)
	if err := provider.SetTokenAndAuthResult(token); err != nil {
		return nil, err
	}
	return token.ExtractServiceCatalog()
}

// share runs an attempt to its end even if the caller gives up, because other callers may be
// waiting for it and a refusal must be counted. The HTTP timeout bounds it.
func (l *login) share(
	ctx context.Context, group *singleflight.Group, attempt func(context.Context) (any, error),
) (any, error) {
	select {
	case result := <-group.DoChan("", func() (any, error) { return attempt(context.WithoutCancel(ctx)) }):
		return result.Val, result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for Keystone at %s: %w", l.service.Origin("auth_url"), ctx.Err())
	}
}

func (l *login) ask(ctx context.Context, httpClient http.Client) (result tokens.CreateResult, err error) {
	options, err := authOptions(l.service)
	if err != nil {
		return result, err
	}
	root, err := apiRoot(l.service.AuthURL, l.service.Origin("auth_url"))
	if err != nil {
		return result, err
	}
	// The session's own provider holds back every request until this one is answered.
	identity := &gophercloud.ServiceClient{ProviderClient: newProvider(httpClient), Endpoint: root + "v3/"}
	result = tokens.Create(ctx, identity, options)
	if _, err = result.ExtractServiceCatalog(); err == nil {
		return result, nil
	}
	explained := l.explain(err)
	// No answer, or a server's error, is an outage. Pausing then would only delay the recovery.
	reply, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if answered && reply.Actual < http.StatusInternalServerError {
		l.refused.Store(&refusal{explained, time.Now()})
	}
	return tokens.CreateResult{}, explained
}

func newProvider(httpClient http.Client) *gophercloud.ProviderClient {
	provider := &gophercloud.ProviderClient{HTTPClient: httpClient}
	provider.UserAgent.Prepend("ovnlb")
	provider.UseTokenLock()
	return provider
}

// explain names the option behind a failed login. It drops Keystone's reply, whose body can quote
// the request, and whose status a caller would take for the API's.
func (l *login) explain(err error) error {
	reply, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	switch {
	case !answered && isUntrusted(err):
		return fmt.Errorf("%s does not vouch for Keystone's certificate: %w", l.service.Origin("cafile"), err)
	case !answered:
		return fmt.Errorf("no token from Keystone at %s: %w", l.service.Origin("auth_url"), err)
	case reply.Actual == http.StatusBadRequest, reply.Actual == http.StatusUnauthorized,
		reply.Actual == http.StatusForbidden:
		return fmt.Errorf("login refused by Keystone (HTTP %d): check %s, and the user and project beside it",
			reply.Actual, l.service.Origin(secretOptions[l.service.AuthType]))
	default:
		return fmt.Errorf("no token from Keystone at %s: %s answered HTTP %d",
			l.service.Origin("auth_url"), reply.URL, reply.Actual)
	}
}
