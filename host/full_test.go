package host

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
)

func TestProxiesGoOnWhileTheTmpfsIsFull(t *testing.T) {
	s := newSite(t)
	n, proxy, root := s.newNode("a"), s.proxy(10, s.member(back, 100)), ovsdbtest.Dir(t)
	require.NoError(t, unix.Mount("tmpfs", root, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { _ = unix.Unmount(root, unix.MNT_DETACH) })
	n.settings.Config.Proxies.Directory = root
	n.start().serve(proxy)
	s.answers(address(proxy), 1)
	n.awaitConnections(proxy, 1, 0)
	filler := filepath.Join(root, "filler")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 256<<10), 0o600), unix.ENOSPC)
	downs := n.downs()

	// This change needs more room than the proxy's files have.
	large := proxy
	large.Listeners = slices.Clone(proxy.Listeners)
	large.Listeners[0].Policies = []messages.Policy{{ID: "policy", Action: messages.Reject}}
	for i := range 40 {
		large.Listeners[0].Policies[0].Rules = append(large.Listeners[0].Policies[0].Rules, messages.Rule{
			ID: "rule" + strings.Repeat("x", i), Type: "PATH", Compare: "EQUAL_TO", Value: strings.Repeat("/a", 100),
		})
	}
	revision := n.assign(large)
	n.await(proxy, func(s messages.ProxyState) bool { return strings.Contains(s.Problem, "no space left") })
	require.Equal(t, downs, n.downs(), "a proxy that serves was reported down")

	for _, restartAgent := range []bool{false, true} {
		master := processes(n.uid(proxy))[0]
		if restartAgent {
			n.kill()
		}
		require.NoError(t, syscall.Kill(master, syscall.SIGKILL))
		if restartAgent {
			n.start()
		}
		s.eventually(func(t *assert.CollectT) {
			require.NotContains(t, processes(n.uid(proxy)), master)
			_, err := fetch(address(proxy))
			assert.NoError(t, err)
		})
		n.await(proxy, isUp)
	}

	require.NoError(t, os.Remove(filler))
	n.await(proxy, func(s messages.ProxyState) bool {
		return s.Up && s.Revision.Digest == revision.Digest && s.Problem == ""
	})
}
