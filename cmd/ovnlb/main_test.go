package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

// With this in its environment, the test binary is the program.
const asProgram = "OVNLB_TEST_AS_PROGRAM=1"

func TestMain(m *testing.M) {
	if os.Getenv("OVNLB_TEST_AS_PROGRAM") != "" {
		main()
		return
	}
	_ = flag.Set("test.parallel", "4") // the tests mostly wait; the command line still overrides this
	os.Exit(m.Run())
}

// site is a cloud with one controller, on which the program is run as an operator would run it.
type site struct {
	*cloud.Cloud
	*cloud.Host
	t            *testing.T
	public, home cloud.Subnet
	router       string
	servers      []cloud.Port
	logFile      string
	environment  []string
}

func newSite(t *testing.T, settings cloud.Settings) *site {
	t.Parallel()
	c := cloud.New(t, cloud.Options{})
	s := &site{
		Cloud: c, Host: c.NewHost(settings), t: t, logFile: filepath.Join(t.TempDir(), "log"),
		public: c.Neutron.AddProviderNetwork("203.0.113.0/24"), home: c.Neutron.AddNetwork("10.0.1.0/24"),
		environment: []string{asProgram, "GORACE=atexit_sleep_ms=0"},
	}
	s.router = c.Neutron.AddRouter(s.home)
	c.Neutron.SetGateway(s.router, s.public)
	s.servers = c.Neutron.AddServers(s.home, 3)
	return s
}

func (s *site) serve() *cloud.Process {
	daemon := s.start()
	s.AwaitReady()
	return daemon
}

func (s *site) start() *cloud.Process {
	log, err := os.Create(s.logFile)
	require.NoError(s.t, err)
	defer log.Close()
	return s.Serve(os.Args[0], log, s.environment...)
}

func (s *site) log() string {
	text, err := os.ReadFile(s.logFile)
	require.NoError(s.t, err)
	return string(text)
}

// run returns all that a command printed, and its exit status.
func (s *site) run(arguments ...string) (output string, status int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), ovsdbtest.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, os.Args[0],
		append([]string{arguments[0], "--config-file", s.ConfigFile}, arguments[1:]...)...)
	command.Env = append(os.Environ(), s.environment...)
	var printed bytes.Buffer
	command.Stdout, command.Stderr = &printed, &printed
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s.t, err)
	}
	return printed.String(), command.ProcessState.ExitCode()
}

func (s *site) succeed(arguments ...string) string {
	s.t.Helper()
	output, status := s.run(arguments...)
	require.Zero(s.t, status, output)
	return output
}

// web creates a load balancer with a monitored pool of all the servers.
func (s *site) web(name string) *cloud.LoadBalancer {
	lb := s.home.LoadBalancer()
	lb.Name = name
	lb.Serve("TCP", 80, s.servers[0].Member(8080), s.servers[1].Member(8080),
		s.servers[2].Member(8080)).Monitor = new(cloud.Monitor)
	s.finish(lb, s.CreateLoadBalancer(lb))
	return lb
}

func (s *site) finish(lb *cloud.LoadBalancer, answer error) {
	s.t.Helper()
	require.NoError(s.t, answer)
	s.until(func() bool { return s.Octavia.LoadBalancer(lb.ID).Settled() })
}

// failProbe takes down the load balancer's i-th member.
func (s *site) failProbe(lb *cloud.LoadBalancer, i int) {
	s.Probe("offline", cloud.Backend{Server: s.servers[i], Port: 8080, Protocol: "tcp"})
	s.until(func() bool { return s.Octavia.Status(lb.Pools[0].Members[i].ID).Operating == messages.Down })
}

func (s *site) until(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, ovsdbtest.Patience, 5*time.Millisecond)
}

func (s *site) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, ovsdbtest.Patience, 20*time.Millisecond)
}
