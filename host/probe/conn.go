package probe

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ovnlb/messages"
)

// maxAnswer has room for a TLS handshake with a long chain of certificates, and for the headers after it.
const maxAnswer = 64 << 10

var errTooLong = errors.New("the answer is too long")

// conn is a socket from another namespace as a net.Conn, which reads only so much.
type conn struct {
	*os.File
	unread int
	// opening holds the first two bytes received.
	opening []byte
	// connecting is how long the connection took to open, as the agent saw it.
	connecting time.Duration
}

func open(network Network, kind messages.MonitorType, target netip.Addr) (*os.File, error) {
	family, icmp := unix.AF_INET, unix.IPPROTO_ICMP
	if target.Is6() {
		family, icmp = unix.AF_INET6, unix.IPPROTO_ICMPV6
	}
	switch kind {
	case messages.MonitorPing:
		return network.Socket(family, unix.SOCK_DGRAM, icmp)
	case messages.MonitorSCTP:
		return network.Socket(family, unix.SOCK_RAW, unix.IPPROTO_SCTP)
	case messages.MonitorUDP:
		return network.Socket(family, unix.SOCK_DGRAM, 0)
	}
	return network.Socket(family, unix.SOCK_STREAM, 0)
}

// Dial opens a TCP connection that ends after a time, or after so many bytes have been read.
func Dial(network Network, to netip.AddrPort, timeout time.Duration, limit int) (net.Conn, error) {
	socket, err := open(network, messages.MonitorTCP, to.Addr())
	if err != nil {
		return nil, err
	}
	c := &conn{File: socket, unread: limit}
	if err := c.connect(to, time.Now().Add(timeout)); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return c, nil
}

// connect sets the deadline for the whole probe, and waits until the socket is connected.
func (c *conn) connect(target netip.AddrPort, deadline time.Time) (err error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: target.Addr().As16(), Port: int(target.Port())}
	if target.Addr().Is4() {
		address = &unix.SockaddrInet4{Addr: target.Addr().As4(), Port: int(target.Port())}
	}
	raw, rawErr := c.SyscallConn()
	if err := cmp.Or(rawErr, c.SetDeadline(deadline)); err != nil {
		return err
	}
	began := time.Now()
	defer func() { c.connecting = time.Since(began) }()
	// Connecting again tells how the attempt stands: still under way, done, or why it failed.
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		err = unix.Connect(int(fd), address)
		if err == nil || errors.Is(err, unix.EISCONN) {
			// Closing then resets the connection, as HAProxy's checks do, and leaves no socket in TIME_WAIT.
			err = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		}
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	})
	return cmp.Or(waitErr, err)
}

// keptWaiting reports whether the kernel had the connection open long before the agent noticed.
func (c *conn) keptWaiting() (late bool) {
	raw, err := c.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // A socket that is closed, or is not TCP, shows no delay.
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		late = err == nil && info.State != unix.BPF_TCP_SYN_SENT && info.State != unix.BPF_TCP_CLOSE &&
			info.Total_retrans == 0 && c.connecting-time.Duration(info.Rtt)*time.Microsecond > stallLimit
	})
	return late
}

func (c *conn) Read(buffer []byte) (int, error) {
	if c.unread == 0 {
		return 0, errTooLong
	}
	n, err := c.File.Read(buffer[:min(len(buffer), c.unread)])
	c.unread -= n
	c.opening = append(c.opening, buffer[:min(n, 2-len(c.opening))]...)
	return n, err
}

func (*conn) LocalAddr() net.Addr  { return &net.TCPAddr{} }
func (*conn) RemoteAddr() net.Addr { return &net.TCPAddr{} }
