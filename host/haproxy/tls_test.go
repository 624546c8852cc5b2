package haproxy_test

import (
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/pki"
)

// secure adds a listener that terminates TLS for lb.test, and returns its settings.
func secure(proxy *messages.Proxy, port uint16, authority *pki.Identity) *messages.ListenerSettings {
	listener := newListener(fmt.Sprint("tls-", port), port, messages.TerminatedHTTPS)
	listener.Settings.Certificate = keep(*proxy, authority.Issue("lb.test").Bundle())
	proxy.Listeners = append(proxy.Listeners, listener)
	return &proxy.Listeners[len(proxy.Listeners)-1].Settings
}

// trusting shows its certificate, if it has one, even to a server that asks for another authority's.
func trusting(authority, own *pki.Identity) *tls.Config {
	config := &tls.Config{RootCAs: authority.Pool(), ServerName: "lb.test", MinVersion: tls.VersionTLS10}
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &own.Certificate, nil
		}
	}
	return config
}

func (h *instance) handshake(port uint16, config *tls.Config) (tls.ConnectionState, error) {
	conn, err := h.dial(call{port: port, tls: config})
	require.NoError(h.t, err)
	defer conn.Close()
	_, err = exchange(conn, call{})
	return conn.(*tls.Conn).ConnectionState(), err
}

func TestServerNamesHTTP2AndHSTS(t *testing.T) {
	t.Parallel()
	proxy, authority := newProxy(members(t, "a")...), pki.NewAuthority(t, "authority")
	settings := secure(&proxy, 18443, authority)
	for i := range 70 { // That is more than one line can hold.
		settings.SNI = append(settings.SNI, keep(proxy, authority.Issue(fmt.Sprintf("site%d.test", i)).Bundle()))
	}
	settings.SNI = append(settings.SNI, settings.Certificate)
	settings.TLS.ALPN, settings.Headers = []string{"h2", "http/1.1"}, []string{"X-Forwarded-Proto"}
	settings.HSTS = messages.HSTS{MaxAge: new(600), Subdomains: true, Preload: true}
	proxy.Listeners[1].Policies = []messages.Policy{policy("no", messages.Reject, rule("PATH", "EQUAL_TO", "", "/no"))}
	settings = secure(&proxy, 18444, authority)
	settings.TLS.ALPN, settings.HSTS.MaxAge = []string{"http/1.1"}, new(0)
	h := start(t, proxy)
	for asked, served := range map[string]string{"site69.test": "site69.test", "other.test": "lb.test", "": "lb.test"} {
		state, err := h.handshake(18443, &tls.Config{ServerName: asked, InsecureSkipVerify: true})
		require.NoError(t, err)
		assert.Equal(t, served, state.PeerCertificates[0].Subject.CommonName)
	}
	for _, path := range []string{"/", "/no"} {
		a := h.get(call{port: 18443, tls: trusting(authority, nil), target: path})
		assert.Equal(t, "max-age=600; includeSubDomains; preload", a.Header.Get("Strict-Transport-Security"))
	}
	anyone := trusting(authority, nil)
	assert.Equal(t, "https", h.get(call{port: 18443, tls: anyone}).seen.Header.Get("X-Forwarded-Proto"))
	assert.Equal(t, "max-age=0", h.get(call{port: 18444, tls: anyone}).Header.Get("Strict-Transport-Security"))
	for port, protocol := range map[int]string{18443: "HTTP/2.0", 18444: "HTTP/1.1"} {
		client := http.Client{
			Transport: &http.Transport{TLSClientConfig: trusting(authority, nil), ForceAttemptHTTP2: true},
		}
		response, err := client.Get(fmt.Sprintf("https://%s:%d/", h.address, port))
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, []string{protocol, "a"}, []string{response.Proto, response.Header.Get("Member")})
	}
}

func TestVersionsAndCiphers(t *testing.T) {
	t.Parallel()
	const v10, v11, v12, v13 = tls.VersionTLS10, tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13
	cases := []struct {
		messages.TLS
		// accepted has the cipher for each version, or zero for any.
		accepted map[uint16]uint16
	}{
		{messages.TLS{}, map[uint16]uint16{v12: 0, v13: 0}},
		{messages.TLS{Versions: []string{"TLSv1.2"}}, map[uint16]uint16{v12: 0}},
		{messages.TLS{Versions: []string{"TLSv1.3", "TLSv1.1"}}, map[uint16]uint16{v11: 0, v13: 0}},
		{messages.TLS{Versions: []string{"SSLv3", "TLSv1", "TLSv1.2"}}, map[uint16]uint16{v10: 0, v12: 0}},
		{
			messages.TLS{Ciphers: "TLS_CHACHA20_POLY1305_SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:!aNULL"},
			map[uint16]uint16{v12: tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, v13: tls.TLS_CHACHA20_POLY1305_SHA256},
		},
		{messages.TLS{Ciphers: "TLS_AES_128_GCM_SHA256"}, map[uint16]uint16{v13: tls.TLS_AES_128_GCM_SHA256}},
	}
	proxy, authority := newProxy(members(t, "a")...), pki.NewAuthority(t, "authority")
	for i, c := range cases {
		secure(&proxy, uint16(18443+i), authority).TLS = c.TLS
	}
	h := start(t, proxy)
	for i, c := range cases {
		for version := uint16(v10); version <= v13; version++ {
			config := trusting(authority, nil)
			config.MinVersion, config.MaxVersion = version, version
			state, err := h.handshake(uint16(18443+i), config)
			cipher, accepted := c.accepted[version]
			assert.Equal(t, accepted, err == nil, "%v with %s: %v", c.TLS, tls.VersionName(version), err)
			assert.True(t, cipher == 0 || cipher == state.CipherSuite, "%v: %s", c.TLS,
				tls.CipherSuiteName(state.CipherSuite))
		}
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	proxy, authority := newProxy(members(t, "a")...), pki.NewAuthority(t, "authority")
	alice := authority.IssueTo(pkix.Name{CommonName: "alice", OrganizationalUnit: []string{"dev", "test"}})
	twoLines := authority.IssueTo(pkix.Name{CommonName: "bob\r\nAdmin: yes"})
	revoked, stranger := authority.Issue("revoked"), pki.NewAuthority(t, "other").Issue("stranger")
	const optional, mandatory = 18443, 18444
	for i, mode := range []string{"OPTIONAL", "MANDATORY"} {
		settings := secure(&proxy, uint16(optional+i), authority)
		settings.ClientAuthentication, settings.Headers = mode, messages.InsertableHeaders[3:]
		settings.ClientCA, settings.ClientCRL = keep(proxy, authority.Public()), keep(proxy, authority.Revoke(revoked))
	}
	under := func(path string) messages.Rule { return rule("PATH", "EQUAL_TO", "", path) }
	proxy.Listeners[1].Policies = []messages.Policy{
		policy("cert", messages.Reject, under("/cert"), rule("SSL_CONN_HAS_CERT", "EQUAL_TO", "", "True")),
		policy("valid", messages.Reject, under("/valid"), rule("SSL_VERIFY_RESULT", "EQUAL_TO", "", "0")),
		policy("expired", messages.Reject, under("/expired"), rule("SSL_VERIFY_RESULT", "EQUAL_TO", "", "10")),
		policy("name", messages.Reject, under("/name"), rule("SSL_DN_FIELD", "STARTS_WITH", "CN", "ali")),
		policy("unit", messages.Reject, under("/unit"), rule("SSL_DN_FIELD", "EQUAL_TO", "OU-2", "test")),
		policy("unverified", messages.Reject, under("/unverified"), not(rule("SSL_VERIFY_RESULT", "EQUAL_TO", "", "0"))),
		policy("in", messages.RedirectToURL, under("/in"), rule("SSL_VERIFY_RESULT", "EQUAL_TO", "", "0")),
	}
	h := start(t, proxy)
	forged := []string{"X-SSL-Client-CN: root", "x-ssl-client-verify: 0", "X_SSL_Client_DN: root", "X-SSL-Issuer: root"}
	assert.Equal(t, http.Header{
		"X-Ssl-Client-Has-Cert": {"1"}, "X-Ssl-Client-Verify": {"0"}, "X-Ssl-Issuer": {"/CN=authority"},
		"X-Ssl-Client-Cn": {"alice"}, "X-Ssl-Client-Dn": {"/OU=dev/OU=test/CN=alice"},
		"X-Ssl-Client-Sha1":       {fmt.Sprintf("%X", sha1.Sum(alice.Leaf.Raw))},
		"X-Ssl-Client-Not-Before": {alice.Leaf.NotBefore.Format("060102150405Z")},
		"X-Ssl-Client-Not-After":  {alice.Leaf.NotAfter.Format("060102150405Z")},
	}, h.get(call{port: mandatory, tls: trusting(authority, alice), headers: forged}).seen.Header)
	assert.Equal(t, http.Header{
		"X-Ssl-Client-Has-Cert": {"0"}, "X-Ssl-Client-Verify": {"0"}, "X-Ssl-Issuer": {""},
		"X-Ssl-Client-Cn": {""}, "X-Ssl-Client-Dn": {""}, "X-Ssl-Client-Sha1": {""},
		"X-Ssl-Client-Not-Before": {""}, "X-Ssl-Client-Not-After": {""},
	}, h.get(call{port: optional, tls: trusting(authority, nil), headers: forged}).seen.Header)
	assert.Empty(t, h.get(call{headers: forged}).seen.Header, "the plain listener leads to the same members")
	seen := h.get(call{port: optional, tls: trusting(authority, twoLines)}).seen
	assert.Equal(t, "bob??Admin: yes", seen.Header.Get("X-SSL-Client-CN"))

	for _, refused := range []struct {
		port   uint16
		client *pki.Identity
	}{{mandatory, nil}, {mandatory, revoked}, {mandatory, stranger}, {optional, revoked}, {optional, stranger}} {
		_, err := h.handshake(refused.port, trusting(authority, refused.client))
		assert.Error(t, err, refused.port)
	}
	matched := func(client *pki.Identity) (paths []string) {
		for _, path := range []string{"/cert", "/valid", "/expired", "/name", "/unit", "/unverified"} {
			if h.get(call{port: optional, tls: trusting(authority, client), target: path}).outcome() == "403" {
				paths = append(paths, path)
			}
		}
		return paths
	}
	assert.Equal(t, []string{"/cert", "/valid", "/name", "/unit"}, matched(alice))
	assert.Equal(t, []string{"/cert", "/valid"}, matched(twoLines))
	assert.Equal(t, []string{"/valid", "/unverified"}, matched(nil))
	assert.Equal(t, "200 a", h.get(call{port: optional, tls: trusting(authority, nil), target: "/in"}).outcome(),
		"a client with no certificate must not pass as verified")
	assert.Equal(t, "302 https://in.test", h.get(call{port: optional, tls: trusting(authority, alice), target: "/in"}).outcome())
}

func TestClientsOwnCertificateHeadersAreRemovedThoughNoListenerInsertsAny(t *testing.T) {
	t.Parallel()
	proxy := newProxy(members(t, "a")...)
	proxy.Listeners[0].Policies = []messages.Policy{
		policy("forger", messages.Reject, rule("HEADER", "EQUAL_TO", "X-SSL-Client-CN", "root")),
	}
	h := start(t, proxy)
	assert.Empty(t, h.get(call{headers: []string{"X-SSL-Client-Has-Cert: 1", "X_SSL_Issuer: a"}}).seen.Header)
	assert.Equal(t, "403", h.get(call{headers: []string{"X-SSL-Client-CN: root"}}).outcome())
}

func TestTLSToMembers(t *testing.T) {
	t.Parallel()
	authority, other := pki.NewAuthority(t, "authority"), pki.NewAuthority(t, "other")
	identity := authority.Issue("member.test")
	secured := func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{
			Certificates: []tls.Certificate{identity.Certificate}, NextProtos: []string{"h2", "http/1.1"},
			ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: authority.Pool(), MinVersion: tls.VersionTLS10,
		})
	}
	member := serve(t, "a", secured, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("How", fmt.Sprint(r.Proto, " ", tls.VersionName(r.TLS.Version), " ",
			len(r.TLS.PeerCertificates)))
	})
	proxy := newProxy()
	trusted := keep(proxy, authority.Public())
	cases := []struct {
		messages.PoolSettings
		how string
	}{
		{messages.PoolSettings{}, "HTTP/1.1 TLS 1.3 0"},
		{
			messages.PoolSettings{
				CA: trusted, Certificate: keep(proxy, authority.Issue("lb").Bundle()),
			}, "HTTP/1.1 TLS 1.3 1",
		},
		{messages.PoolSettings{TLS: messages.TLS{ALPN: []string{"h2"}}}, "HTTP/2.0 TLS 1.3 0"},
		{messages.PoolSettings{TLS: messages.TLS{Versions: []string{"TLSv1", "TLSv1.2"}}}, "HTTP/1.1 TLS 1.2 0"},
		{messages.PoolSettings{TLS: messages.TLS{Versions: []string{"TLSv1.2"}, Ciphers: "ECDHE-RSA-AES128-SHA"}}, ""},
		{messages.PoolSettings{CA: keep(proxy, other.Public())}, ""},
		{messages.PoolSettings{CA: trusted, CRL: keep(proxy, authority.Revoke(identity))}, ""},
	}
	for i, c := range cases {
		member.ID = fmt.Sprint("member-", i)
		pool := newPool(fmt.Sprint("pool-", i), member)
		listener := newListener(fmt.Sprint("to-", i), uint16(18100+i), messages.HTTP)
		pool.Settings, listener.PoolID = c.PoolSettings, pool.ID
		pool.Settings.Application, pool.Settings.Encrypted = messages.HTTP, true
		pool.Monitor = monitor(messages.Check{Type: messages.MonitorHTTP, Version: "1.1"})
		proxy.Pools, proxy.Listeners = append(proxy.Pools, pool), append(proxy.Listeners, listener)
	}
	h := start(t, proxy)
	for i, c := range cases {
		if c.how == "" {
			h.awaitCheck(fmt.Sprint("member-", i), messages.ProbeFailing, "TLS handshake failed")
		} else {
			h.awaitCheck(fmt.Sprint("member-", i), messages.ProbePassing, "HTTP 200")
		}
	}
	for i := range proxy.Pools { // The traffic must be refused by itself, and not only because of the checks.
		proxy.Pools[i].Monitor = nil
	}
	h.load(proxy, nil)
	var asking sync.WaitGroup
	for i, c := range cases {
		asking.Go(func() { // HAProxy pauses between its attempts to reach a member.
			if a, err := h.try(call{port: uint16(18100 + i)}); assert.NoError(t, err) {
				assert.Equal(t, c.how, a.Header.Get("How"), "%+v", c)
			}
		})
	}
	asking.Wait()
}
