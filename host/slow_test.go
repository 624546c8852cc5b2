package host

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
)

// famine is a control group that gives its processes a millisecond of processor time each second.
// They stay runnable, as on an overloaded host, while the tests' machine is under no load.
type famine struct {
	*site
	directory string
}

func (s *site) newFamine() famine {
	parent, limits := "/sys/fs/cgroup", [][2]string{{"cpu.max", "1000 1000000"}}
	own, _ := os.ReadFile("/proc/self/cgroup")
	if found := regexp.MustCompile(`(?m)^\d+:cpu(?:,\w+)?:(.*)$`).FindSubmatch(own); found != nil { // That is version 1.
		parent = filepath.Join(parent, "cpu", string(found[1]))
		limits = [][2]string{{"cpu.cfs_period_us", "1000000"}, {"cpu.cfs_quota_us", "1000"}}
	}
	directory, err := os.MkdirTemp(parent, "ovnlb-test")
	if err != nil {
		s.t.Skip("needs a control group:", err)
	}
	f := famine{s, directory}
	s.t.Cleanup(func() {
		s.eventually(func(t *assert.CollectT) {
			f.end()
			assert.NoError(t, os.Remove(directory))
		})
	})
	for _, limit := range limits {
		if err := f.set(limit[0], limit[1]); err != nil {
			s.t.Skip("needs the cpu controller:", err)
		}
	}
	return f
}

func (f famine) set(name, value string) error {
	return os.WriteFile(filepath.Join(f.directory, name), []byte(value), 0)
}

func (f famine) starve(pids ...int) {
	for _, pid := range pids {
		require.NoError(f.t, f.set("cgroup.procs", strconv.Itoa(pid)))
	}
}

// endure returns once the processes have been kept waiting in so many seconds, or one of them has ended.
func (f famine) endure(seconds int, pids ...int) {
	require.Eventually(f.t, func() bool {
		for _, pid := range pids { // The agent may since have moved it into the proxy's own group.
			_ = f.set("cgroup.procs", strconv.Itoa(pid))
		}
		stat, _ := os.ReadFile(filepath.Join(f.directory, "cpu.stat"))
		_, rest, _ := strings.Cut(string(stat), "nr_throttled ")
		throttled, _ := strconv.Atoi(strings.Fields(rest)[0])
		return throttled >= seconds || slices.ContainsFunc(pids, hasEnded)
	}, 2*patience, 100*time.Millisecond)
}

func hasEnded(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func (f famine) end() {
	pids, _ := os.ReadFile(filepath.Join(f.directory, "cgroup.procs"))
	for pid := range strings.FieldsSeq(string(pids)) {
		_ = f.set("../cgroup.procs", pid) // It may have ended.
	}
}

func TestStarvedHAProxyKeepsItsConnections(t *testing.T) {
	s := newSite(t)
	famine, m := s.newFamine(), s.member(back, 100)
	n, proxy := s.newNode("a").start(), s.proxy(10, m)
	proxy.Listeners[0].Settings.Timeouts.MemberData, proxy.Listeners[0].Settings.Timeouts.ClientData = 600_000, 600_000
	n.serve(proxy)
	slow, before := s.startSlow(proxy, m), processes(n.uid(proxy))

	famine.starve(before...)
	var clients sync.WaitGroup
	for range 300 { // These are more work than its share of the processor allows.
		clients.Go(func() { _, _ = fetch(address(proxy)) })
	}
	famine.endure(15, before...)
	famine.end()

	clients.Wait()
	close(m.release)
	require.NoError(t, <-slow)
	assert.Equal(t, before, processes(n.uid(proxy)))
}

// delayHAProxy makes the node's HAProxy spin before it starts, for as long as its directory has a file
// that is named after its first argument.
func (n *node) delayHAProxy() {
	path, err := exec.LookPath(*program)
	require.NoError(n.t, err)
	script := fmt.Sprintf("#!/bin/sh\nwhile [ -e \"hold$1\" ]; do :; done\nexec %s \"$@\"\n", path)
	n.settings.Config.Proxies.Program = filepath.Join(ovsdbtest.Dir(n.t), "haproxy")
	require.NoError(n.t, os.WriteFile(n.settings.Config.Proxies.Program, []byte(script), 0o755))
}

// hold delays the next HAProxy that has this argument, and returns it once the cause has started it.
func (n *node) hold(proxy messages.Proxy, argument string, cause func()) (pid int, release func()) {
	file, before := filepath.Join(n.directory(proxy), "hold"+argument), processes(n.uid(proxy))
	require.NoError(n.t, os.WriteFile(file, nil, 0o644))
	release = func() { os.Remove(file) }
	n.t.Cleanup(release)
	cause()
	n.eventually(func(t *assert.CollectT) {
		started := slices.DeleteFunc(processes(n.uid(proxy)), func(pid int) bool { return slices.Contains(before, pid) })
		require.Len(t, started, 1)
		pid = started[0]
	})
	return pid, release
}

func TestSlowHAProxyIsWaitedFor(t *testing.T) {
	for name, argument := range map[string]string{"check": "-c", "start": "-W"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			famine, n, proxy := s.newFamine(), s.newNode("a"), s.proxy(10, s.member(back, 100))
			n.delayHAProxy()
			revision := n.start().serve(proxy).Revision
			pid, release := n.hold(proxy, argument, func() {
				if needReload(&proxy); argument == "-c" {
					revision = n.assign(proxy)
				} else {
					require.NoError(t, syscall.Kill(processes(n.uid(proxy))[0], syscall.SIGKILL))
				}
			})

			famine.starve(pid)
			famine.endure(35, pid) // That is longer than one that does no work is given.

			require.False(t, hasEnded(pid), "it was killed")
			release()
			famine.end()
			n.await(proxy, func(s messages.ProxyState) bool { return s.Up && s.Revision.Digest == revision.Digest })
		})
	}
}

func TestInterruptedCheckIsNeitherARefusalNorTheMaster(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a"), s.proxy(10, s.member(back, 100))
	n.delayHAProxy()
	n.start().serve(proxy)
	master := processes(n.uid(proxy))[0]
	needReload(&proxy)
	check, _ := n.hold(proxy, "-c", func() { n.assign(proxy) })
	require.NoError(t, syscall.Kill(check, syscall.SIGKILL))
	state := n.await(proxy, func(s messages.ProxyState) bool { return s.Problem != "" })
	assert.Contains(t, state.Problem, "ended by a signal")
	assert.Empty(t, state.Rejected)

	check, release := n.hold(proxy, "-c", func() { n.assign(proxy) })
	n.kill()
	require.NoError(t, syscall.Kill(check, syscall.SIGSTOP))
	release()
	n.start().serve(proxy)
	assert.NotContains(t, processes(n.uid(proxy)), check)
	assert.Contains(t, processes(n.uid(proxy)), master)
}

func TestSlowPeerIsNotTakenForDead(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10)
	s.own(front, 11, true)
	proxy.Peers = []messages.Peer{{ID: "peer", Address: s.address(front, 11).Addr()}}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(proxy.Peers[0].Address, proxy.HealthPort).String())
	require.NoError(t, err)
	const latency = 1500 * time.Millisecond
	peer := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-time.After(latency)
		_, _ = io.WriteString(w, "here")
	})}
	go peer.Serve(listener) //nolint:errcheck // It returns when it is closed.
	defer peer.Close()
	sees := func(answers bool) {
		t.Helper()
		n.await(proxy, func(s messages.ProxyState) bool {
			found, decided := s.Peers["peer"]
			return decided && found == answers
		})
	}

	n.serve(proxy)
	sees(true)
	peer.Close()
	sees(false)
}

func TestMembersAndHAProxyAreWatchedDuringACheck(t *testing.T) {
	s := newSite(t)
	m := s.member(back, 100)
	n, proxy := s.newNode("a"), s.proxy(10, m)
	proxy.Pools[0].Monitor = &messages.Monitor{
		ID: "monitor", Interval: 1, Timeout: 30, Rise: 1, Fall: 1, Check: messages.Check{Type: messages.MonitorHTTP},
	}
	n.delayHAProxy()
	n.start().serve(proxy)
	n.awaitMember(proxy, m.ID, messages.ProbePassing, "HTTP 200")
	master := processes(n.uid(proxy))[0]
	needReload(&proxy)
	var revision messages.Revision
	check, release := n.hold(proxy, "-c", func() { revision = n.assign(proxy) })

	m.sick.Store(true)
	n.awaitMember(proxy, m.ID, messages.ProbeFailing, "HTTP 503")
	m.sick.Store(false)
	require.NoError(t, syscall.Kill(master, syscall.SIGKILL))
	n.awaitMember(proxy, m.ID, messages.ProbePassing, "HTTP 200")

	require.False(t, hasEnded(check))
	release()
	n.await(proxy, func(s messages.ProxyState) bool { return s.Up && s.Revision.Digest == revision.Digest })
}
