package probe

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"ovnlb/messages"
)

const patience = time.Minute

var overHTTP = messages.Check{Type: messages.MonitorHTTP}

// loopback is the test's own network.
type loopback struct{}

func (loopback) Socket(family, kind, protocol int) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	return os.NewFile(uintptr(fd), "test"), err
}

// noNetwork opens nothing, and counts the attempts.
type noNetwork struct{ attempts *int }

func (n noNetwork) Socket(int, int, int) (*os.File, error) {
	*n.attempts++
	return nil, unix.EMFILE
}

func serve(t *testing.T, answer func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			answer(conn)
		}
	}()
	return listener.Addr().String()
}

// replying sends a beginning, and then repeats the rest until the probe hangs up.
func replying(beginning, rest string, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		_, err := conn.Read(make([]byte, 4096))
		for text := beginning; err == nil && text != ""; text = rest {
			_, err = io.WriteString(conn, text)
			time.Sleep(pause)
		}
	}
}

func try(t *testing.T, check messages.Check, address string, timeout time.Duration) Outcome {
	return carryOut(t.Context(), loopback{}, check, netip.MustParseAddrPort(address), timeout)
}

func TestAnyAnswerEndsTheProbeWithWordsOfOurOwn(t *testing.T) {
	endless := strings.Repeat("x", 4096)
	for _, c := range []struct {
		beginning, rest string
		expected        Outcome
	}{
		{"HTTP/1.1 200 OK\r\n\r\n", "", passed("HTTP 200")},
		{"HTTP/1.0 200\r\n\r\n", endless, passed("HTTP 200")},
		{"HTTP/1.1 503 \x1b[2J\r\n\r\n", "", failed("HTTP 503")},
		{"HTTP/1.1 302 Found\r\nLocation: /ok\r\n\r\n", "", failed("HTTP 302")},
		{"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n", "", passed("HTTP 200")},
		{"HTTP/1.1 100 Continue\r\n", endless, failed("the answer is too long")},
		{"HTTP/1.1 100 Go\r\n\r\n", strings.Repeat("HTTP/1.1 100 Go\r\n\r\n", 99), failed("the answer is too long")},
		{"HTTP/1.1 2000 OK\r\n", "", failed("malformed answer")},
		{"SSH-2.0-OpenSSH_9.2\r\n", endless, failed("malformed answer")},
		{"HTTP/1.1 2", "", failed("closed without a whole answer")},
	} {
		assert.Equal(t, c.expected, try(t, overHTTP, serve(t, replying(c.beginning, c.rest, 0)), patience), c.beginning)
	}
}

func TestASlowAnswerEndsAtTheDeadline(t *testing.T) {
	var outcome Outcome
	for attempt := 0; attempt < 20 && outcome.State == ""; attempt++ { // On a busy machine, a probe may be discarded.
		address := serve(t, replying("HTTP/1.1 100 Continue\r\n", "x", 10*time.Millisecond))
		outcome = try(t, overHTTP, address, 100*time.Millisecond)
	}
	assert.Equal(t, Outcome{messages.ProbeUnanswered, "timed out"}, outcome)
}

func TestUsersTextStaysInItsField(t *testing.T) {
	check := messages.Check{Method: "POST", Path: "/a b\r\nX: é?q=%20", Version: "1.1", Domain: "shop\r\nY: 1"}
	text := string(request(check, netip.MustParseAddrPort("[fd00::1]:80")))
	parsed, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	require.NoError(t, err)
	assert.Equal(t, "/a b\r\nX: é", parsed.URL.Path)
	assert.Equal(t, "shop%0D%0AY:%201", parsed.Host)
	own := http.Header{"Content-Length": {"0"}, "User-Agent": {"ovnlb"}, "Connection": {"close"}}
	assert.Equal(t, own, parsed.Header)
}

func TestTLSChecks(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "shop.example" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	}))
	defer server.Close()
	address, hello := server.Listener.Addr().String(), messages.Check{Type: messages.MonitorTLSHello}
	secure := messages.Check{Type: messages.MonitorHTTPS, Domain: "shop.example"}
	assert.Equal(t, passed("HTTP 200"), try(t, secure, address, patience))
	assert.Equal(t, passed("TLS hello answered"), try(t, hello, address, patience))
	for _, check := range []messages.Check{secure, hello} {
		address = serve(t, replying("HTTP/1.1 400 Bad Request\r\n", "", 0))
		assert.Equal(t, failed("TLS handshake failed"), try(t, check, address, patience))
	}
}

func TestOnlyAClosedUDPPortFails(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	check, address := messages.Check{Type: messages.MonitorUDP}, server.LocalAddr().String()
	assert.Equal(t, passed("not refused"), try(t, check, address, 500*time.Millisecond))
	server.Close()
	assert.Equal(t, failed("connection refused"), try(t, check, address, patience))
}

func TestNoSocketIsOpenedForAnAddressOutsideTheSubnet(t *testing.T) {
	for subnet, addresses := range map[string][]string{
		"10.0.1.0/24": {"10.0.2.1", "::ffff:10.0.1.5"},
		"0.0.0.0/0":   {"127.0.0.1", "0.0.0.0", "169.254.0.1", "224.0.0.1", "255.255.255.255"},
		"::/0":        {"::1", "::", "fe80::1", "ff02::1", "::ffff:127.0.0.1"},
	} {
		for _, address := range addresses {
			prober := Prober{noNetwork{new(0)}, netip.MustParsePrefix(subnet)}
			target := netip.AddrPortFrom(netip.MustParseAddr(address), 80)
			outcome := prober.Probe(t.Context(), overHTTP, target, patience)
			assert.Equal(t, messages.ProbeFailing, outcome.State, address)
			assert.Zero(t, *prober.Network.(noNetwork).attempts, address)
		}
	}
}

func TestTheAgentsOwnTroubleIsNotHeldAgainstAMember(t *testing.T) {
	prober := Prober{noNetwork{new(0)}, netip.MustParsePrefix("10.0.1.0/24")}
	assert.Empty(t, prober.Probe(t.Context(), overHTTP, netip.MustParseAddrPort("10.0.1.5:80"), patience).State)
	// With this timeout, the agent is a second past the deadline by the time it looks.
	assert.Empty(t, try(t, overHTTP, serve(t, func(net.Conn) {}), -time.Second).State)
}

func TestAStateNeedsEnoughOutcomesInARow(t *testing.T) {
	outcomes := map[rune]messages.ProbeState{'+': messages.ProbePassing, '-': messages.ProbeFailing}
	var tally Tally
	var states string
	for _, outcome := range "+-+ +--+-- -+-++" {
		tally = tally.Add(outcomes[outcome], messages.Monitor{Rise: 2, Fall: 3})
		states += fmt.Sprintf("%.1s", strings.Replace(string(tally.State()), "pending", "?", 1))
	}
	assert.Equal(t, "????pppppppffffp", states)
}
