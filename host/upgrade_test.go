package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// inherit leaves a stopped agent with a directory that release 0.1.0 wrote, and an HAProxy that runs
// the configuration in it. The files are from the site with the number 1.
func (n *node) inherit(proxy messages.Proxy) {
	n.start().serve(proxy)
	n.fallSilent()
	n.kill()
	space, err := os.Stat("/run/netns/" + n.namespace(proxy))
	require.NoError(n.t, err)
	relocate := strings.NewReplacer(
		"10.1.", fmt.Sprintf("10.%d.", n.number), "02:00:00:01:", fmt.Sprintf("02:00:00:%02x:", n.number),
		"4026532921", fmt.Sprint(space.Sys().(*syscall.Stat_t).Ino))
	present, err := os.ReadDir(n.directory(proxy))
	require.NoError(n.t, err)
	for _, entry := range present {
		if !entry.IsDir() {
			require.NoError(n.t, os.Remove(filepath.Join(n.directory(proxy), entry.Name())))
		}
	}
	inherited, err := filepath.Glob("testdata/0.1.0/*")
	require.NoError(n.t, err)
	require.NotEmpty(n.t, inherited)
	for _, source := range inherited {
		text, err := os.ReadFile(source)
		require.NoError(n.t, err)
		path := filepath.Join(n.directory(proxy), filepath.Base(source))
		require.NoError(n.t, os.WriteFile(path, []byte(relocate.Replace(string(text))), 0o640))
		require.NoError(n.t, os.Chown(path, 0, int(n.uid(proxy))))
	}
	before := processes(n.uid(proxy))
	require.NoError(n.t, syscall.Kill(before[0], syscall.SIGUSR2))
	n.eventually(func(t *assert.CollectT) { assert.NotContains(t, processes(n.uid(proxy)), before[1]) })
}

func TestProxyOfTheFirstReleaseIsPickedUp(t *testing.T) {
	s := newSite(t)
	m := s.member(back, 100)
	n, proxy := s.newNode("a"), s.proxy(10, m)
	n.inherit(proxy)
	clear(n.totals)
	master, slow := processes(n.uid(proxy))[0], s.startSlow(proxy, m)

	for range 2 { // The second run reads what the first has made of the files.
		n.kill()
		state := n.start().await(proxy, isUp)
		assert.Equal(t, "KLO3FRQKTE4UIBMVW7KUP65JCL", state.Revision.Digest)
		assert.Empty(t, state.Problem)
	}

	assert.Equal(t, master, processes(n.uid(proxy))[0])
	close(m.release)
	require.NoError(t, <-slow)
	_, err := fetch(address(proxy) + blockedPath)
	assert.ErrorContains(t, err, "403")
	s.eventually(func(t *assert.CollectT) {
		traffic := look(n, func() messages.Traffic { return n.traffic[trafficKey{proxy.ID, "web"}] })
		assert.Equal(t, "TXW76XKHFLSYVP2GVHUL46T3DK", traffic.Epoch)
	})
}
