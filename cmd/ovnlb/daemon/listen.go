package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"ovnlb/cmd/ovnlb/config"
)

// listen opens the unix socket, and the TCP port if one is configured.
func listen(cfg *config.Config) (socket, web net.Listener, err error) {
	if socket, err = listenUnix(cfg.Socket); err != nil {
		return nil, nil, fmt.Errorf("socket %s, beside [driver_agent] status_socket_path: %w", cfg.Socket, err)
	}
	if cfg.Web.Listen != "" {
		if web, err = listenWeb(cfg.Web); err != nil {
			return nil, nil, errors.Join(err, socket.Close())
		}
	}
	return socket, web, nil
}

// listenUnix makes a socket that only Octavia's user and group can open.
func listenUnix(path string) (net.Listener, error) {
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
		return nil, errors.New("another ovnlb is listening on it")
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	// Linux gives the file the mode of the unbound socket, so it is never open to others.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }), err)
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
	return listener, nil
}

func listenWeb(web config.Web) (net.Listener, error) {
	var secure *tls.Config
	if web.CertFile != "" {
		identity, err := tls.LoadX509KeyPair(web.CertFile, web.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("[ovnlb] web_cert_file and web_key_file: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{identity}}
	}
	listener, err := net.Listen("tcp", web.Listen)
	if err != nil {
		return nil, fmt.Errorf("[ovnlb] web_listen: %w", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	return listener, nil
}

type endpoint struct {
	listener net.Listener // nil if it is not wanted
	handler  http.Handler
}

// serve starts the servers. The channel tells of one that stops by itself.
func serve(log zerolog.Logger, endpoints ...endpoint) (servers []*http.Server, _ <-chan error) {
	failed := make(chan error, len(endpoints))
	for _, e := range endpoints {
		if e.listener == nil {
			continue
		}
		server := &http.Server{
			Handler: e.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
			ErrorLog: slog.NewLogLogger(zerolog.NewSlogHandler(log), slog.LevelWarn),
		}
		servers = append(servers, server)
		go func() { failed <- server.Serve(e.listener) }()
	}
	return servers, failed
}
