package host

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/host/haproxy"
	"ovnlb/host/namespace"
	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
	"ovnlb/test/pki"
)

func TestProxyIsConfinedAndLeavesNothingBehind(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a"), s.proxy(10, s.member(back, 100))
	// This directory is on a disk, if the temporary one is.
	root := filepath.Join(ovsdbtest.Dir(t), "state")
	n.settings.Config.Proxies.Directory = root
	t.Cleanup(func() { _ = unix.Unmount(root, unix.MNT_DETACH) })
	state := n.start().serve(proxy)
	assert.Equal(t, []string{"web"}, state.Listeners)
	assert.Regexp(t, `^\d\.\d`, look(n, func() string { return n.first.HAProxy }))
	assert.Equal(t, map[string]int{"member-100": 1}, s.answers(address(proxy), 1))
	assert.Contains(t, n.inspect("/v1/actors"), `"proxy:proxy-10"`)
	assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxies{state="up"} 1`)

	var mounted unix.Statfs_t
	require.NoError(t, unix.Statfs(n.directory(proxy), &mounted))
	assert.EqualValues(t, unix.TMPFS_MAGIC, mounted.Type)
	uid := n.uid(proxy)
	require.Len(t, processes(uid), 2)
	for _, pid := range processes(uid) {
		read := func(name string) string {
			text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
			require.NoError(t, err)
			return string(text)
		}
		assert.Regexp(t, `(?s)Groups:\s*\n.*CapInh:\s0+\nCapPrm:\s0+\nCapEff:\s0+\nCapBnd:\s0+\n.*NoNewPrivs:\s1`,
			read("status"))
		assert.Regexp(t, `(?s)data size +402653184 +402653184.*core file size +[01] +[01] `, read("limits"))
		assert.NotContains(t, read("net/dev"), "site")
		assert.DirExists(t, fmt.Sprintf("/proc/%d/root/proxy/sockets", pid))
		for _, hidden := range []string{"run", "proc", "tmp", "etc/passwd"} {
			_, err := os.Stat(fmt.Sprintf("/proc/%d/root/%s", pid, hidden))
			assert.ErrorIs(t, err, os.ErrNotExist, hidden)
		}
	}

	other := s.proxy(11)
	n.assign(proxy, other)
	n.await(other, isUp)
	readAs := func(uid uint32) error {
		cmd := exec.Command("cat", filepath.Join(n.directory(proxy), haproxy.ConfigFile))
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		return cmd.Run()
	}
	for _, above := range []string{root, filepath.Dir(root)} {
		require.NoError(t, os.Chmod(above, 0o711))
	}
	require.NoError(t, readAs(uid))
	require.Error(t, readAs(n.uid(other)))

	devices, err := interfaces(n.vswitch)
	require.NoError(t, err)
	require.Len(t, devices, 4)
	n.assign(other)
	n.await(proxy, func(s messages.ProxyState) bool { return s.Removed })
	n.kill() // The other proxy is removed by an agent that has not started it.
	otherUID := n.uid(other)
	n.assign()
	n.start().eventually(func(t *assert.CollectT) {
		left, err := interfaces(n.vswitch)
		assert.NoError(t, err)
		namespaces, _ := filepath.Glob("/run/netns/ovnlb-" + n.name + "@*")
		files, _ := filepath.Glob(root + "/*")
		assert.Empty(t, left)
		assert.Empty(t, append(namespaces, files...))
		assert.Empty(t, append(processes(uid), processes(otherUID)...))
	})
	for device := range devices {
		_, err := netlink.LinkByName(device)
		assert.Error(t, err)
	}
	s.eventually(func(t *assert.CollectT) { assert.NotContains(t, n.inspect("/v1/actors"), `"proxy:`) })
}

func TestAgentWithoutHAProxySaysSo(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a"), s.proxy(10)
	n.settings.Config.Proxies.Program = "/nowhere/haproxy"
	n.start().assign(proxy)
	state := n.await(proxy, func(s messages.ProxyState) bool { return !s.Up })
	assert.Contains(t, state.Problem, "/nowhere/haproxy is not installed")
	assert.Empty(t, look(n, func() string { return n.first.HAProxy }))
}

func TestPortsComeAndGoAndRepliesLeaveByTheFront(t *testing.T) {
	s := newSite(t)
	near, far := s.member(back, 100), s.member(extra, 101)
	n, proxy := s.newNode("a").start(), s.proxy(10, near)
	proxy.Ports = []messages.ProxyPort{proxy.Ports[0], s.port(front6, 10), proxy.Ports[1]}
	n.serve(proxy)
	assert.Equal(t, map[string]int{near.ID: 1}, s.answers("http://["+proxy.Ports[1].Address.Addr().String()+"]", 1))
	fromMembersSubnet := &net.Dialer{LocalAddr: &net.TCPAddr{IP: near.Address.AsSlice()}}
	transport := &http.Transport{DialContext: fromMembersSubnet.DialContext, DisableKeepAlives: true}
	_, err := fetchWith(transport, address(proxy))
	require.NoError(t, err)

	// The old port stays for the request that is still under way through it.
	slow := s.startSlow(proxy, near)
	proxy.Ports[2], proxy.Pools[0].Members = s.port(extra, 10), []messages.Member{far.Member}
	assert.False(t, n.serve(proxy).Settled)
	assert.Equal(t, map[string]int{far.ID: 2}, s.answers(address(proxy), 2))
	reserved, err := exec.Command("ip", "-n", n.namespace(proxy), "neigh").Output()
	require.NoError(t, err)
	assert.Regexp(t, far.Address.String()+" .* extern_learn", string(reserved))

	close(near.release)
	require.NoError(t, <-slow)
	n.await(proxy, func(s messages.ProxyState) bool { return s.Settled })
	s.eventually(func(t *assert.CollectT) {
		left, _ := interfaces(n.vswitch)
		assert.Len(t, left, 3)
	})
	assert.Equal(t, map[string]int{far.ID: 2}, s.answers(address(proxy), 2))

	proxy.Ports = []messages.ProxyPort{s.port(front, 11), s.port(extra, 11)}
	n.serve(proxy)
	assert.Equal(t, map[string]int{far.ID: 2}, s.answers(address(proxy), 2))
}

// startSlow begins a request that the member answers only when it is released.
func (s *site) startSlow(proxy messages.Proxy, m *member) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := fetch(address(proxy) + "/slow")
		done <- err
	}()
	s.eventually(func(t *assert.CollectT) { assert.EqualValues(t, 1, m.waiting.Load()) })
	return done
}

// needReload makes a change that HAProxy's runtime API cannot carry out.
func needReload(proxy *messages.Proxy) {
	timeouts := &proxy.Listeners[0].Settings.Timeouts
	timeouts.ClientData = max(timeouts.ClientData, 50_000) + 1
}

func TestReloadsFailNoRequestAndLoseNoCount(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100), s.member(back, 101))
	n.serve(proxy)
	workers := processes(n.uid(proxy))
	n.serve(proxy)
	assert.Equal(t, workers, processes(n.uid(proxy)), "a new revision with the same configuration caused a reload")

	var load sync.WaitGroup
	var dialled atomic.Uint64
	var done atomic.Bool
	url := address(proxy)
	for _, keepAlive := range []bool{true, true, false} {
		load.Go(func() {
			transport := &http.Transport{DisableKeepAlives: !keepAlive}
			transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				dialled.Add(1)
				return (&net.Dialer{}).DialContext(ctx, network, address)
			}
			defer transport.CloseIdleConnections()
			for !done.Load() {
				_, err := fetchWith(transport, url)
				assert.NoError(t, err)
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	for range 10 {
		needReload(&proxy)
		n.serve(proxy)
	}
	done.Store(true)
	load.Wait()
	n.awaitConnections(proxy, dialled.Load(), 0)
	n.await(proxy, func(s messages.ProxyState) bool { return s.Settled })
	assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxy_reloads_total{result="ok"} 10`)
}

func TestProxyOutlivesItsAgentAndNeedsNoDaemon(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	revision, uid := n.serve(proxy).Revision, n.uid(proxy)
	s.answers(address(proxy), 3)
	traffic := n.awaitConnections(proxy, 3, 0)
	n.mu.Lock()
	n.receipts = []messages.Receipt{{ProxyID: proxy.ID, ListenerID: "web", Epoch: traffic.Epoch, Total: traffic.Total}}
	n.mu.Unlock()
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, traffic.Total, n.awaitConnections(proxy, 3, 0).Counted) })

	before, downs := processes(uid), n.downs()
	n.fallSilent()
	n.kill()
	s.answers(address(proxy), 2)
	assert.Equal(t, revision, n.start().await(proxy, isUp).Revision)
	assert.Equal(t, traffic.Total, n.awaitConnections(proxy, 5, 0).Counted)
	assert.Equal(t, before, processes(uid))
	assert.Equal(t, downs, n.downs(), "the new agent said that a healthy proxy was down")

	n.kill()
	require.NoError(t, syscall.Kill(before[0], syscall.SIGKILL))
	s.eventually(func(t *assert.CollectT) { assert.Empty(t, processes(uid)) })
	n.database.Kill()
	state := n.start().await(proxy, isUp)
	assert.Equal(t, revision, state.Revision)
	assert.Contains(t, state.Problem, "cannot reach Open vSwitch")
	s.answers(address(proxy), 1)
	n.awaitConnections(proxy, 6, 0)

	// Nothing can reach an HAProxy whose namespace has been deleted, however well it answers the agent.
	n.kill()
	require.NoError(t, exec.Command("ip", "netns", "delete", n.namespace(proxy)).Run())
	n.start().await(proxy, func(s messages.ProxyState) bool { return !s.Up })
	n.database.Start()
	n.await(proxy, isUp)
	s.answers(address(proxy), 1)
}

func TestDeadOrFrozenHAProxyIsReplaced(t *testing.T) {
	const master, worker = 0, 1
	for name, fault := range map[string]struct {
		process int
		signal  syscall.Signal
	}{
		"killed master": {master, syscall.SIGKILL}, "killed worker": {worker, syscall.SIGKILL},
		"frozen master": {master, syscall.SIGSTOP}, "frozen worker": {worker, syscall.SIGSTOP},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
			n.serve(proxy)
			s.answers(address(proxy), 2)
			n.awaitConnections(proxy, 2, 0)
			before, downs := processes(n.uid(proxy)), n.downs()
			require.NoError(t, syscall.Kill(before[fault.process], fault.signal))
			s.eventually(func(t *assert.CollectT) {
				assert.NotContains(t, processes(n.uid(proxy)), before[master])
				assert.NotContains(t, processes(n.uid(proxy)), before[worker])
				assert.True(t, fault.signal == syscall.SIGKILL || n.downs() > downs)
				assert.Regexp(t, `proxy_failures_total\S+ 1`, n.inspect("/metrics"))
				assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxies{state="up"} 1`)
				assert.Len(t, processes(n.uid(proxy)), 2)
			})
			s.eventually(func(t *assert.CollectT) {
				_, err := fetch(address(proxy))
				assert.NoError(t, err)
			})
			n.awaitConnections(proxy, 3, 0)
		})
	}
}

func TestSecretsAndRejections(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	authority := pki.NewAuthority(t, "authority")
	first, second := authority.Issue("first.test"), authority.Issue("second.test")
	mismatched := second.Public() + first.Private()
	use := func(secret messages.Secret, sent bool) messages.ProxyState {
		proxy.Listeners = append(proxy.Listeners[:1], messages.Listener{
			ID: "secure", Port: 443, PoolID: "pool",
			Settings: messages.ListenerSettings{Application: messages.TerminatedHTTPS, Certificate: secret.ID()},
		})
		if proxy.Secrets = nil; sent {
			proxy.Secrets = messages.Secrets{secret.ID(): secret}
		}
		return n.serve(proxy)
	}
	serves := func(name string) error {
		config := &tls.Config{RootCAs: authority.Pool(), ServerName: name}
		url := strings.Replace(address(proxy), "http", "https", 1)
		_, err := fetchWith(&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, url)
		return err
	}
	file := func(secret messages.Secret) string {
		return filepath.Join(n.directory(proxy), haproxy.SecretFile(secret.ID()))
	}
	state := use(first.Bundle(), false)
	assert.Equal(t, []messages.SecretID{first.Bundle().ID()}, state.Wanted)
	assert.Equal(t, []string{"web"}, state.Listeners)
	require.Len(t, state.Rejected, 1)
	assert.True(t, state.Rejected[0].AwaitsSecret)

	use(first.Bundle(), true)
	state = use(first.Bundle(), false)
	assert.Empty(t, state.Wanted)
	assert.Empty(t, state.Rejected)
	require.NoError(t, serves("first.test"))

	state = use(mismatched, true)
	require.Len(t, state.Rejected, 1)
	assert.Equal(t, messages.Object{Kind: messages.KindListener, ID: "secure"}, state.Rejected[0].Object)
	assert.False(t, state.Rejected[0].AwaitsSecret)
	require.NoError(t, serves("first.test"))

	// The previous form and its key are still there for an HAProxy that a new agent starts.
	n.fallSilent()
	n.kill()
	require.NoError(t, syscall.Kill(processes(n.uid(proxy))[0], syscall.SIGKILL))
	assert.Equal(t, state.Rejected, n.start().await(proxy, isUp).Rejected)
	require.NoError(t, serves("first.test"))

	assert.Empty(t, use(second.Bundle(), true).Rejected)
	s.eventually(func(t *assert.CollectT) { assert.NoError(t, serves("second.test")) })
	assert.FileExists(t, file(second.Bundle()))
	assert.NoFileExists(t, file(first.Bundle()))
	assert.NoFileExists(t, file(mismatched))
}

func TestMembersHealthSurvivesReloadsAndRestarts(t *testing.T) {
	s := newSite(t)
	well, sick, closed := s.member(back, 100), s.member(back, 101), s.member(back, 102)
	closed.Port = 81
	absent := &member{Member: messages.Member{ID: "absent", Address: s.address(back, 103).Addr(), Port: 80, Weight: 1}}
	sick.sick.Store(true)
	n, proxy := s.newNode("a").start(), s.proxy(10, well, sick, closed, absent)
	monitor := &messages.Monitor{ID: "monitor", Interval: 1, Timeout: 1, Rise: 1, Fall: 2}
	monitor.Type, proxy.Pools[0].Monitor = messages.MonitorHTTP, monitor
	n.serve(proxy)
	n.awaitMember(proxy, well.ID, messages.ProbePassing, "HTTP 200")
	n.awaitMember(proxy, sick.ID, messages.ProbeFailing, "HTTP 503")
	n.awaitMember(proxy, closed.ID, messages.ProbeFailing, "connection refused")
	s.eventually(func(t *assert.CollectT) {
		state := look(n, func() messages.ProbeState { return n.members[resultKey{proxy.ID, absent.ID}].State })
		assert.Equal(t, messages.ProbeUnanswered, state)
	})

	// A worker that had forgotten the member's state would see it pass, and would give it requests.
	monitor.Interval, monitor.Timeout, monitor.Rise = 600, 60, 10
	n.serve(proxy)
	sick.sick.Store(false)
	needReload(&proxy)
	n.serve(proxy)
	assert.Equal(t, map[string]int{well.ID: 6}, s.answers(address(proxy), 6))
	n.kill()
	require.NoError(t, syscall.Kill(processes(n.uid(proxy))[0], syscall.SIGKILL))
	n.start().await(proxy, isUp)
	assert.Equal(t, map[string]int{well.ID: 6}, s.answers(address(proxy), 6))
	n.awaitMember(proxy, sick.ID, messages.ProbeFailing, "HTTP 503")

	proxy.Pools[0].Monitor, proxy.Pools[0].Members = nil, proxy.Pools[0].Members[1:2]
	n.serve(proxy)
	n.awaitMember(proxy, sick.ID, messages.ProbeStopped, "")
	n.await(proxy, func(s messages.ProxyState) bool { return s.Settled })
	assert.Equal(t, map[string]int{sick.ID: 1}, s.answers(address(proxy), 1))
}

func TestPingMonitor(t *testing.T) {
	s := newSite(t)
	steady, flaky := s.member(back, 100), s.member(back, 101)
	flaky.MonitorAddress = s.address(back, 102).Addr()
	n, proxy := s.newNode("a").start(), s.proxy(10, steady, flaky)
	proxy.Pools[0].Monitor = &messages.Monitor{
		ID: "monitor", Interval: 1, Timeout: 1, Rise: 1, Fall: 2, Check: messages.Check{Type: messages.MonitorPing},
	}
	n.serve(proxy)
	n.awaitMember(proxy, steady.ID, messages.ProbePassing, "echo reply")
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, map[string]int{steady.ID: 4}, s.answers(address(proxy), 4))
	})
	needReload(&proxy)
	n.serve(proxy)
	assert.Equal(t, map[string]int{steady.ID: 4}, s.answers(address(proxy), 4))
	s.own(back, 102, true)
	n.awaitMember(proxy, flaky.ID, messages.ProbePassing, "echo reply")
	s.eventually(func(t *assert.CollectT) { assert.Len(t, s.answers(address(proxy), 4), 2) })
}

func TestPeersAreJudgedOnlyWhileTheGatewayAnswers(t *testing.T) {
	s := newSite(t)
	a, b := s.newNode("a").start(), s.newNode("b").start()
	first, second := s.proxy(10), s.proxy(11)
	first.Peers = []messages.Peer{{ID: second.ID, Address: second.Ports[0].Address.Addr()}}
	sees := func(up bool, peers map[string]bool) {
		t.Helper()
		a.await(first, func(s messages.ProxyState) bool { return s.Up == up && maps.Equal(s.Peers, peers) })
	}
	a.serve(first)
	b.serve(second)
	sees(true, map[string]bool{second.ID: true})

	s.own(front, 1, false)
	sees(false, nil)
	s.own(front, 1, true)
	sees(true, map[string]bool{second.ID: true})

	b.kill()
	require.NoError(t, syscall.Kill(processes(b.uid(second))[1], syscall.SIGSTOP))
	sees(true, map[string]bool{second.ID: false})
}

func TestRetiringProxyFinishesItsRequests(t *testing.T) {
	s := newSite(t)
	m := s.member(back, 100)
	n, proxy := s.newNode("a").start(), s.proxy(10, m)
	n.serve(proxy)
	slow := s.startSlow(proxy, m)
	needReload(&proxy) // The request is then with an earlier worker, which outlasts the current one.
	n.serve(proxy)
	proxy.Retiring = true
	n.assign(proxy)
	s.eventually(func(t *assert.CollectT) { assert.Len(t, processes(n.uid(proxy)), 2) })
	assert.False(t, n.await(proxy, func(s messages.ProxyState) bool { return !s.Up }).Finished)
	n.awaitConnections(proxy, 1, 1)
	close(m.release)
	require.NoError(t, <-slow)
	n.await(proxy, func(s messages.ProxyState) bool { return s.Finished })
	traffic := look(n, func() messages.Traffic { return n.traffic[trafficKey{proxy.ID, "web"}] })
	assert.Zero(t, traffic.Active)
	assert.NotZero(t, traffic.Total.BytesOut)
	assert.Empty(t, processes(n.uid(proxy)))
	assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxy_failures_total{cause="died"} 0`)

	proxy.Retiring = false
	n.serve(proxy)
	s.answers(address(proxy), 1)
}

func TestFailedReloadLeavesThePreviousRevisionServing(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	n.serve(proxy)
	space, err := namespace.Open(n.namespace(proxy))
	require.NoError(t, err)
	defer space.Close()
	squatter, err := space.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	require.NoError(t, unix.Bind(int(squatter.Fd()), &unix.SockaddrInet4{Port: 81}))

	// The agent does not try the health port first, so this reload fails in HAProxy itself.
	moved := proxy
	moved.HealthPort = 81
	n.assign(moved)
	n.await(proxy, func(s messages.ProxyState) bool { return strings.Contains(s.Problem, "reloading HAProxy") })
	s.answers(address(proxy), 1)
	revision := n.serve(proxy).Revision
	assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxy_failures_total{cause="froze"} 0`)

	proxy.Listeners = append(proxy.Listeners, messages.Listener{ID: "blocked", Port: 81, PoolID: "pool"})
	next := n.assign(proxy)
	state := n.await(proxy, func(state messages.ProxyState) bool {
		_, err := fetch(address(proxy))
		assert.NoError(t, err)
		return state.Up && strings.Contains(state.Problem, "cannot bind")
	})
	assert.Equal(t, revision, state.Revision)
	require.NoError(t, syscall.Kill(processes(n.uid(proxy))[0], syscall.SIGKILL))
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, n.inspect("/metrics"), `ovnlb_agent_proxy_failures_total{cause="died"} 1`)
		_, err := fetch(address(proxy))
		assert.NoError(t, err)
	})
	squatter.Close()
	state = n.await(proxy, func(s messages.ProxyState) bool { return s.Up && s.Revision.Digest == next.Digest })
	assert.Empty(t, state.Problem)
}

func TestPersistenceSurvivesAReloadSoonAfterTheStart(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100), s.member(back, 101))
	proxy.Pools[0].Settings.Persistence, proxy.Pools[0].Members[0].Weight = messages.BySourceIP, 0
	n.serve(proxy)
	s.answers(address(proxy), 1)
	proxy.Pools[0].Members[0].Weight, proxy.Pools[0].Members[1].Weight = 1, 0
	n.serve(proxy)
	n.await(proxy, func(s messages.ProxyState) bool { return s.Settled })
	assert.Equal(t, map[string]int{"member-101": 2}, s.answers(address(proxy), 2))
}
