package daemon

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"ovnlb/actors/inspect"
	"ovnlb/octavia/config"
)

const webRetryInterval = 2 * time.Second

// Web says where the page and the metrics are served. Both fields are empty if no port is configured.
type Web struct {
	Address string `json:"address,omitzero"`
	Problem string `json:"problem,omitzero"`
}

// webServer serves the read-only routes on TCP. Load balancers do not depend on it, so a taken port
// or a bad certificate never stops the daemon: it is logged once, and tried again until it works.
type webServer struct {
	routes http.Handler
	log    zerolog.Logger

	mu sync.Mutex
	// wanted is what the files say, and inForce what is being served. They differ while there is a problem.
	wanted, inForce config.Web
	identity        tls.Certificate
	server          *http.Server
	address         string
	problem         error
	retry           *time.Timer
}

func newServer(handler http.Handler, log zerolog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(zerolog.NewSlogHandler(log), slog.LevelWarn),
	}
}

// configure applies settings, and reads the certificate again. Empty settings stop the server.
func (w *webServer) configure(wanted config.Web) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = wanted
	w.attempt()
}

func (w *webServer) attempt() {
	if w.retry != nil {
		w.retry.Stop()
	}
	previous := w.problem
	if w.problem = w.apply(); w.problem == nil {
		return
	}
	if textOf(previous) != textOf(w.problem) {
		w.log.Error().Err(w.problem).Msg("cannot serve the page and metrics as configured: trying again")
	}
	w.retry = time.AfterFunc(webRetryInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.attempt()
	})
}

func (w *webServer) apply() error {
	secure := w.wanted.Listen != "" && w.wanted.CertFile != ""
	if w.server != nil && (w.wanted.Listen != w.inForce.Listen || secure != (w.inForce.CertFile != "")) {
		w.server.Close()
		w.server, w.address = nil, ""
	}
	// A new token applies even if the certificate is bad, in which case the old certificate goes on serving.
	w.inForce = w.wanted
	if secure {
		identity, err := tls.LoadX509KeyPair(w.wanted.CertFile, w.wanted.KeyFile)
		if err != nil {
			return fmt.Errorf("[ovnlb] web_cert_file and web_key_file: %w", err)
		}
		w.identity = identity
	}
	if w.server != nil || w.wanted.Listen == "" {
		return nil
	}
	listener, err := net.Listen("tcp", w.wanted.Listen)
	if err != nil {
		return fmt.Errorf("[ovnlb] web_listen: %w", err)
	}
	w.address = listener.Addr().String()
	if secure {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: w.certificate})
	}
	w.server = newServer(w, w.log)
	go w.serve(w.server, listener)
	w.log.Info().Str("web", w.address).Msg("serving the page and metrics")
	return nil
}

// serve starts over if the server stops by itself.
func (w *webServer) serve(server *http.Server, listener net.Listener) {
	err := server.Serve(listener)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.server == server {
		w.log.Error().Err(err).Msg("the page's server stopped: starting it again")
		w.server, w.address = nil, ""
		w.attempt()
	}
}

func (w *webServer) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return new(w.identity), nil
}

func (w *webServer) ServeHTTP(out http.ResponseWriter, request *http.Request) {
	w.mu.Lock()
	token, current := w.inForce.Token, request.Context().Value(http.ServerContextKey) == w.server
	w.mu.Unlock()
	if !current { // The token now in force, which may be none, was not meant for this request's port.
		http.Error(out, "the page has moved", http.StatusServiceUnavailable)
		return
	}
	inspect.Guard(string(token), w.routes).ServeHTTP(out, request)
}

func (w *webServer) state() Web {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Web{w.address, textOf(w.problem)}
}
