package main

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const renewedPassword = "the-renewed-password"

// renewPassword changes the password in Keystone and in the file, but does not tell the daemon.
func (s *site) renewPassword() {
	s.ChangePassword(renewedPassword)
	s.Configure(cloud.Settings{"neutron.password": renewedPassword, "service_auth.password": renewedPassword})
}

// hangUp sends SIGHUP, and waits until the log says once more what came of it.
func (s *site) hangUp(daemon *cloud.Process, logged string) {
	s.t.Helper()
	before := strings.Count(s.log(), logged)
	require.NoError(s.t, syscall.Kill(daemon.PID(), syscall.SIGHUP))
	s.until(func() bool { return strings.Count(s.log(), logged) > before })
}

func TestAChangedPasswordTakesEffectOnSIGHUP(t *testing.T) {
	s, daemon := newMonitoredSite(t)
	doomed := s.web("doomed")
	s.renewPassword()
	require.Error(t, s.CreateLoadBalancer(s.home.LoadBalancer()))
	require.NoError(t, s.Delete(doomed.ID), "it is accepted, and then waits for Neutron to delete the VIP's port")

	s.hangUp(daemon, "reloaded")

	s.web("made at once")
	s.until(func() bool { return s.Octavia.Status(doomed.ID).Provisioning == messages.Deleted })
	s.succeed("doctor", "--strict")
	assert.NotContains(t, s.log(), renewedPassword)
}

func TestNoRequestIsLostToSIGHUP(t *testing.T) {
	s, daemon := newMonitoredSite(t)
	var tenants sync.WaitGroup
	enough := make(chan struct{})
	for range 2 {
		tenants.Go(func() {
			for range 100 {
				assert.NoError(t, s.CreateLoadBalancer(s.home.LoadBalancer()))
			}
		})
	}
	go func() { tenants.Wait(); close(enough) }()

	for busy := true; busy; {
		s.hangUp(daemon, "reloaded")
		select {
		case <-enough:
			busy = false
		default:
		}
	}

	all := s.Octavia.LoadBalancers()
	require.Len(t, all, 201)
	for _, lb := range all {
		s.until(func() bool { return s.Octavia.Status(lb.ID).Provisioning == messages.Active })
	}
}

func TestAReloadKeepsWhatItCannotTakeOver(t *testing.T) {
	s, daemon := newMonitoredSite(t)
	s.Configure(cloud.Settings{"ovnlb.max_pending_requests": "many"})
	s.hangUp(daemon, "keeping the present one")
	output, status := s.run("reload", "--socket", s.Socket)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, `"many"`)
	s.web("still served")

	s.Configure(cloud.Settings{"ovnlb.max_pending_requests": "77", "neutron.timeout": "50"})
	assert.Contains(t, s.succeed("reload"),
		"Changed: [neutron]\nChanged, but not used until a restart: [ovnlb] max_pending_requests\n")
	assert.Contains(t, s.succeed("doctor"), "it still runs with the old values of [ovnlb] max_pending_requests\n      -> restart")
}

func TestATakenWebPortStopsNothing(t *testing.T) {
	squatter, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer squatter.Close()
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": squatter.Addr().String()})
	s.installOctavia("ovnlb_driver")
	s.serve()

	s.web("shop")
	assert.Regexp(t,
		`warn  web page: the page and metrics are not served: \[ovnlb\] web_listen: .*address already in use`,
		s.succeed("doctor"))

	require.NoError(t, squatter.Close())
	status, _ := fetch(t, http.DefaultClient, http.MethodGet, "http://"+s.webAddress(), func(*http.Request) {})
	assert.Equal(t, http.StatusOK, status)
}

// trusting returns a client that accepts only certificates from this authority.
func trusting(t *testing.T, authorityFile string) *http.Client {
	authority, err := os.ReadFile(authorityFile)
	require.NoError(t, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: ovsdbtest.PeerName}
	trust.RootCAs.AppendCertsFromPEM(authority)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
}

func TestTheWebCertificateAndTokenAreReloaded(t *testing.T) {
	old, renewed := ovsdbtest.NewCredentials(t), ovsdbtest.NewCredentials(t)
	s := newSite(t, cloud.Settings{
		"ovnlb.web_listen": "127.0.0.1:0", "ovnlb.web_token": webToken,
		"ovnlb.web_cert_file": old.Certificate, "ovnlb.web_key_file": old.PrivateKey,
	})
	daemon := s.serve()
	status := func(authority, token string) int {
		code, _ := fetch(t, trusting(t, authority), http.MethodGet, "https://"+s.webAddress(),
			func(r *http.Request) { r.SetBasicAuth("", token) })
		return code
	}

	require.NoError(t, os.Rename(renewed.Certificate, old.Certificate))
	s.Configure(cloud.Settings{"ovnlb.web_token": "renewed"})
	s.hangUp(daemon, "reloaded")
	assert.Equal(t, http.StatusOK, status(old.CACert, "renewed"), "half of a renewal leaves the old certificate")
	assert.Equal(t, http.StatusUnauthorized, status(old.CACert, webToken))

	require.NoError(t, os.Rename(renewed.PrivateKey, old.PrivateKey))
	s.hangUp(daemon, "reloaded")
	assert.Equal(t, http.StatusOK, status(renewed.CACert, "renewed"))
}
