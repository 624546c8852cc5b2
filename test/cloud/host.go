package cloud

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
)

// Settings are options of octavia.conf, each named as section.option.
type Settings map[string]string

// Host is one Octavia controller: a configuration file, a state directory, the driver agent's
// sockets, and an API that calls the local daemon. The daemon itself is started separately.
type Host struct {
	API
	ConfigFile, StateDir string
	// Socket is where the daemon listens.
	Socket string
	// Provider is the name that driver calls are made under. It is empty for ovn.
	Provider messages.Provider

	settings Settings
	client   *http.Client
}

// NewHost sets up a controller. The settings override those that lead to the cloud's services.
func (c *Cloud) NewHost(settings Settings) *Host {
	dir := ovsdbtest.Dir(c.t)
	in := func(name string) string { return filepath.Join(dir, name) }
	h := &Host{ConfigFile: in("octavia.conf"), StateDir: in("state"), Socket: in("ovnlb.sock")}
	h.API = API{Driver: h.callDaemon, cloud: c}
	h.client = &http.Client{Timeout: ovsdbtest.Patience, Transport: &http.Transport{
		MaxIdleConnsPerHost: 256,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", h.Socket)
		},
	}}
	c.t.Cleanup(h.client.CloseIdleConnections)
	c.serveSocket(StatusSocket, in("status.sock"), c.Octavia.answerStatus)
	c.serveSocket(GetSocket, in("get.sock"), c.Octavia.answerGet)
	c.serveSocket(StatsSocket, in("stats.sock"), c.Octavia.answerStatistics)

	h.settings = Settings{
		"ovn.ovn_nb_connection":           strings.Join(c.NB.Servers.Endpoints(), ","),
		"ovn.ovn_sb_connection":           strings.Join(c.SB.Servers.Endpoints(), ","),
		"driver_agent.status_socket_path": in("status.sock"),
		"driver_agent.get_socket_path":    in("get.sock"),
		"driver_agent.stats_socket_path":  in("stats.sock"),
		"ovnlb.state_dir":                 h.StateDir,
	}
	for option, value := range map[string]string{
		"auth_type": "password", "auth_url": c.keystone + "/v3", "username": serviceUser, "password": ServicePassword,
		"project_name": serviceProject, "user_domain_name": "Default", "project_domain_name": "Default",
		"region_name": region, "valid_interfaces": "internal",
	} {
		h.settings["neutron."+option], h.settings["service_auth."+option] = value, value
	}
	h.Configure(settings)
	return h
}

// Configure changes options, for the daemon's next start.
func (h *Host) Configure(settings Settings) {
	maps.Copy(h.settings, settings)
	var file bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(h.settings)) {
		section, option, _ := strings.Cut(name, ".")
		fmt.Fprintf(&file, "[%s]\n%s = %s\n", section, option, h.settings[name])
	}
	require.NoError(h.cloud.t, os.WriteFile(h.ConfigFile, file.Bytes(), 0o600))
}

// StopDriverAgent takes the agent's sockets away, until start is called.
func (h *Host) StopDriverAgent() (start func()) {
	move := func(from, to string) {
		for _, option := range []string{"driver_agent.status_socket_path", "driver_agent.get_socket_path"} {
			require.NoError(h.cloud.t, os.Rename(h.settings[option]+from, h.settings[option]+to))
		}
	}
	move("", ".stopped")
	return func() { move(".stopped", "") }
}

// Ready reports whether a daemon answers and has loaded the databases.
func (h *Host) Ready() bool { return h.Get("/readyz", nil) == nil }

func (h *Host) AwaitReady() {
	require.Eventually(h.cloud.t, h.Ready, ovsdbtest.Patience, 5*time.Millisecond, "the daemon is not ready")
}

// Process is a daemon in a process of its own, which ends with the test.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
}

// Serve runs a program as `ovnlb serve` would be run on this host. It does not wait for it.
func (h *Host) Serve(program string, log io.Writer, environment ...string) *Process {
	p := &Process{exec.Command(program, "serve", "--config-file", h.ConfigFile), make(chan struct{})}
	p.command.Stderr = log
	p.command.Env = append(os.Environ(), environment...)
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(h.cloud.t, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // Stop tells how it ended
	}()
	h.cloud.t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	return p
}

func (p *Process) PID() int { return p.command.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends a signal, unless the process has ended already, and waits for its end.
func (p *Process) Stop(signal syscall.Signal) *os.ProcessState {
	_ = p.command.Process.Signal(signal)
	<-p.exited
	return p.command.ProcessState
}
