package exporter

import (
	"fmt"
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
)

type loopback struct{}

func (loopback) Socket(family, kind, protocol int) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	return os.NewFile(uintptr(fd), "socket"), err
}

// scraping has one proxy for each text, in the order of their ids.
func scraping(t *testing.T, texts ...string) (s *Server, proxies []*httptest.Server) {
	s, about := &Server{network: loopback{}}, &subject{merger{memoryMiB: 1}, "/", scrapeBase, map[string]netip.AddrPort{}}
	for i, text := range texts {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }))
		t.Cleanup(proxy.Close)
		proxies, about.sources[fmt.Sprint(i)] = append(proxies, proxy), netip.MustParseAddrPort(proxy.Listener.Addr().String())
	}
	s.subject.Store(about)
	return s, proxies
}

func figures(status int) string {
	return fmt.Sprintf(`# TYPE haproxy_frontend_sessions_total counter
haproxy_frontend_sessions_total{proxy="web"} 10
# TYPE haproxy_frontend_status gauge
haproxy_frontend_status{proxy="web"} %d
# TYPE haproxy_process_idle_time_percent gauge
haproxy_process_idle_time_percent 75
`, status)
}

func TestOnlyTheCountersOfASilentProxyAreKept(t *testing.T) {
	s, proxies := scraping(t, figures(1), figures(0))
	require.Contains(t, string(s.current()), `octavia_listener_status{listener="web"} 1`)

	proxies[0].Close()
	s.staleAt = time.Time{}

	answer := string(s.current())
	assert.Contains(t, answer, `octavia_listener_status{listener="web"} 0`)
	assert.Contains(t, answer, `octavia_listener_sessions_total{listener="web"} 20`)
	assert.Contains(t, answer, "octavia_loadbalancer_cpu 25")

	proxies[1].Close()
	s.staleAt = time.Time{}
	assert.Nil(t, s.current())
}

func TestAnImpostorGetsLittleParsedOrKept(t *testing.T) {
	labels := `haproxy_frontend_sessions_total{a="",b="",c="",d="",e=""} 1` + "\n"
	s, _ := scraping(t, figures(1), strings.Repeat("a_total 1\n", 1000)+labels, strings.Repeat(figures(1), scrapeBase/100))

	assert.Contains(t, string(s.current()), `octavia_listener_sessions_total{listener="web"} 10`)
	assert.Empty(t, s.last["1"])
	assert.Empty(t, s.last["2"])
}
