package namespace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	soleDevice = "eth0"
	// leastMTU is IPv6's minimum. Clients and members then send segments that fit any network on the way,
	// whatever its own MTU, and nothing depends on ICMP messages about packets that are too large.
	leastMTU    = 1280
	ethernetMTU = 1500
)

// Device is a veth pair, one end of which is in the namespace.
type Device struct {
	// OuterName is the name of the end that stays on the host.
	OuterName string
	// InnerName may be empty in a namespace that has only this device.
	InnerName string
	// Without these two, the device gets a random MAC address and no IP address.
	MAC     net.HardwareAddr
	Address netip.Prefix
	// MTU may be zero for the smallest.
	MTU int
}

func (d Device) innerName() string { return cmp.Or(d.InnerName, soleDevice) }

const devicePrefix = "olb"

// DeviceName is a digest of what identifies the device, because Linux allows only 15 characters.
func DeviceName(identity string) string {
	digest := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s%x", devicePrefix, digest[:6])
}

// Devices returns the address of each device whose inner name came from DeviceName.
func (n *Namespace) Devices() (map[string]netip.Prefix, error) {
	found := map[string]netip.Prefix{}
	return found, n.inside(func() error {
		links, linksErr := netlink.LinkList()
		addresses, addressesErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for _, link := range links {
			name := link.Attrs().Name
			if !strings.HasPrefix(name, devicePrefix) {
				continue
			}
			found[name] = netip.Prefix{}
			for _, address := range addresses {
				if address.LinkIndex == link.Attrs().Index && !address.IP.IsLinkLocalUnicast() {
					found[name], _ = netip.ParsePrefix(address.IPNet.String())
				}
			}
		}
		return errors.Join(linksErr, addressesErr)
	})
}

// Attach makes the device, unless it is there already, and reports whether it had to. It first calls
// release, and goes on only if the switch holds no earlier device of that name.
func (n *Namespace) Attach(device Device, release func(outerName string) error) (made bool, err error) {
	device.InnerName = device.innerName()
	outer, err := netlink.LinkByName(device.OuterName)
	if err == nil && outer.Attrs().Flags&net.FlagUp != 0 && n.inside(device.verify) == nil {
		return false, n.setMTU(device, outer)
	}
	if err := release(device.OuterName); err != nil {
		return false, err
	}
	if err := errors.Join(RemoveDevice(device.OuterName), n.inside(prepare)); err != nil {
		return false, err
	}
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName = device.OuterName, device.InnerName
	pair.PeerHardwareAddr, pair.PeerMTU, pair.MTU = device.MAC, uint32(max(device.MTU, leastMTU)), max(device.MTU, ethernetMTU)
	// With a queue for each processor, which is the default, hundreds of devices would waste memory.
	pair.NumTxQueues, pair.NumRxQueues = 1, 1
	err = withDescriptor(n.file, func(fd int) error {
		pair.PeerNamespace = netlink.NsFd(fd)
		return netlink.LinkAdd(pair)
	})
	if err != nil {
		return false, fmt.Errorf("making device %s: %w", device.OuterName, err)
	}
	// The host's own IP stack must not answer on a tenant's network.
	err = errors.Join(sysctl("ipv6/conf/"+device.OuterName+"/disable_ipv6", "1"), netlink.LinkSetARPOff(pair))
	if err == nil {
		err = errors.Join(stopOffloading(device.OuterName), netlink.LinkSetUp(pair))
	}
	if err == nil {
		err = n.inside(device.configure)
	}
	return true, err
}

func (n *Namespace) setMTU(device Device, outer netlink.Link) error {
	if outer.Attrs().MTU < device.MTU {
		if err := netlink.LinkSetMTU(outer, device.MTU); err != nil {
			return err
		}
	}
	return n.inside(func() error {
		link, err := netlink.LinkByName(device.InnerName)
		if due := max(device.MTU, leastMTU); err == nil && link.Attrs().MTU != due {
			err = netlink.LinkSetMTU(link, due)
		}
		return err
	})
}

// Has reports whether some device has an address.
func (n *Namespace) Has(address netip.Addr) (has bool, err error) {
	err = n.inside(func() error {
		addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		has = slices.ContainsFunc(addresses, func(own netlink.Addr) bool { return own.IP.Equal(address.AsSlice()) })
		return err
	})
	return has, err
}

// DropHeld takes away every address that has a prefix to itself. Only keepalived adds such.
func (n *Namespace) DropHeld() error {
	return n.inside(func() error {
		addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for _, address := range addresses {
			if ones, bits := address.Mask.Size(); ones == bits && !address.IP.IsLoopback() {
				err = errors.Join(err, netlink.AddrDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: address.LinkIndex}}, &address))
			}
		}
		return err
	})
}

// RemoveDevice deletes both ends of a device, if it exists.
func RemoveDevice(outerName string) error {
	link, err := netlink.LinkByName(outerName)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil
	} else if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}

// prepare refuses router advertisements, which would bring a default route, and allows ping sockets. Before the
// first device it also switches off the forwarding that a new namespace inherits from the host.
func prepare() error {
	links, err := netlink.LinkList()
	if !slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Type() == "veth" }) {
		err = errors.Join(err, setForwarding(false))
	}
	return errors.Join(err,
		sysctl("ipv6/conf/default/accept_ra", "0"), sysctl("ipv6/conf/default/accept_dad", "0"),
		sysctl("ipv4/ping_group_range", fmt.Sprint(os.Getegid(), " ", os.Getegid())))
}

// sysctl ignores a setting that the kernel lacks, as it does IPv6's when that is switched off.
func sysctl(name, value string) error {
	if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// configure adds the address last, so a device that has it is complete.
func (d Device) configure() error {
	link, err := netlink.LinkByName(d.InnerName)
	if err != nil {
		return err
	}
	// The kernel reports an unreachable neighbour to a socket through the loopback device.
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
	err = errors.Join(stopOffloading(d.InnerName), netlink.LinkSetUp(link), netlink.LinkSetUp(loopback))
	if err != nil || !d.Address.IsValid() {
		return err
	}
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: network(d.Address), Flags: unix.IFA_F_NODAD})
}

func (d Device) verify() error {
	link, err := netlink.LinkByName(d.InnerName)
	if err != nil {
		return err
	}
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	same := slices.ContainsFunc(addresses, netlink.Addr{IPNet: network(d.Address)}.Equal)
	if !same || !bytes.Equal(link.Attrs().HardwareAddr, d.MAC) || link.Attrs().Flags&net.FlagUp == 0 {
		return errors.Join(err, errors.New("the device differs from its port"))
	}
	return nil
}

// stopOffloading makes the kernel compute checksums, which Open vSwitch's userspace datapath would leave out.
func stopOffloading(name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request := struct { // This is the kernel's ifreq, pointing to an ethtool_value.
		name  [unix.IFNAMSIZ]byte
		value *[2]uint32
		_     [16]byte
	}{value: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return fmt.Errorf("switching off checksum offloading on %s: %w", name, errno)
	}
	return nil
}

// SetNeighbours reserves a neighbour entry for each of these addresses, and frees the others. All
// namespaces share one limit of ordinary entries, 1,024 by default, and overflowing it would cut off
// the host itself. Entries marked as learned externally do not count, and are still resolved as usual.
func (n *Namespace) SetNeighbours(addresses []netip.Addr) error {
	return n.SetNeighboursOn(soleDevice, addresses)
}

// SetNeighboursOn does the same for one of several devices.
func (n *Namespace) SetNeighboursOn(innerName string, addresses []netip.Addr) error {
	return n.inside(func() error {
		handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
		if err != nil {
			return err
		}
		defer handle.Close()
		link, err := handle.LinkByName(innerName)
		if err != nil {
			return err
		}
		missing := map[netip.Addr]bool{}
		for _, address := range addresses {
			missing[address] = true
		}
		present, err := handle.NeighList(link.Attrs().Index, netlink.FAMILY_ALL)
		for _, entry := range present {
			address, _ := netip.AddrFromSlice(entry.IP)
			if reserved := entry.Flags&netlink.NTF_EXT_LEARNED != 0; reserved && missing[address] {
				delete(missing, address)
			} else if reserved || missing[address] {
				err = errors.Join(err, handle.NeighDel(&entry))
			}
		}
		for address := range missing {
			err = errors.Join(err, handle.NeighSet(&netlink.Neigh{
				LinkIndex: link.Attrs().Index, IP: address.AsSlice(), Flags: netlink.NTF_EXT_LEARNED,
			}))
		}
		return err
	})
}
