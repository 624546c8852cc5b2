package daemon

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const socketCheckInterval = time.Second

// socket listens on a path, and binds it again if the file is removed. Debian's units for Octavia
// delete their shared runtime directory whenever one of them stops.
type socket struct {
	path string

	mu       sync.Mutex
	listener *net.UnixListener
	closed   bool
}

func listenUnix(path string) (net.Listener, error) {
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
		return nil, errors.New("another ovnlb is listening on it")
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := bind(path)
	if err != nil {
		return nil, err
	}
	s := &socket{path: path, listener: listener}
	go func() {
		for s.mend() {
			time.Sleep(socketCheckInterval)
		}
	}()
	return s, nil
}

// bind makes a socket that only Octavia's user and group can open.
func bind(path string) (*net.UnixListener, error) {
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	// Linux gives the file the mode of the unbound socket, so it is never open to others.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var modeErr error
		err := raw.Control(func(fd uintptr) { modeErr = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(err, modeErr)
	}}
	listener, err := private.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if owner, ok := dir.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 { // root is not Octavia's user
		err = os.Chown(path, int(owner.Uid), int(owner.Gid))
	}
	if err = errors.Join(err, os.Chmod(path, 0o660)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener.(*net.UnixListener), nil
}

// mend reports whether the socket is still open.
func (s *socket) mend() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := os.Lstat(s.path); !s.closed && errors.Is(err, fs.ErrNotExist) {
		if fresh, err := bind(s.path); err == nil { // or else the directory is not back yet
			s.listener.SetUnlinkOnClose(false)
			s.listener.Close()
			s.listener = fresh
		}
	}
	return !s.closed
}

func (s *socket) current() *net.UnixListener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listener
}

func (s *socket) Accept() (net.Conn, error) {
	for {
		listener := s.current()
		if conn, err := listener.Accept(); err == nil || listener == s.current() {
			return conn, err
		}
	}
}

func (s *socket) Addr() net.Addr { return s.current().Addr() }

func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.listener.Close()
}
