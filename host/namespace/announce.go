package namespace

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Neutron gives the address of a deleted port to a new one at once. Neighbours then keep answering to the old
// MAC address for up to a minute, and no request of the new port corrects them, because OVN answers in their place.

const (
	// WarmUp is how long other chassis may take to learn of a new port.
	WarmUp = 5 * time.Second
	// announcementGap is the least time between two announcements of one port.
	announcementGap = 500 * time.Millisecond
)

// AnnouncementDue asks for one as soon as a port is bound, and for more while some chassis may have missed it. A port
// that was bound before the agent started gets one too, since the last run may have ended too soon to send any.
func AnnouncementDue(now, boundAt, announcedAt time.Time) bool {
	return !announcedAt.After(boundAt) || now.Sub(boundAt) < WarmUp && now.Sub(announcedAt) >= announcementGap
}

// Announce tells the subnet which MAC address the device's IP address has.
func (n *Namespace) Announce(device Device) error {
	err := n.inside(func() error {
		link, err := netlink.LinkByName(device.innerName())
		if err != nil {
			return err
		}
		if device.Address.Addr().Is4() {
			return device.sendGratuitousARP(link.Attrs().Index)
		}
		return device.sendNeighbourAdvertisement(link.Attrs().Index)
	})
	if err != nil {
		return fmt.Errorf("announcing %s: %w", device.Address.Addr(), err)
	}
	return nil
}

// sendGratuitousARP broadcasts a request for the device's own address, as in RFC 5227.
func (d Device) sendGratuitousARP(index int) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	const request = 1
	own, nobody := d.Address.Addr().AsSlice(), make(net.HardwareAddr, len(d.MAC))
	header := []byte{0, unix.ARPHRD_ETHER, unix.ETH_P_IP >> 8, 0, byte(len(d.MAC)), net.IPv4len, 0, request}
	return unix.Sendto(fd, slices.Concat(header, d.MAC, own, nobody, own), 0, &unix.SockaddrLinklayer{
		// The kernel wants this one field in the network's byte order.
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	})
}

// sendNeighbourAdvertisement sends one to all nodes, as in section 7.2.6 of RFC 4861. The kernel adds the checksum.
func (d Device) sendNeighbourAdvertisement(index int) error {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	const advertisement, override, targetMAC, hopLimit = 136, 0x20, 2, 255
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, hopLimit); err != nil {
		return err
	}
	own := d.Address.Addr()
	header, option := []byte{advertisement, 0, 0, 0, override, 0, 0, 0}, []byte{targetMAC, 1}
	return unix.Sendmsg(fd, slices.Concat(header, own.AsSlice(), option, d.MAC),
		unix.PktInfo6(&unix.Inet6Pktinfo{Addr: own.As16(), Ifindex: uint32(index)}),
		&unix.SockaddrInet6{Addr: [16]byte(net.IPv6linklocalallnodes)}, 0)
}
