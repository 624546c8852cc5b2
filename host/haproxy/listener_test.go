package haproxy_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func from(address netip.Addr) netip.AddrPort { return netip.AddrPortFrom(address, 0) }

func TestForwardedHeadersAndStatistics(t *testing.T) {
	t.Parallel()
	proxy, client := newProxy(members(t, "a")...), loopback()
	proxy.Listeners[0].Settings.Headers = []string{"X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"}
	proxy.Listeners = append(proxy.Listeners, newListener("bare", 18081, messages.HTTP),
		newListener("lost", 18082, messages.HTTP))
	proxy.Listeners[2].PoolID = ""
	h := start(t, proxy)
	forged := []string{"X-Forwarded-For: 192.0.2.1", "X-Forwarded-Port: 1", "X-Forwarded-Proto: https"}
	assert.Equal(t, http.Header{
		"X-Forwarded-For": {"192.0.2.1", client.String()}, "X-Forwarded-Port": {"18080"}, "X-Forwarded-Proto": {"http"},
	}, h.get(call{from: from(client), headers: forged}).seen.Header)
	assert.Empty(t, h.get(call{port: 18081}).seen.Header)
	assert.Equal(t, http.StatusServiceUnavailable, h.get(call{port: 18082}).StatusCode)
	assert.Equal(t, http.StatusOK, h.get(call{port: proxy.HealthPort}).StatusCode)

	assert.Equal(t, http.StatusBadRequest, h.get(call{target: "not a path"}).StatusCode)
	eventually(t, func(c *assert.CollectT) {
		stats, err := h.client.Stats(t.Context(), h.worker, false)
		require.NoError(c, err)
		web := stats.Listeners["web"]
		assert.Len(c, stats.Listeners, 3)
		assert.Equal(c, []uint64{2, 1, 0}, []uint64{web.Connections, web.RequestErrors, web.Active})
		assert.True(c, web.BytesIn > 0 && web.BytesOut > web.BytesIn)
	})
}

func TestAllowedRanges(t *testing.T) {
	t.Parallel()
	proxy, friend, stranger := newProxy(members(t, "a")...), loopback(), loopback()
	allowed := []netip.Prefix{netip.MustParsePrefix("::/0"), netip.PrefixFrom(friend, 32)}
	for i := range 100 { // That is more than one line can hold.
		allowed = append(allowed, netip.MustParsePrefix(fmt.Sprintf("10.%d.0.0/16", i)))
	}
	proxy.Listeners = append(proxy.Listeners, newListener("six", 18081, ""))
	proxy.Listeners[0].AllowedCIDRs, proxy.Listeners[1].AllowedCIDRs = allowed, allowed[:1]
	h := start(t, proxy)
	assert.Equal(t, "a", h.get(call{from: from(friend)}).member)
	for _, refused := range []call{{from: from(stranger)}, {from: from(friend), port: 18081}} {
		_, err := h.try(refused)
		assert.Error(t, err)
	}
}

func TestConnectionLimitAndClientTimeout(t *testing.T) {
	t.Parallel()
	proxy := newProxy(members(t, "a")...)
	proxy.Listeners = append(proxy.Listeners, newListener("hasty", 18081, messages.HTTP))
	proxy.Listeners[0].Settings.ConnectionLimit = 1
	proxy.Listeners[0].Settings.Timeouts = messages.Timeouts{ClientData: 31_536_000_000, TCPInspect: 10}
	proxy.Listeners[1].Settings.Timeouts.ClientData = 50
	h := start(t, proxy)
	first, err := h.dial(call{})
	require.NoError(t, err)
	_, err = exchange(first, call{})
	require.NoError(t, err)
	second, err := h.dial(call{})
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, second.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	_, err = exchange(second, call{})
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	first.Close()
	require.NoError(t, second.SetReadDeadline(time.Now().Add(patience)))
	status, _ := bufio.NewReader(second).ReadString('\n')
	assert.Contains(t, status, "200")

	idle, err := h.dial(call{port: 18081})
	require.NoError(t, err)
	defer idle.Close()
	said, _ := io.ReadAll(idle)
	assert.Contains(t, string(said), "408")
}

func TestEachListenerHasItsOwnMemberTimeouts(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	slow := serve(t, "slow", nil, func(http.ResponseWriter, *http.Request) { <-release })
	proxy := newProxy(slow)
	proxy.Listeners = append(proxy.Listeners, newListener("hasty", 18081, messages.HTTP))
	proxy.Listeners[1].Settings.Timeouts.MemberData = 50
	h := start(t, proxy)
	patient := make(chan string)
	go func() {
		a, _ := h.try(call{})
		patient <- a.member
	}()
	for range 3 {
		assert.Equal(t, http.StatusGatewayTimeout, h.get(call{port: 18081}).StatusCode)
	}
	close(release)
	assert.Equal(t, "slow", <-patient)
}

func TestTCPListenerPassesAnyBytes(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", from(loopback()).String())
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprint(conn, "220 the server speaks first\x00")
			conn.Close()
		}
	}()
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	proxy := newProxy(messages.Member{ID: "a", Address: at.Addr(), Port: at.Port(), Weight: 1})
	proxy.Listeners[0].Settings = messages.ListenerSettings{Application: messages.ProxiedTCP}
	proxy.Listeners[0].Settings.Timeouts.TCPInspect = 600_000
	proxy.Pools[0].Settings.Application, proxy.Pools[0].Algorithm = messages.ProxiedTCP, messages.SourceIPPort
	conn, err := start(t, proxy).dial(call{})
	require.NoError(t, err)
	defer conn.Close()
	said, _ := io.ReadAll(conn)
	assert.Equal(t, "220 the server speaks first\x00", string(said))
}

// proxied reads each connection's PROXY header, and gives what that says as the remote address.
type proxied struct{ net.Listener }

type proxiedConn struct {
	net.Conn
	rest   *bufio.Reader
	header string
}

func (c proxiedConn) Read(buffer []byte) (int, error) { return c.rest.Read(buffer) }
func (c proxiedConn) RemoteAddr() net.Addr            { return &net.UnixAddr{Name: c.header} }

func (l proxied) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := proxiedConn{Conn: conn, rest: bufio.NewReader(conn)}
	if start, err := c.rest.Peek(16); err == nil && start[0] == '\r' {
		header := make([]byte, 16+binary.BigEndian.Uint16(start[14:]))
		if n, _ := io.ReadFull(c.rest, header); n >= 28 {
			c.header = fmt.Sprint("v2 ", net.IP(header[16:20]), net.IP(header[20:24]),
				binary.BigEndian.Uint16(header[26:]))
		}
	} else {
		line, _ := c.rest.ReadString('\n')
		if f := strings.Fields(line); len(f) == 6 {
			c.header = fmt.Sprint("v1 ", f[2], " ", f[3], " ", f[5])
		}
	}
	return c, nil
}

func TestProxyHeaderNamesTheClientAndTheVIP(t *testing.T) {
	t.Parallel()
	for version, application := range map[string]messages.Application{"v1": messages.ProxyV1, "v2": messages.ProxyV2} {
		member := serve(t, "a", func(l net.Listener) net.Listener { return proxied{l} },
			func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Told", r.RemoteAddr) })
		elsewhere, plain := member, serve(t, "plain", nil, nil)
		elsewhere.ID, elsewhere.MonitorAddress, elsewhere.MonitorPort = "elsewhere", plain.Address, plain.Port
		proxy := newProxy(member, elsewhere)
		proxy.Listeners = append(proxy.Listeners, newListener("tcp", 18081, ""))
		proxy.Pools[0].Settings.Application = application
		proxy.Pools[0].Monitor = monitor(messages.Check{Type: messages.MonitorHTTP})
		h := start(t, proxy)
		h.awaitCheck("a", messages.ProbePassing, "HTTP 200")
		h.awaitCheck("elsewhere", messages.ProbePassing, "HTTP 200")
		for _, port := range []uint16{webPort, webPort, webPort, 18081} {
			client := loopback()
			told := h.get(call{port: port, from: from(client)}).Header.Get("Told")
			assert.Equal(t, fmt.Sprint(version, " ", client, vip, port), told)
		}
	}
}
