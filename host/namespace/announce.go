package namespace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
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
	if err := n.AnnounceFor(device, device.Address.Addr(), device.MAC); err != nil {
		return fmt.Errorf("announcing %s: %w", device.Address.Addr(), err)
	}
	return nil
}

// AnnounceFor does so for any address. The frame still comes from the device's own MAC address.
func (n *Namespace) AnnounceFor(device Device, address netip.Addr, mac net.HardwareAddr) error {
	return n.inside(func() error {
		link, err := netlink.LinkByName(device.innerName())
		if err != nil {
			return err
		}
		if address.Is4() {
			return sendGratuitousARP(link.Attrs().Index, address, mac)
		}
		return sendNeighbourAdvertisement(link.Attrs().Index, device.Address.Addr(), address, mac)
	})
}

// sendGratuitousARP broadcasts a request for the sender's own address, as in RFC 5227, and a reply. Some machines heed
// only the first, but OVN passes on no request that it can answer for another port.
func sendGratuitousARP(index int, address netip.Addr, mac net.HardwareAddr) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	send := func(operation byte, target net.HardwareAddr) error {
		header := []byte{0, unix.ARPHRD_ETHER, unix.ETH_P_IP >> 8, 0, byte(len(mac)), net.IPv4len, 0, operation}
		return unix.Sendto(fd, slices.Concat(header, mac, address.AsSlice(), target, address.AsSlice()), 0, &unix.SockaddrLinklayer{
			// The kernel wants this one field in the network's byte order.
			Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
			Ifindex:  index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
		})
	}
	const request, reply = 1, 2
	return errors.Join(send(request, make(net.HardwareAddr, len(mac))), send(reply, mac))
}

// sendNeighbourAdvertisement sends one to all nodes, as in section 7.2.6 of RFC 4861. The kernel adds the checksum,
// and without a source it uses the link-local address.
func sendNeighbourAdvertisement(index int, source, target netip.Addr, mac net.HardwareAddr) error {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	const advertisement, override, targetMAC, hopLimit = 136, 0x20, 2, 255
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, hopLimit); err != nil {
		return err
	}
	header, option := []byte{advertisement, 0, 0, 0, override, 0, 0, 0}, []byte{targetMAC, 1}
	return unix.Sendmsg(fd, slices.Concat(header, target.AsSlice(), option, mac),
		unix.PktInfo6(&unix.Inet6Pktinfo{Addr: source.As16(), Ifindex: uint32(index)}),
		&unix.SockaddrInet6{Addr: [16]byte(net.IPv6linklocalallnodes)}, 0)
}
