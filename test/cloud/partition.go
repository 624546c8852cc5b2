package cloud

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"ovnlb/test/ovsdbtest"
)

// Partition is the network between one controller and a standalone database.
type Partition struct {
	// Endpoint is what the controller connects to.
	Endpoint string

	mu  sync.Mutex
	cut bool
	// These are the two ends of each connection that has been made.
	servers, controllers []net.Conn
}

func (c *Cloud) NewPartition(database *Database) *Partition {
	path := filepath.Join(ovsdbtest.Dir(c.t), "partition")
	listener, err := net.Listen("unix", path)
	require.NoError(c.t, err)
	p := &Partition{Endpoint: "unix:" + path}
	c.t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.Heal()
	})
	go func() {
		for controller, err := listener.Accept(); err == nil; controller, err = listener.Accept() {
			p.carry(controller, strings.TrimPrefix(database.Servers[0].Endpoint, "unix:"))
		}
	}()
	return p
}

func (p *Partition) carry(controller net.Conn, serverPath string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.controllers = append(p.controllers, controller); p.cut {
		return
	}
	server, err := net.Dial("unix", serverPath)
	if err != nil {
		controller.Close()
		return
	}
	p.servers = append(p.servers, server)
	// Either side may be gone at any time, which is all that the errors say.
	go func() { _, _ = io.Copy(controller, server) }()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, controller)
		_, _ = io.Copy(io.Discard, controller)
	}()
}

// Cut makes the server give up on the controller, as it does when its probes get no answer. The controller hears
// nothing of that, so it goes on believing that it holds its lock.
func (p *Partition) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, server := range p.servers {
		server.Close()
	}
	p.cut, p.servers = true, nil
}

// Heal resets the controller's old connections, and lets new ones through.
func (p *Partition) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, controller := range p.controllers {
		controller.Close()
	}
	p.cut, p.controllers = false, nil
}
