package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

// countChanges gives the switch's database the row in which ovs-vswitchd says how far it has got.
func (n *node) countChanges() {
	const table = `"Open_vSwitch": {"isRoot": true, "columns": {`
	const counters = `"next_cfg": {"type": "integer"}, "cur_cfg": {"type": "integer"}, `
	schema := filepath.Join(n.t.TempDir(), "schema")
	text := strings.Replace(ovsdbtest.SwitchSchema, table, table+counters, 1)
	require.NoError(n.t, os.WriteFile(schema, []byte(text), 0o600))
	ovsdbtest.Run(n.t, "ovsdb-client", "convert", n.database.Endpoint, schema)
	ovsdbtest.Run(n.t, "ovsdb-client", "transact", n.database.Endpoint,
		`["Open_vSwitch", {"op": "insert", "table": "Open_vSwitch", "row": {}}]`)
}

func (n *node) namespaces() []string {
	paths, err := filepath.Glob("/run/netns/ovnlb-" + n.name + "@*")
	require.NoError(n.t, err)
	return paths
}

// serveAndProbe assigns a proxy and a prober's port, and waits until all three ports are plugged in.
func (n *node) serveAndProbe(proxy messages.Proxy) {
	port := n.port(extra, 11)
	n.order(&assignment{
		Proxies: []messages.Proxy{proxy},
		Ports:   []messages.AgentPort{{ID: port.ID, MAC: port.MAC, Address: port.Address}},
	})
	n.await(proxy, isUp)
	n.awaitInterfaces(3)
}

func (n *node) awaitInterfaces(count int) {
	n.t.Helper()
	n.eventually(func(t *assert.CollectT) {
		plugged, err := interfaces(n.vswitch)
		assert.NoError(t, err)
		assert.Len(t, plugged, count)
	})
}

func TestDevicesAreRemadeOnlyOnceTheSwitchHasDroppedTheOldOnes(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a"), s.proxy(10, s.member(back, 100))
	n.countChanges()
	n.start().serveAndProbe(proxy)
	devices, err := interfaces(n.vswitch)
	require.NoError(t, err)
	n.kill()
	for _, path := range n.namespaces() {
		require.NoError(t, exec.Command("ip", "netns", "delete", filepath.Base(path)).Run())
	}
	for range 2 { // The second run cannot know what the first has unplugged.
		n.kill()
		n.start().await(proxy, func(s messages.ProxyState) bool { return strings.Contains(s.Problem, "ovs-vswitchd") })
		n.awaitInterfaces(0)
		s.eventually(func(t *assert.CollectT) {
			for device := range devices {
				_, err := netlink.LinkByName(device)
				assert.Error(t, err)
			}
		})
	}

	_, err = n.vswitch.Transact(ovsdb.Update("Open_vSwitch", ovsdb.Equal("next_cfg", 3), ovsdb.Row{"cur_cfg": 3}))
	require.NoError(t, err)

	n.awaitInterfaces(3)
	n.await(proxy, isUp)
	s.answers(address(proxy), 1)
}

func TestDeviceThatWasSetDownIsRemade(t *testing.T) {
	s := newSite(t)
	n, proxy := s.newNode("a").start(), s.proxy(10, s.member(back, 100))
	n.serve(proxy)
	devices, err := interfaces(n.vswitch)
	require.NoError(t, err)
	n.kill()
	for device := range devices {
		require.NoError(t, exec.Command("ip", "link", "set", device, "down").Run())
	}

	n.start().await(proxy, isUp)

	s.eventually(func(t *assert.CollectT) {
		_, err := fetch(address(proxy))
		assert.NoError(t, err)
	})
}
