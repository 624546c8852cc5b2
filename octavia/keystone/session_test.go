package keystone

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/octavia/config"
)

// cloud is a Keystone, and a Neutron that accepts only the latest token.
type cloud struct {
	*httptest.Server
	logins    atomic.Int32
	refused   atomic.Int32
	lastLogin atomic.Value
	refusal   atomic.Int32 // the status with which logins fail
	hold      sync.RWMutex // locked to delay logins
}

func newCloud(t *testing.T, settings *tls.Config) *cloud {
	c := &cloud{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /identity/v3/auth/tokens", c.logIn)
	mux.HandleFunc("GET /v2.0/ports", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Auth-Token") != fmt.Sprint("token-", c.logins.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	c.Server = httptest.NewUnstartedServer(mux)
	c.Config.ErrorLog = log.New(io.Discard, "", 0)
	if c.TLS = settings; settings != nil {
		c.StartTLS()
	} else {
		c.Start()
	}
	t.Cleanup(c.Close)
	return c
}

func (c *cloud) logIn(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.hold.RLock()
	defer c.hold.RUnlock()
	if status := c.refusal.Load(); status != 0 {
		c.refused.Add(1)
		http.Error(w, string(body), int(status)) // Keystone's schema errors quote the request too
		return
	}
	c.lastLogin.Store(string(body))
	w.Header().Set("X-Subject-Token", fmt.Sprint("token-", c.logins.Add(1)))
	w.WriteHeader(http.StatusCreated)
	if !strings.Contains(string(body), "scope") && !strings.Contains(string(body), "application_credential") {
		fmt.Fprint(w, `{"token": {}}`)
		return
	}
	fmt.Fprintf(w, `{"token": {"expires_at": %q, "catalog": [
		{"type": "network", "name": "neutron", "endpoints": [
			{"interface": "public", "region_id": "One", "url": %q},
			{"interface": "internal", "region_id": "One", "url": "https://one.example/networking/v2.0/"},
			{"interface": "internal", "region_id": "Two", "url": "https://v2.example/dev2"}]},
		{"type": "load-balancer", "name": "octavia", "endpoints": [
			{"interface": "public", "region_id": "One", "url": "https://lb.example:9876/v2"}]}]}}`,
		time.Now().Add(time.Hour).UTC().Format(time.RFC3339), c.URL)
}

const account = `auth_type = password
username = octavia
password = hunter2
user_domain_name = Users
project_name = service
project_domain_name = Projects
`

func (c *cloud) session(t *testing.T, serviceType, options string) *Session {
	return New(c.settings(t, options), serviceType)
}

// settings reads options as [service_auth], after an auth_url for this cloud.
func (c *cloud) settings(t *testing.T, options string) config.Service {
	dir := t.TempDir()
	path := filepath.Join(dir, "octavia.ini")
	require.NoError(t, os.WriteFile(path, []byte("[service_auth]\nauth_url = "+c.URL+"/identity\n"+options), 0o600))
	settings, err := config.Load([]config.Source{{Path: path}, {Path: dir, Dir: true}})
	require.NoError(t, err)
	return settings.Octavia
}

func listPorts(ctx context.Context, s *Session) error {
	client, err := s.Client(ctx)
	if err != nil {
		return err
	}
	response, err := client.Get(ctx, client.ServiceURL("ports"), nil, nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestLogins(t *testing.T) {
	const (
		byName = `{"methods": ["password"],
			"password": {"user": {"name": "octavia", "password": "hunter2", "domain": {"name": "Users"}}}}`
		project = `, "scope": {"project": {"name": "service", "domain": {"name": "Projects"}}}`
		secret  = "auth_type = v3applicationcredential\napplication_credential_secret = s\n"
	)
	c := newCloud(t, nil)
	for name, test := range map[string]struct{ options, identity, scope string }{
		"password":           {"", byName, project},
		"versioned auth_url": {"auth_url = " + c.URL + "/identity/v3/", byName, project},
		"IDs win over names": {
			"user_id = u\nproject_id = p",
			`{"methods": ["password"], "password": {"user": {"id": "u", "password": "hunter2"}}}`,
			`, "scope": {"project": {"id": "p"}}`,
		},
		"trust":  {"project_name =\ntrust_id = t", byName, `, "scope": {"OS-TRUST:trust": {"id": "t"}}`},
		"domain": {"project_name =\ndomain_id = d", byName, `, "scope": {"domain": {"id": "d"}}`},
		"system": {"project_name =\nsystem_scope = all", byName, `, "scope": {"system": {"all": true}}`},
		"token":  {"auth_type = v3token\ntoken = t", `{"methods": ["token"], "token": {"id": "t"}}`, project},
		"application credential by ID": {
			secret + "application_credential_id = a",
			`{"methods": ["application_credential"], "application_credential": {"id": "a", "secret": "s"}}`, "",
		},
		"application credential by name": {
			secret + "application_credential_name = a",
			`{"methods": ["application_credential"], "application_credential":
				{"name": "a", "secret": "s", "user": {"name": "octavia", "domain": {"name": "Users"}}}}`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, listPorts(t.Context(), c.session(t, "network", account+test.options)))
			assert.JSONEq(t, `{"auth": {"identity": `+test.identity+test.scope+`}}`, c.lastLogin.Load().(string))
		})
	}
}

func TestEndpoints(t *testing.T) {
	c := newCloud(t, nil)
	for _, test := range []struct{ serviceType, options, want string }{
		{"network", "", c.URL + "/v2.0/x"},
		{"network", "valid_interfaces = admin, internal, public", "https://one.example/networking/v2.0/x"},
		{"network", "valid_interfaces = internal\nregion_name = Two", "https://v2.example/dev2/v2.0/x"},
		{"network", "endpoint_override = https://own.example/\nregion_name = Three", "https://own.example/v2.0/x"},
		{"network", "auth_type = none\nauth_url =\nendpoint_override = http://own.example",
			"http://own.example/v2.0/x"},
		{"load-balancer", "service_name = octavia", "https://lb.example:9876/v2/x"},
	} {
		client, err := c.session(t, test.serviceType, account+test.options).Client(t.Context())
		require.NoError(t, err)
		assert.Equal(t, test.want, client.ServiceURL("x"))
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	c := newCloud(t, nil)
	for options, cause := range map[string]string{
		"auth_type =":                         "[service_auth] auth_type is not set",
		"auth_type = v3kerberos":              `[service_auth] auth_type is "v3kerberos"`,
		"auth_type = none":                    "[service_auth] endpoint_override is not set",
		"project_name =":                      "without a scope; set [service_auth] project_name",
		"auth_url =":                          "[service_auth] auth_url is not set",
		"username =":                          "[service_auth] username is not set",
		"password =":                          "[service_auth] password is not set",
		"user_domain_name =":                  "[service_auth] user_domain_name is not set",
		"project_domain_name =":               "[service_auth] project_domain_name is not set",
		"auth_type = v3applicationcredential": "[service_auth] application_credential_secret is not set",
		"service_name = quantum":              `no network service named "quantum"`,
		"region_name = Three":                 `[service_auth] region_name ("Three"); the catalog has public in "One"`,
	} {
		_, err := c.session(t, "network", account+options).Client(t.Context())
		require.ErrorIs(t, err, ErrNotConfigured, options)
		assert.ErrorContains(t, err, cause)
	}
}

func TestBadAddressesAreNamedButNotQuoted(t *testing.T) {
	c := newCloud(t, nil)
	for _, address := range []string{"keystone:5000", strings.Replace(c.URL, "//", "//u:hunter2@", 1)} {
		_, err := c.session(t, "network", account+"auth_url = "+address).Client(t.Context())
		require.ErrorContains(t, err, "[service_auth] auth_url")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFailedLoginIsExplained(t *testing.T) {
	c := newCloud(t, nil)
	for status, option := range map[int]string{400: "password", 401: "password", 404: "auth_url", 503: "auth_url"} {
		c.refusal.Store(int32(status))
		_, err := c.session(t, "network", account).Client(t.Context())
		require.ErrorContains(t, err, "[service_auth] "+option)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.NotErrorIs(t, err, ErrNotConfigured)
		assert.False(t, gophercloud.ResponseCodeIs(err, status), "Keystone's 404 must not pass for a missing port")
	}
}

func TestAnOutageOfKeystoneIsFollowedByNoPause(t *testing.T) {
	c := newCloud(t, nil)
	s := c.session(t, "network", account)
	c.refusal.Store(http.StatusServiceUnavailable)
	for range 10 {
		require.Error(t, listPorts(t.Context(), s))
	}
	c.refusal.Store(0)
	require.NoError(t, listPorts(t.Context(), s))
}

func TestRefusedLoginsArePaced(t *testing.T) {
	for name, loggedIn := range map[string]bool{"first login": false, "re-authentication": true} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, nil)
			s := c.session(t, "network", account)
			if loggedIn {
				require.NoError(t, listPorts(t.Context(), s))
				c.logins.Add(1) // revokes the token
			}
			c.refusal.Store(http.StatusUnauthorized)

			// A minute passes for the session, with a call and a reload in each second.
			for start := time.Now(); time.Since(start) < time.Minute; start = start.Add(-time.Second) {
				require.ErrorContains(t, listPorts(t.Context(), s), "login refused by Keystone")
				s.Reload(c.settings(t, account))
				age(s, time.Second)
			}
			assert.EqualValues(t, 3, c.refused.Load())

			c.refusal.Store(0)
			age(s, refusalPause)
			assert.Eventually(t, func() bool { return listPorts(t.Context(), s) == nil }, refusalPause/2,
				time.Millisecond)
		})
	}
}

// age makes the session's last refusal that much older.
func age(s *Session, by time.Duration) {
	latest, _, _ := s.state()
	last := latest.refused.Load()
	latest.refused.CompareAndSwap(last, &refusal{last.err, last.at.Add(-by)})
}

func TestAChangedPasswordIsTriedAtOnce(t *testing.T) {
	c := newCloud(t, nil)
	s := c.session(t, "network", account)
	inFlight, err := s.Client(t.Context())
	require.NoError(t, err)
	c.logins.Add(1) // revokes the token
	c.refusal.Store(http.StatusUnauthorized)
	require.Error(t, listPorts(t.Context(), s))
	c.refusal.Store(0)

	s.Reload(c.settings(t, account+"password = renewed"))

	require.NoError(t, inFlight.Reauthenticate(t.Context(), ""))
	assert.Contains(t, c.lastLogin.Load(), "renewed")
}

func TestAReloadKeepsTheTokenUntilItHasANewOne(t *testing.T) {
	c := newCloud(t, nil)
	s := c.session(t, "network", account)
	require.NoError(t, listPorts(t.Context(), s))
	c.refusal.Store(http.StatusServiceUnavailable)

	s.Reload(c.settings(t, account+"endpoint_override = https://own.example"))

	require.Error(t, s.Connect(t.Context()))
	require.NoError(t, listPorts(t.Context(), s))
	c.refusal.Store(0)
	assert.Eventually(t, func() bool {
		client, err := s.Client(t.Context())
		return err == nil && client.Endpoint == "https://own.example/"
	}, time.Minute, time.Millisecond)
}

func TestAReloadKeepsTheChosenRegion(t *testing.T) {
	c := newCloud(t, nil)
	options := account + "valid_interfaces = internal"
	s := c.session(t, "network", options)
	first, err := s.Client(t.Context())
	require.NoError(t, err)
	s.Avoid(first)

	s.Reload(c.settings(t, options))

	require.NoError(t, s.Connect(t.Context()))
	client, err := s.Client(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "https://v2.example/dev2/", client.Endpoint)
}

func TestConcurrentCallsShareEachLogin(t *testing.T) {
	c := newCloud(t, nil)
	s := c.session(t, "network", account)
	burst := func() {
		var calls sync.WaitGroup
		for range 32 {
			calls.Go(func() { assert.NoError(t, listPorts(t.Context(), s)) })
		}
		calls.Wait()
	}
	burst()
	assert.EqualValues(t, 1, c.logins.Load())
	c.logins.Add(1) // revokes the token
	burst()
	assert.EqualValues(t, 3, c.logins.Load())
}

func TestSilentKeystone(t *testing.T) {
	c := newCloud(t, nil)
	c.hold.Lock()
	_, err := c.session(t, "network", account+"timeout = 0.05").Client(t.Context())
	assert.ErrorContains(t, err, "no token from Keystone at [service_auth] auth_url")

	s := c.session(t, "network", account)
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.Client(abandoned)
	assert.ErrorIs(t, err, context.Canceled)
	c.hold.Unlock()
	_, err = s.Client(t.Context())
	assert.NoError(t, err, "one caller giving up fails no other")
}

func TestTLS(t *testing.T) {
	c := newCloud(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert})
	key, err := x509.MarshalPKCS8PrivateKey(c.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	certFile, keyFile := write("CERTIFICATE", c.Certificate().Raw), write("PRIVATE KEY", key)
	identity := "certfile = " + certFile + "\nkeyfile = " + keyFile + "\n"

	for options, cause := range map[string]string{
		identity + "cafile = " + certFile: "",
		identity + "insecure = true":      "",
		identity:                          "[service_auth] cafile does not vouch",
		identity + "cafile = " + keyFile:  "holds no PEM certificate",
		"cafile = " + certFile:            "no token from Keystone",
		"cafile = " + certFile + ".gone":  "[service_auth] cafile: open",
		"certfile = " + certFile:          "[service_auth] certfile and keyfile",
	} {
		if err := listPorts(t.Context(), c.session(t, "network", account+options)); cause == "" {
			assert.NoError(t, err, options)
		} else {
			assert.ErrorContains(t, err, cause, options)
		}
	}
}
