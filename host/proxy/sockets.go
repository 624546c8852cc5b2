package proxy

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"ovnlb/host/exporter"
	"ovnlb/host/haproxy"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

// openSockets serves what HAProxy asks of the agent. It is called again at each audit, and so mends a lost socket.
func (a *actor) openSockets(e life.OpenSockets) {
	if a.openLogSocket(e.Proxy.Logs); e.Proxy.Logs == nil {
		a.host.logs.SwitchOff()
	}
	if a.exporter != nil && (!haproxy.Exports(*e.Proxy) || !a.directory.hasSocket(haproxy.MetricsSocket)) {
		a.exporter.Close()
		a.exporter = nil
	}
	if a.exporter == nil && haproxy.Exports(*e.Proxy) {
		listener, err := bindIn(a.directory, haproxy.MetricsSocket, func(path string) (*net.UnixListener, error) {
			return net.ListenUnix("unix", &net.UnixAddr{Name: path})
		})
		if a.logError(err); err == nil {
			listener.SetUnlinkOnClose(false) // Its path has meant this directory only for a moment.
			a.exporter = exporter.Serve(listener, a.space)
		}
	}
	if a.exporter != nil {
		a.exporter.Describe(*e.Proxy, a.host.config.For(e.Proxy.Size).MemoryMiB)
	}
}

func (a *actor) openLogSocket(settings *messages.RequestLogs) {
	if a.logs != nil && (settings == nil || !a.directory.hasSocket(haproxy.LogSocket)) {
		a.logs.Close()
		a.logs = nil
	}
	switch {
	case settings == nil:
	case a.logs != nil:
		a.logs.Configure(*settings)
	default:
		socket, err := bindIn(a.directory, haproxy.LogSocket, a.space.ListenForDatagrams)
		if a.logError(err); err == nil {
			a.logs = a.host.logs.Read(socket, *settings)
		}
	}
}

func (a *actor) closeSockets() {
	if a.exporter != nil {
		a.exporter.Close()
	}
	a.exporter = nil
	a.openLogSocket(nil)
}

func (d *directory) hasSocket(name string) bool {
	status, err := os.Lstat(filepath.Join(d.path, name))
	return err == nil && status.Mode().Type() == os.ModeSocket
}

// bindIn makes a socket that the proxy's user may use, but not replace.
func bindIn[S io.Closer](d *directory, name string, bind func(path string) (S, error)) (socket S, err error) {
	path := filepath.Join(d.path, name)
	opened, err := os.Open(d.path)
	if err != nil {
		return socket, err
	}
	defer opened.Close()
	if err := os.RemoveAll(path); err != nil {
		return socket, err
	}
	// The directory's own path may be longer than a socket's address can be.
	if socket, err = bind(fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), name)); err != nil {
		return socket, err
	}
	if err := d.share(path, 0o660); err != nil {
		return socket, cmp.Or(err, socket.Close())
	}
	return socket, nil
}
