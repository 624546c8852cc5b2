// Package namespace puts Neutron ports into a network namespace of their own, and opens sockets in it.
// A namespace is named, so it outlives the agent. It has no way into the host's own network.
package namespace

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// directory is where `ip netns` looks, so that operators can enter the namespaces.
const directory = "/run/netns"

// Namespace is an open network namespace. Its methods may be called at the same time, even with Close.
type Namespace struct{ file *os.File }

// List returns the rest of each namespace's name that starts with the prefix.
func List(prefix string) (suffixes []string, err error) {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		if suffix, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			suffixes = append(suffixes, suffix)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return suffixes, err
}

// Exists reports whether a namespace has that name.
func Exists(name string) bool {
	_, err := os.Lstat(filepath.Join(directory, name))
	return err == nil
}

// Open returns the namespace of that name, which it makes if there is none.
func Open(name string) (*Namespace, error) {
	path := filepath.Join(directory, name)
	var mounted unix.Statfs_t
	if unix.Statfs(path, &mounted) != nil || mounted.Type != unix.NSFS_MAGIC {
		if err := errors.Join(Remove(name), create(name)); err != nil { // a crash can leave a plain file
			return nil, fmt.Errorf("making namespace %s: %w", name, err)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Namespace{file}, nil
}

// shareDirectory does what `ip netns add` does first. If that came later, as from Neutron's metadata
// agent, it would mount the directory over our namespaces, and they could no longer be removed.
func shareDirectory() error {
	share := func() error { return unix.Mount("", directory, "none", unix.MS_SHARED|unix.MS_REC, "") }
	if err := os.MkdirAll(directory, 0o755); err != nil || share() == nil {
		return err
	}
	return errors.Join(unix.Mount(directory, directory, "none", unix.MS_BIND|unix.MS_REC, ""), share())
}

// creating keeps two callers from each mounting the directory on itself.
var creating sync.Mutex

func create(name string) error {
	creating.Lock()
	defer creating.Unlock()
	if err := shareDirectory(); err != nil {
		return err
	}
	return away(func() error {
		handle, err := netns.NewNamed(name)
		if err != nil {
			return err
		}
		return handle.Close()
	})
}

// Remove takes away a namespace's name. The kernel frees it once nothing has it open.
func Remove(name string) error {
	path := filepath.Join(directory, name)
	_ = unix.Unmount(path, unix.MNT_DETACH) // If it stays mounted, removing the file fails and says so.
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (n *Namespace) Close() { n.file.Close() }

// Inode tells this namespace from an earlier one of the same name.
func (n *Namespace) Inode() (uint64, error) {
	var status unix.Stat_t
	err := withDescriptor(n.file, func(fd int) error { return unix.Fstat(fd, &status) })
	return status.Ino, err
}

// Enter moves the calling thread into the namespace. The thread must be locked, and must never do other work.
func (n *Namespace) Enter() error {
	if err := withDescriptor(n.file, func(fd int) error { return unix.Setns(fd, unix.CLONE_NEWNET) }); err != nil {
		return fmt.Errorf("entering namespace %s: %w", n.file.Name(), err)
	}
	return nil
}

// opening lets one thread at a time make a socket. On a busy host each waiting caller would otherwise hold one.
var opening sync.Mutex

// Socket returns a non-blocking socket, which stays in the namespace whichever thread uses it. The
// thread is inside only for this one call, so thousands of waiting probes need no threads.
func (n *Namespace) Socket(family, kind, protocol int) (socket *os.File, err error) {
	opening.Lock()
	defer opening.Unlock()
	err = n.inside(func() error {
		fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
		if err == nil {
			socket = os.NewFile(uintptr(fd), "probe")
		}
		return os.NewSyscallError("socket", err)
	})
	return socket, err
}

// ListenForDatagrams binds a unix socket that can hold a burst. By default only ten datagrams may wait, and that
// setting is better changed in this namespace than in the host's.
func (n *Namespace) ListenForDatagrams(path string) (socket *net.UnixConn, err error) {
	err = n.inside(func() (err error) {
		_ = sysctl("unix/max_dgram_qlen", "4096") // A container may lack the setting. More lines are then lost, and counted.
		socket, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
		return err
	})
	return socket, err
}

// InUse reports whether a server is known to be unable to listen at a TCP address.
func (n *Namespace) InUse(at netip.AddrPort) bool {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	socket, err := n.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer socket.Close()
	return errors.Is(withDescriptor(socket, func(fd int) error {
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address))
	}), unix.EADDRINUSE)
}

func (n *Namespace) inside(work func() error) error {
	return away(func() error {
		if err := n.Enter(); err != nil {
			return err
		}
		return work()
	})
}

// withDescriptor keeps the file open during the call, so that its number cannot come to mean another namespace.
func withDescriptor(file *os.File, use func(fd int) error) (err error) {
	raw, rawErr := file.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = use(int(fd)) })
	}
	return errors.Join(rawErr, err)
}

// hostNamespace stays open for good. Entering it shows that a thread which leaves can come back.
var hostNamespace = sync.OnceValues(func() (int, error) {
	fd, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Setns(fd, unix.CLONE_NEWNET)
	}
	return fd, err
})

// away runs work that moves its thread to another namespace, and brings the thread back.
func away(work func() error) error {
	home, err := hostNamespace()
	if err != nil {
		return fmt.Errorf("cannot change network namespaces, which needs root: %w", err)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() {
		if err := unix.Setns(home, unix.CLONE_NEWNET); err != nil {
			// Other work would go on in a tenant's network, and a panic would be recovered.
			fmt.Fprintln(os.Stderr, "ovnlb: cannot return to the host's namespace:", err)
			os.Exit(1)
		}
	}()
	return work()
}
