package main

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const webToken = "token-of-the-page"

// webAddress is where the daemon serves TCP, given port 0.
func (s *site) webAddress() string {
	var found []string
	s.until(func() bool {
		found = regexp.MustCompile(`"web":"([^"]+)"`).FindStringSubmatch(s.log())
		return found != nil
	})
	return found[1]
}

func fetch(t *testing.T, client *http.Client, method, url string, prepare func(*http.Request)) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	prepare(request)
	reply, err := client.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(text)
}

func TestSocketIsPrivateAndComesBackWhenRemoved(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	for range 2 {
		s.until(func() bool {
			info, err := os.Stat(s.Socket)
			return err == nil && info.Mode().Perm() == 0o660
		})
		conn, err := net.Dial("unix", s.Socket)
		require.NoError(t, err)
		conn.Close()
		require.NoError(t, os.Remove(s.Socket))
	}
	assert.NotContains(t, s.log(), `"web"`, "no option asked for a TCP port")
}

func TestSIGTERMFinishesWhatWasAccepted(t *testing.T) {
	s := newSite(t, nil)
	daemon := s.serve()
	lb := s.web("shop")
	mend := s.Break(cloud.StatusSocket, cloud.HTTPError(http.StatusInternalServerError))
	require.NoError(t, s.Update(lb.ID, cloud.Fields{"name": "renamed"}))

	require.NoError(t, syscall.Kill(daemon.PID(), syscall.SIGTERM))
	s.until(func() bool { return !s.Ready() })
	mend()
	<-daemon.Exited()

	assert.True(t, daemon.Stop(syscall.SIGKILL).Success())
	assert.Equal(t, messages.Active, s.Octavia.Status(lb.ID).Provisioning)
}

func TestLoopbackPortOnlyReads(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	s.serve()
	status := func(method, path, host string) int {
		code, _ := fetch(t, http.DefaultClient, method, "http://"+s.webAddress()+path,
			func(r *http.Request) { r.Host = host })
		return code
	}
	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics", "/v1/actors", "/v1/version"} {
		assert.Equal(t, http.StatusOK, status(http.MethodGet, path, "localhost"), path)
	}
	assert.Equal(t, http.StatusMisdirectedRequest, status(http.MethodGet, "/v1/actors", "rebound.example"))

	for path, method := range map[string]string{
		"/v1/driver/loadbalancer_delete": http.MethodPost, "/v1/sync": http.MethodPost,
		"/v1/reload": http.MethodPost, "/v1/checks": http.MethodGet, "/debug/pprof/heap": http.MethodGet,
	} {
		assert.Equal(t, http.StatusNotFound, status(method, path, "localhost"), path)
	}
	_, err := s.Send(http.MethodGet, "/debug/pprof/heap", nil)
	assert.NoError(t, err, "on the socket")
}

func TestPortWithTLSNeedsTheToken(t *testing.T) {
	identity := ovsdbtest.NewCredentials(t)
	s := newSite(t, cloud.Settings{
		"ovnlb.web_listen": "127.0.0.1:0", "ovnlb.web_token": webToken,
		"ovnlb.web_cert_file": identity.Certificate, "ovnlb.web_key_file": identity.PrivateKey,
	})
	s.serve()
	client := trusting(t, identity.CACert)
	status := func(prepare func(*http.Request)) int {
		code, _ := fetch(t, client, http.MethodGet, "https://"+s.webAddress()+"/metrics", prepare)
		return code
	}

	assert.Equal(t, http.StatusUnauthorized, status(func(*http.Request) {}))
	assert.Equal(t, http.StatusUnauthorized, status(func(r *http.Request) { r.SetBasicAuth(webToken, "wrong") }))
	assert.Equal(t, http.StatusOK, status(func(r *http.Request) { r.SetBasicAuth("anyone", webToken) }))
	assert.Equal(t, http.StatusOK, status(func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+webToken) }))
}

func TestNoSecretIsShown(t *testing.T) {
	const wrongPassword = "password-that-keystone-refuses"
	s := newSite(t, cloud.Settings{
		"DEFAULT.debug": "true", "service_auth.password": wrongPassword, "ovnlb.sweep_interval": "0.05",
		"ovnlb.web_listen": "127.0.0.1:0", "ovnlb.web_token": webToken,
	})
	s.serve()
	lb := s.web("shop")
	s.Break(cloud.NeutronAPI, cloud.HTTPError(http.StatusUnauthorized))
	require.Error(t, s.CreateLoadBalancer(s.home.LoadBalancer()))
	s.until(func() bool { return strings.Contains(s.log(), "the sweep deleted nothing") })

	shown := map[string]string{}
	for _, path := range []string{"/", "/readyz", "/metrics", "/v1/actors", "/v1/actors/sweeper", "/v1/actors/" + lb.ID,
		"/v1/explain/" + lb.ID} {
		var status int
		status, shown[path] = fetch(t, http.DefaultClient, http.MethodGet, "http://"+s.webAddress()+path,
			func(r *http.Request) { r.SetBasicAuth("", webToken) })
		require.Equal(t, http.StatusOK, status, path)
	}
	for _, command := range []string{"doctor", "status", "sync", "reload"} {
		shown[command], _ = s.run(command)
	}
	shown["log"] = s.log()

	require.Contains(t, shown["/v1/actors/sweeper"], "[service_auth]", "the failed login is not on show")
	for where, text := range shown {
		for _, secret := range []string{wrongPassword, cloud.ServicePassword, cloud.Token, webToken} {
			assert.NotContains(t, text, secret, where)
		}
	}
}

func TestTheManualsMetricsExist(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	s.web("shop")
	for _, page := range []string{"monitoring.md", "alerts.yml"} {
		text, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		names := regexp.MustCompile(`ovnlb_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names)
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			scraped, _ := s.Send(http.MethodGet, "/metrics", nil)
			for _, name := range names {
				if !strings.HasPrefix(name, "ovnlb_agent_") { // Host agents serve those.
					assert.Contains(t, string(scraped), "# TYPE "+name+" ")
				}
			}
		}, ovsdbtest.Patience, 10*time.Millisecond)
	}
}
