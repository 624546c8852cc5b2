package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
)

func TestRemoveLeavesNothingOfItsHostAndAllOfAnother(t *testing.T) {
	s := newSite(t)
	m := s.member(back, 100)
	n, proxy := s.newNode("a").start(), s.proxy(10, m)
	neighbour, kept := s.newNode("b").start(), s.proxy(12, m)
	n.serveAndProbe(proxy)
	neighbour.serve(kept)
	uid := n.uid(proxy)
	devices, err := interfaces(n.vswitch)
	require.NoError(t, err)
	remove := func() error {
		_, err := Remove(t.Context(), n.settings.Config, n.name)
		return err
	}

	require.ErrorContains(t, remove(), "stop it first")
	s.answers(address(proxy), 1)

	n.kill()
	n.database.Kill()
	require.ErrorContains(t, remove(), "cannot reach Open vSwitch")
	s.eventually(func(t *assert.CollectT) { assert.Empty(t, processes(uid)) })
	assert.NoDirExists(t, n.directory(proxy))
	assert.Empty(t, n.namespaces())

	n.database.Start()
	require.NoError(t, remove())
	n.awaitInterfaces(0)
	for device := range devices {
		_, err := netlink.LinkByName(device)
		assert.Error(t, err)
	}
	assert.DirExists(t, neighbour.directory(kept))
	assert.Len(t, neighbour.namespaces(), 1)
	s.answers(address(kept), 1)
}
