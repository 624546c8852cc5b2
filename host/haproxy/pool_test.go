package haproxy_test

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

// monitor is patient, so that a busy machine fails no check.
func monitor(check messages.Check) *messages.Monitor {
	return &messages.Monitor{ID: "monitor", Interval: 600, Timeout: 60, Rise: 3, Fall: 1, Check: check}
}

func TestWeightsBackupsAndWhatIsDisabled(t *testing.T) {
	t.Parallel()
	all := members(t, "one", "three", "drained", "disabled", "backup-a", "backup-b")
	all[1].Weight, all[2].Weight, all[3].Disabled, all[4].Backup, all[5].Backup = 3, 0, true, true, true
	proxy := newProxy(all...)
	h := start(t, proxy)
	assert.Equal(t, map[string]int{"one": 2, "three": 6}, h.spread(call{}, 8))
	proxy.Pools[0].Members = all[2:]
	assert.Equal(t, map[string]int{"backup-a": 2, "backup-b": 2}, h.load(proxy, nil).spread(call{}, 4))
	proxy.Pools[0].Disabled = true
	assert.Equal(t, http.StatusServiceUnavailable, h.load(proxy, nil).get(call{}).StatusCode)
}

func TestLeastConnections(t *testing.T) {
	t.Parallel()
	busy, release := make(chan string, 1), make(chan struct{})
	defer close(release)
	hold := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			busy <- w.Header().Get("Member")
			<-release
		}
	}
	proxy := newProxy(serve(t, "a", nil, hold), serve(t, "b", nil, hold))
	proxy.Pools[0].Algorithm = messages.LeastConnections
	h := start(t, proxy)
	go h.try(call{target: "/slow"}) //nolint:errcheck // It only keeps a member busy.
	avoided := <-busy
	assert.NotContains(t, h.spread(call{}, 6), avoided)
}

// twins starts two proxies of one load balancer. The second lists the members in another order.
func twins(t *testing.T, first messages.Proxy) (a, b *instance, second messages.Proxy) {
	second = newProxy()
	second.ID, second.Listeners, second.Pools = "twin", first.Listeners, slices.Clone(first.Pools)
	second.Pools[0].Members = slices.Clone(first.Pools[0].Members)
	slices.Reverse(second.Pools[0].Members)
	first.Peers = []messages.Peer{{ID: second.ID, Address: second.Ports[0].Address.Addr()}}
	second.Peers = []messages.Peer{{ID: first.ID, Address: first.Ports[0].Address.Addr()}}
	return start(t, first), start(t, second), second
}

func TestBothProxiesHashAlike(t *testing.T) {
	t.Parallel()
	for _, algorithm := range []messages.Algorithm{messages.SourceIP, messages.SourceIPPort} {
		proxy := newProxy(members(t, "a", "b", "c")...)
		proxy.Pools[0].Algorithm = algorithm
		a, b, second := twins(t, proxy)
		chosen, one := map[netip.AddrPort]string{}, loopback()
		for i := range uint16(60) {
			client := from(loopback())
			if algorithm == messages.SourceIPPort {
				client = netip.AddrPortFrom(one, 20_000+i)
			}
			chosen[client] = a.get(call{from: client}).member
			assert.Equal(t, chosen[client], b.get(call{from: client}).member)
		}
		assert.Len(t, slices.Compact(slices.Sorted(maps.Values(chosen))), 3)
		if algorithm == messages.SourceIP {
			second.Pools[0].Members = second.Pools[0].Members[:2]
			b.load(second, nil)
			for client, member := range chosen {
				assert.True(t, member == "a" || member == b.get(call{from: client}).member, "a client moved needlessly")
			}
		}
	}
}

func TestInsertedCookieHoldsAtBothProxies(t *testing.T) {
	t.Parallel()
	proxy := newProxy(members(t, "a", "b", "c")...)
	proxy.Pools = append(proxy.Pools, newPool("api", members(t, "d", "e")...))
	proxy.Pools[0].Settings.Persistence = messages.ByHTTPCookie
	proxy.Pools[1].Settings.Persistence = messages.ByHTTPCookie
	proxy.Listeners[0].Policies = []messages.Policy{
		policy("api", messages.RedirectToPool, rule("PATH", "EQUAL_TO", "", "/api")),
	}
	// A TCP listener takes its clients for HTTP ones if its pool is an HTTP pool.
	proxy.Listeners = append(proxy.Listeners, newListener("tcp", 18081, ""))
	a, b, _ := twins(t, proxy)
	page, api := a.get(call{}), a.get(call{target: "/api"})
	assert.NotEqual(t, page.Cookies()[0].Name, api.Cookies()[0].Name)
	jar := []string{
		fmt.Sprintf("Cookie: SRV=%s; %s=%s", page.Cookies()[0].Value, api.Cookies()[0].Name, api.Cookies()[0].Value),
	}
	assert.Equal(t, map[string]int{page.member: 4}, b.spread(call{headers: jar}, 4))
	assert.Equal(t, map[string]int{page.member: 4}, b.spread(call{headers: jar, port: 18081}, 4))
	assert.Equal(t, map[string]int{api.member: 4}, b.spread(call{headers: jar, target: "/api"}, 4))
}

// awaitEntries waits until the pool's table holds so many.
func (h *instance) awaitEntries(count int) {
	h.t.Helper()
	eventually(h.t, func(t *assert.CollectT) {
		conn, err := net.Dial("unix", filepath.Join(h.client.Directory, haproxy.WorkerSocket))
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprintln(conn, "show table pool_table")
		table, _ := io.ReadAll(conn)
		assert.Equal(t, count, strings.Count(string(table), "server_key="), "%s", table)
	})
}

func TestTablesAreSharedAndSurviveAReload(t *testing.T) {
	t.Parallel()
	for _, kind := range []messages.Persistence{messages.BySourceIP, messages.ByAppCookie} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			const name = `s'"$(id)#`
			var sessions atomic.Int32
			login := func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Cookie") == "" {
					w.Header().Set("Set-Cookie", fmt.Sprint(name, "=", strings.Repeat("x", 200), sessions.Add(1)))
				}
			}
			proxy := newProxy(serve(t, "a", nil, login), serve(t, "b", nil, login), serve(t, "c", nil, login))
			proxy.Pools[0].Settings.Persistence, proxy.Pools[0].Settings.Cookie = kind, name
			proxy.Listeners = append(proxy.Listeners, newListener("other", 18081, messages.HTTP))
			proxy.Listeners[1].Settings.Timeouts = messages.DefaultTimeouts
			a, b, second := twins(t, proxy)
			var clients []call
			var chosen []string
			for range 4 {
				client := call{from: from(loopback())}
				first := a.get(client)
				client.headers, client.port = []string{"Cookie: " + first.Header.Get("Set-Cookie")}, 18081
				clients, chosen = append(clients, client), append(chosen, first.member)
			}
			for round := range 2 {
				b.awaitEntries(len(clients))
				for i, client := range clients {
					assert.Equal(t, map[string]int{chosen[i]: 3}, b.spread(client, 3))
				}
				if round == 0 { // With no peer left, only the old worker can hand the table on.
					eventually(t, func(c *assert.CollectT) {
						wouldForget, err := b.client.WouldForget(t.Context(), b.worker)
						assert.True(c, err == nil && !wouldForget)
					})
					second.Peers = nil
					second.Pools[0].Members = append(second.Pools[0].Members, serve(t, "0", nil, login))
					b.load(second, nil)
				}
			}
		})
	}
}

func TestPeerPortAdmitsOnlyHoldersOfTheKey(t *testing.T) {
	t.Parallel()
	identityFrom := func(key messages.Secret) (proxy messages.Proxy, identity []tls.Certificate) {
		proxy = newProxy()
		proxy.PeerKey, proxy.Pools[0].Settings.Persistence = key, messages.BySourceIP
		config, err := haproxy.Render(proxy, limits)
		require.NoError(t, err)
		for _, content := range config.Files {
			pair, err := tls.X509KeyPair([]byte(content), []byte(content))
			require.NoError(t, err)
			identity = append(identity, pair)
		}
		return proxy, identity
	}
	proxy, own := identityFrom("00ff")
	_, foreign := identityFrom("00fe")
	h := start(t, proxy)
	for i, identity := range [][]tls.Certificate{own, foreign, nil} {
		conn, err := h.dial(call{
			port: proxy.PeerPort, tls: &tls.Config{InsecureSkipVerify: true, Certificates: identity},
		})
		require.NoError(t, err)
		fmt.Fprint(conn, "hello\n")
		status, _ := bufio.NewReader(conn).ReadString('\n')
		assert.Equal(t, i == 0, status != "", "client %d got %q", i, status)
		conn.Close()
	}
}

func TestMonitors(t *testing.T) {
	t.Parallel()
	identity := pki.NewAuthority(t, "authority").Issue("member.test")
	handler := func(w http.ResponseWriter, r *http.Request) {
		seen := fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Proto, " ", r.Host)
		if r.TLS != nil {
			seen += " " + r.TLS.ServerName
		}
		own := r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
		w.WriteHeader(cmp.Or(map[string]int{
			"GET / HTTP/1.0 ": 200, "GET / HTTP/1.1 " + own: 201, "HEAD /a'$X#b?%41=%0D%0A HTTP/1.1 site.test": 202,
			"GET / HTTP/1.1 site.test site.test": 203,
		}[seen], 503))
	}
	plain := serve(t, "", nil, handler)
	secured := serve(t, "", func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{identity.Certificate}})
	}, handler)
	closed := messages.Member{Address: loopback(), Port: 18999}
	elsewhere := closed
	elsewhere.MonitorAddress, elsewhere.MonitorPort = plain.Address, plain.Port
	silent, err := net.Listen("tcp", from(loopback()).String())
	require.NoError(t, err)
	defer silent.Close()
	at := silent.Addr().(*net.TCPAddr).AddrPort()
	const overHTTP, passing, failing = messages.MonitorHTTP, messages.ProbePassing, messages.ProbeFailing
	cases := []struct {
		messages.Check
		member  messages.Member
		outcome messages.ProbeState
		detail  string
	}{
		{messages.Check{}, plain, passing, "connected"},
		{messages.Check{Type: messages.MonitorTCP}, closed, failing, "connection refused"},
		{messages.Check{Type: overHTTP}, plain, passing, "HTTP 200"},
		{messages.Check{Type: overHTTP}, elsewhere, passing, "HTTP 200"},
		{messages.Check{Type: overHTTP, Version: "1.1"}, plain, failing, "HTTP 201"},
		{messages.Check{Type: overHTTP, Version: "1.1", Codes: "404, 201"}, plain, passing, "HTTP 201"},
		{messages.Check{
			Type: overHTTP, Method: "HEAD", Path: "/a'$X#b?%41=\r\n", Version: "1.1", Domain: "site.test",
			Codes: "200-204",
		}, plain, passing, "HTTP 202"},
		{
			messages.Check{
				Type: messages.MonitorHTTPS, Version: "1.1", Domain: "site.test", Codes: "203",
			}, secured, passing, "HTTP 203",
		},
		{messages.Check{Type: messages.MonitorHTTPS}, plain, failing, "TLS handshake failed"},
		{messages.Check{Type: messages.MonitorTLSHello}, secured, passing, "TLS hello answered"},
		{messages.Check{Type: messages.MonitorTLSHello}, plain, failing, "TLS handshake failed"},
		{
			messages.Check{Type: overHTTP}, messages.Member{Address: at.Addr(), Port: at.Port()},
			messages.ProbeUnanswered, "timed out",
		},
	}
	proxy := newProxy()
	for i, c := range cases {
		c.member.ID = fmt.Sprint("member-", i)
		pool := newPool(fmt.Sprint("pool-", i), c.member)
		if pool.Monitor = monitor(c.Check); c.outcome == messages.ProbeUnanswered {
			pool.Monitor.Timeout = 1
		}
		proxy.Pools = append(proxy.Pools, pool)
	}
	h := start(t, proxy)
	for i, c := range cases {
		h.awaitCheck(fmt.Sprint("member-", i), c.outcome, c.detail)
	}
}

func TestKnownStatesHoldFromTheFirstRequest(t *testing.T) {
	t.Parallel()
	for _, kind := range []messages.MonitorType{messages.MonitorHTTP, messages.MonitorPing} {
		all := members(t, "up", "down", "new", "backup")
		all[3].Backup = true
		proxy := newProxy(all...)
		proxy.Listeners = append(proxy.Listeners, newListener("other", 18081, messages.HTTP))
		proxy.Listeners[1].Settings.Timeouts = messages.DefaultTimeouts
		proxy.Pools[0].Monitor = monitor(messages.Check{Type: kind})
		h := newInstance(t).load(proxy, map[string]bool{"up": true, "down": false})
		for _, port := range []uint16{webPort, 18081} {
			assert.Equal(t, map[string]int{"up": 3, "new": 3}, h.spread(call{port: port}, 6))
		}
		h.load(proxy, map[string]bool{"up": false, "down": false, "new": false})
		assert.Equal(t, map[string]int{"backup": 2}, h.spread(call{}, 2))
		proxy.Pools[0].Monitor.Disabled = true
		h.load(proxy, map[string]bool{"up": false, "down": false, "new": false})
		assert.Len(t, h.spread(call{}, 3), 3)
	}
}
