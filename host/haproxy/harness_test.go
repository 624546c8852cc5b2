package haproxy_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

const patience = time.Minute

var limits = haproxy.Limits{Connections: 100, MostConnections: 2000, MemoryMiB: 1024, Threads: 1}

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "15")); err != nil {
		panic(err)
	}
	os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	os.Exit(m.Run())
}

// tester is what both a test and a property's run offer.
type tester interface {
	require.TestingT
	Helper()
	Cleanup(func())
}

var addresses atomic.Uint32

// loopback returns an address that nothing else uses, so that every test can have the same ports.
func loopback() netip.Addr {
	pid, n := os.Getpid(), addresses.Add(1)
	return netip.AddrFrom4([4]byte{127, byte(64 + pid%128), byte(pid/128 + int(n/250)), byte(1 + n%250)})
}

const webPort = 18080

var vip = netip.MustParseAddr("192.0.2.80")

// newProxy has an HTTP listener, whose default pool has these members.
func newProxy(members ...messages.Member) messages.Proxy {
	return messages.Proxy{
		ID: "proxy", HealthPort: 11025, PeerPort: 11026, PeerKey: "00ff",
		Ports:     []messages.ProxyPort{{Address: netip.PrefixFrom(loopback(), 8), VIP: vip}},
		Listeners: []messages.Listener{newListener("web", webPort, messages.HTTP)},
		Pools:     []messages.Pool{newPool("pool", members...)},
		Secrets:   messages.Secrets{},
	}
}

func newListener(id string, port uint16, application messages.Application) messages.Listener {
	return messages.Listener{
		ID: id, Port: port, PoolID: "pool", Settings: messages.ListenerSettings{Application: application},
	}
}

func newPool(id string, members ...messages.Member) messages.Pool {
	return messages.Pool{
		ID: id, Protocol: messages.TCP, Algorithm: messages.RoundRobin, Members: members,
		Settings: messages.PoolSettings{Application: messages.HTTP},
	}
}

func keep(proxy messages.Proxy, secret messages.Secret) messages.SecretID {
	proxy.Secrets[secret.ID()] = secret
	return secret.ID()
}

// instance is a real HAProxy, with a directory as the agent would fill it.
type instance struct {
	t       tester
	client  master.Client
	process *exec.Cmd
	address netip.Addr
	config  haproxy.Config
	worker  int
	residue haproxy.Residue
}

func newInstance(t tester) *instance {
	directory, err := os.MkdirTemp("", "ovnlb")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(directory) })
	require.NoError(t, os.Mkdir(filepath.Join(directory, haproxy.SocketDirectory), 0o700))
	return &instance{t: t, client: master.Client{Directory: directory, UID: uint32(os.Getuid())}}
}

func (h *instance) write(name, text string) {
	require.NoError(h.t, os.WriteFile(filepath.Join(h.client.Directory, name), []byte(text), 0o600))
}

func (h *instance) install(config haproxy.Config, secrets messages.Secrets, up map[string]bool) {
	for id, secret := range secrets {
		h.write(haproxy.SecretFile(id), string(secret))
	}
	for name, content := range config.Files {
		h.write(name, string(content))
	}
	h.write(haproxy.ConfigFile, config.Text)
	h.write(haproxy.StateFile, config.States(up))
}

func (h *instance) plan(wanted messages.Proxy, previous haproxy.Plan) (haproxy.Plan, error) {
	return haproxy.MakePlan(wanted, previous, haproxy.Environment{
		Limits: limits,
		Has:    func(id messages.SecretID) bool { return wanted.Secrets[id] != "" },
		Check: func(config haproxy.Config) error {
			h.install(config, wanted.Secrets, nil)
			cmd := exec.Command("haproxy", "-c", "-f", haproxy.ConfigFile)
			cmd.Dir = h.client.Directory
			if output, err := cmd.CombinedOutput(); err != nil {
				return haproxy.Refusal(cmp.Or(string(output), err.Error()))
			}
			return nil
		},
	})
}

func start(t tester, proxy messages.Proxy) *instance {
	t.Helper()
	return newInstance(t).load(proxy, nil)
}

// load starts or reloads HAProxy.
func (h *instance) load(proxy messages.Proxy, up map[string]bool) *instance {
	h.t.Helper()
	config, err := haproxy.Render(proxy, limits)
	require.NoError(h.t, err)
	h.install(config, proxy.Secrets, up)
	h.residue = haproxy.Residue{}
	h.config, h.address = config, proxy.Ports[0].Address.Addr()
	log := filepath.Join(h.client.Directory, "log")
	if h.process != nil {
		require.NoError(h.t, h.process.Process.Signal(syscall.SIGUSR2))
	} else {
		output, err := os.Create(log)
		require.NoError(h.t, err)
		defer output.Close()
		h.process = exec.Command("haproxy", haproxy.Arguments()...)
		h.process.Dir, h.process.Stderr = h.client.Directory, output
		h.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		require.NoError(h.t, h.process.Start())
		h.t.Cleanup(func() {
			assert.NoError(h.t, syscall.Kill(-h.process.Process.Pid, syscall.SIGKILL))
			assert.Error(h.t, h.process.Wait())
		})
	}
	var printed []byte
	eventually(h.t, func(t *assert.CollectT) {
		if printed, _ = os.ReadFile(log); bytes.Contains(printed, []byte(haproxy.ConfigFile)) {
			return
		}
		now, err := h.client.Processes(context.Background())
		require.NoError(t, err, "%s", printed)
		require.NotEqual(t, h.worker, now.Current)
		info, err := h.client.Info(context.Background(), now.Current)
		require.NoError(t, err)
		require.Equal(t, config.Digest, info.Digest)
		for _, old := range now.Old {
			info, err := h.client.Info(context.Background(), old)
			require.True(t, err == nil && info.Stopping)
		}
		h.worker = now.Current
	})
	require.NotContains(h.t, string(printed), haproxy.ConfigFile, "HAProxy complains of:\n%s", config.Text)
	return h
}

func eventually(t tester, condition func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, condition, patience, 5*time.Millisecond)
}

// awaitCheck waits until a member's last check has had this outcome.
func (h *instance) awaitCheck(id string, outcome messages.ProbeState, detail string) {
	h.t.Helper()
	eventually(h.t, func(t *assert.CollectT) {
		stats, err := h.client.Stats(context.Background(), h.worker, true)
		require.NoError(t, err)
		server := stats.Servers[haproxy.ServerKey{Backend: h.config.Monitored[id].Backends[0], MemberID: id}]
		server.Active, server.Unconnected, server.Answers = 0, 0, 0
		assert.Equal(t, master.Server{Down: outcome != messages.ProbePassing, Outcome: outcome, Detail: detail}, server)
	})
}

// call is one request. The zero value is a GET of / from the listener called web.
type call struct {
	port    uint16
	from    netip.AddrPort
	tls     *tls.Config
	target  string
	host    string
	headers []string
}

type answer struct {
	*http.Response
	// member is the one that answered, and seen is the request as it arrived there.
	member string
	seen   *http.Request
}

func (h *instance) dial(c call) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: patience}
	if c.from.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(c.from)
		dialer.Control = func(_, _ string, raw syscall.RawConn) error { // A port may be used with two proxies.
			return raw.Control(func(fd uintptr) {
				assert.NoError(h.t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
			})
		}
	}
	if conn, err = dialer.Dial("tcp", netip.AddrPortFrom(h.address, cmp.Or(c.port, webPort)).String()); err != nil {
		return nil, err
	}
	if err = conn.SetDeadline(time.Now().Add(patience)); c.tls != nil {
		conn = tls.Client(conn, c.tls)
	}
	return conn, err
}

func (h *instance) try(c call) (answer, error) {
	conn, err := h.dial(c)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	return exchange(conn, c)
}

// exchange writes the request itself, because Go's client would tidy it up.
func exchange(conn net.Conn, c call) (a answer, err error) {
	lines := []string{"GET " + cmp.Or(c.target, "/") + " HTTP/1.1", "Host: " + cmp.Or(c.host, "lb")}
	lines = append(lines, c.headers...)
	if _, err := io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\n\r\n"); err != nil {
		return a, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	a.Response = response
	body, err := io.ReadAll(a.Body)
	if a.member = a.Header.Get("Member"); a.member != "" && err == nil {
		a.seen, err = http.ReadRequest(bufio.NewReader(bytes.NewReader(body)))
	}
	return a, err
}

func (h *instance) get(c call) answer {
	h.t.Helper()
	a, err := h.try(c)
	require.NoError(h.t, err)
	return a
}

// spread counts the members that answer so many requests.
func (h *instance) spread(c call, count int) map[string]int {
	h.t.Helper()
	counts := map[string]int{}
	for range count {
		counts[h.get(c).member]++
	}
	return counts
}

// serve runs a member that sends each request back. It calls also, if that is set, before it answers.
func serve(t tester, id string, wrap func(net.Listener) net.Listener, also http.HandlerFunc) messages.Member {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(loopback(), 0).String())
	require.NoError(t, err)
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	if wrap != nil {
		listener = wrap(listener)
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Member", id); also != nil {
			also(w, r)
		}
		fmt.Fprintf(w, "%s %s HTTP/1.1\r\n", r.Method, r.RequestURI)
		assert.NoError(t, r.Header.Write(w))
		fmt.Fprint(w, "\r\n")
	})
	go server.Serve(listener) //nolint:errcheck // It returns when the test ends.
	t.Cleanup(func() { server.Close() })
	return messages.Member{ID: id, Address: at.Addr(), Port: at.Port(), Weight: 1}
}

func members(t tester, ids ...string) (all []messages.Member) {
	for _, id := range ids {
		all = append(all, serve(t, id, nil, nil))
	}
	return all
}
