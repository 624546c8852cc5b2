package chaos

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

// relay is the network between one daemon and the servers of one database.
type relay struct {
	// endpoints is what the daemon connects to.
	endpoints string
	// rewrite, if set, copies the daemon's messages in place of io.Copy.
	rewrite  func(to io.Writer, from io.Reader)
	up, down lane

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newRelay(t *testing.T, database *cloud.Database, rewrite func(io.Writer, io.Reader)) *relay {
	r := &relay{rewrite: rewrite, open: map[net.Conn]bool{}}
	dir := ovsdbtest.Dir(t)
	var endpoints []string
	for i, server := range database.Servers {
		path := filepath.Join(dir, fmt.Sprint(i))
		listener, err := net.Listen("unix", path)
		require.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		go acceptAll(listener, func(daemon net.Conn) { r.carry(daemon, strings.TrimPrefix(server.Endpoint, "unix:")) })
		endpoints = append(endpoints, "unix:"+path)
	}
	r.endpoints = strings.Join(endpoints, ",")
	return r
}

func (r *relay) carry(daemon net.Conn, serverPath string) {
	defer daemon.Close()
	server, err := net.Dial("unix", serverPath)
	if err != nil {
		return
	}
	defer server.Close()
	r.track(daemon, true)
	defer r.track(daemon, false)
	go func() {
		defer daemon.Close()
		_, _ = io.Copy(daemon, held{server, &r.down}) // either side may be killed
	}()
	if r.rewrite != nil {
		r.rewrite(server, held{daemon, &r.up})
	} else {
		_, _ = io.Copy(server, held{daemon, &r.up})
	}
}

func (r *relay) track(conn net.Conn, open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[conn] = true; !open {
		delete(r.open, conn)
	}
}

// cut drops the daemon's side of each connection. What it had sent still reaches the server.
func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.open {
		conn.Close()
	}
}

// lane is one direction of a relay.
type lane struct{ blocked sync.RWMutex }

// hold delays everything on the lane. Downwards that makes the daemon's cache stale; upwards, its plans.
func (l *lane) hold(duration time.Duration) {
	l.blocked.Lock()
	time.AfterFunc(duration, l.blocked.Unlock)
}

type held struct {
	from io.Reader
	lane *lane
}

func (h held) Read(buffer []byte) (int, error) {
	n, err := h.from.Read(buffer)
	h.lane.blocked.RLock()
	defer h.lane.blocked.RUnlock()
	return n, err
}
