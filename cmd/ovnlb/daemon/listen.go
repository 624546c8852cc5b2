package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"ovnlb/octavia/config"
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
