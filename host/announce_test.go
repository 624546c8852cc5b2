package host

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"ovnlb/messages"
)

// rememberEarlierOwner gives a subnet's other hosts the MAC address of a port that had this address before.
func (s *site) rememberEarlierOwner(subnet int, host byte) {
	require.NoError(s.t, netlink.NeighSet(&netlink.Neigh{
		LinkIndex: s.bridges[subnet].Attrs().Index, State: netlink.NUD_STALE,
		IP: s.address(subnet, host).Addr().AsSlice(), HardwareAddr: net.HardwareAddr{2, 0xde, 0xad, 0, 0, host},
	}))
}

func (s *site) awaitKnown(subnet int, port messages.ProxyPort) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		entries, err := netlink.NeighList(s.bridges[subnet].Attrs().Index, netlink.FAMILY_ALL)
		require.NoError(t, err)
		at := slices.IndexFunc(entries, func(entry netlink.Neigh) bool {
			address, _ := netip.AddrFromSlice(entry.IP)
			return address == port.Address.Addr()
		})
		require.GreaterOrEqual(t, at, 0)
		assert.Equal(t, port.MAC, entries[at].HardwareAddr.String())
	})
}

// Nothing is asked through these ports, so only an announcement can correct their neighbours.
func TestNewPortsAnnounceTheirAddresses(t *testing.T) {
	s := newSite(t)
	n, proxy, assignment := s.newNode("a").start(), s.proxy(10), &assignment{}
	for _, subnet := range []int{extra, front6} {
		ofProxy, ofProber := s.port(subnet, 10), s.port(subnet, 11)
		ofProxy.VIP = netip.Addr{}
		proxy.Ports = append(proxy.Ports, ofProxy)
		assignment.Ports = append(assignment.Ports,
			messages.AgentPort{ID: ofProber.ID, MAC: ofProber.MAC, Address: ofProber.Address})
		s.rememberEarlierOwner(subnet, 10)
		s.rememberEarlierOwner(subnet, 11)
	}
	assignment.Proxies = []messages.Proxy{proxy}

	n.order(assignment)

	for _, subnet := range []int{extra, front6} {
		s.awaitKnown(subnet, s.port(subnet, 10))
		s.awaitKnown(subnet, s.port(subnet, 11))
	}
}
