package host

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/pki"
)

func TestListenerIsClosedIfTheSecretOfItsClientAuthenticationStaysAway(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	authority := pki.NewAuthority(t, "authority")
	bundle, ca := authority.Issue("lb.test").Bundle(), authority.Public()
	proxy.Listeners = append(proxy.Listeners, messages.Listener{
		ID: "secure", Port: 443, PoolID: "pool",
		Settings: messages.ListenerSettings{Application: messages.TerminatedHTTPS, Certificate: bundle.ID()},
	})
	get := func(own ...tls.Certificate) error {
		config := &tls.Config{RootCAs: authority.Pool(), ServerName: "lb.test", Certificates: own}
		url := strings.Replace(address(proxy), "http", "https", 1)
		_, err := fetchWith(&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, url)
		return err
	}
	proxy.Secrets = messages.Secrets{bundle.ID(): bundle}
	n.serve(proxy)

	proxy.Listeners = append(proxy.Listeners[:1:1], proxy.Listeners[1])
	proxy.Listeners[1].Settings.ClientAuthentication, proxy.Listeners[1].Settings.ClientCA = "MANDATORY", ca.ID()
	assert.Contains(t, n.serve(proxy).Listeners, "secure", "asking for a secret must not interrupt the listener")
	n.await(proxy, func(state messages.ProxyState) bool { return len(state.Listeners) == 1 })
	require.Error(t, get())

	proxy.Secrets = messages.Secrets{ca.ID(): ca}
	assert.Empty(t, n.serve(proxy).Rejected)
	assert.NoError(t, get(authority.Issue("alice").Certificate))
	assert.Error(t, get())
}
