// Package ovsdbtest runs real ovsdb-server processes with OVN's schemas, for tests and benchmarks.
package ovsdbtest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
)

// The databases, by the names that their schemas give them.
const (
	Northbound = "OVN_Northbound"
	Southbound = "OVN_Southbound"
)

// Patience bounds every wait for a condition. It is generous, since machines stall.
const Patience = 60 * time.Second

// T is the part of testing.TB that is needed, so that programs can run servers too.
type T interface {
	require.TestingT
	Cleanup(func())
}

// Server is one ovsdb-server, which ends with the test.
type Server struct {
	// Endpoint is the server's unix socket, as a connection string.
	Endpoint string

	t         T
	database  string
	base      string
	arguments []string
	process   *exec.Cmd
}

// Schema returns the path of a database's schema.
func Schema(database string) string {
	name := map[string]string{Northbound: "ovn-nb", Southbound: "ovn-sb"}[database]
	return filepath.Join(cmp.Or(os.Getenv("OVN_SCHEMA_DIR"), "/usr/share/ovn"), name+".ovsschema")
}

// Dir makes a temporary directory whose path is short enough to hold sockets.
func Dir(t T) string {
	dir, err := os.MkdirTemp("", "ovnlb")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Standalone starts a server with an empty database, and any further arguments.
func Standalone(t T, database string, arguments ...string) *Server {
	s := newServer(t, database, filepath.Join(Dir(t), "db"))
	s.arguments = append(s.arguments, arguments...)
	Run(t, "ovsdb-tool", "create", s.File(), Schema(database))
	s.Start()
	return s
}

// Relay starts a server that relays another's database, and waits until it has that.
func Relay(t T, source *Server) *Server {
	s := newServer(t, source.database, filepath.Join(Dir(t), "relay"))
	s.arguments = []string{"relay:" + source.database + ":" + source.Endpoint}
	s.Start()
	Run(t, "ovsdb-client", "--timeout=60", "--no-leader-only", "wait", s.Endpoint, s.database, "connected")
	return s
}

// Cluster is a Raft cluster of three servers.
type Cluster []*Server

// NewCluster starts a cluster and waits until all its servers have joined. The options are those
// of ovsdb-tool create-cluster.
func NewCluster(t T, database string, options ...string) Cluster {
	dir := Dir(t)
	var cluster Cluster
	for i := range 3 {
		s := newServer(t, database, filepath.Join(dir, fmt.Sprint("db", i)))
		if raft := "unix:" + s.base + ".raft"; i == 0 {
			Run(t, "ovsdb-tool", append(options, "create-cluster", s.File(), Schema(database), raft)...)
		} else {
			Run(t, "ovsdb-tool", "join-cluster", s.File(), database, raft, "unix:"+cluster[0].base+".raft")
		}
		s.Start()
		Run(t, "ovsdb-client", "--timeout=60", "wait", s.Endpoint, database, "connected")
		cluster = append(cluster, s)
	}
	return cluster
}

func (c Cluster) Endpoints() (endpoints []string) {
	for _, s := range c {
		endpoints = append(endpoints, s.Endpoint)
	}
	return endpoints
}

// Backup copies the servers' files. The function that it returns restarts them from those copies.
func (c Cluster) Backup() (restore func()) {
	files := make([][]byte, len(c))
	for i, s := range c {
		var err error
		files[i], err = os.ReadFile(s.File())
		require.NoError(s.t, err)
	}
	return func() {
		for i, s := range c {
			s.Kill()
			require.NoError(s.t, os.WriteFile(s.File(), files[i], 0o600))
		}
		for _, s := range c {
			s.Start()
		}
	}
}

// Leader waits for a running server that takes itself for the leader.
func (c Cluster) Leader() (leader *Server) {
	require.Eventually(c[0].t, func() bool {
		for _, s := range c {
			status, _ := exec.Command(program("ovs-appctl"), "--timeout=1", "-t", s.base+".ctl", "cluster/status", s.database).Output()
			if strings.Contains(string(status), "Role: leader") {
				leader = s
			}
		}
		return leader != nil
	}, Patience, 20*time.Millisecond, "no leader")
	return leader
}

// elections matches the line that a server logs when it wins one.
var elections = regexp.MustCompile(`(?m)^([^|]+)\|.*elected leader by`)

// ChangeLeader has the leader step down, as it does before a snapshot. It returns when the next was elected.
func (c Cluster) ChangeLeader() (elected time.Time) {
	old := c.Leader()
	before := c.lastElection()
	Run(old.t, "ovs-appctl", "-t", old.base+".ctl", "cluster/failure-test", "transfer-leadership")
	require.Eventually(old.t, func() bool {
		elected = c.lastElection()
		return elected.After(before)
	}, Patience, 20*time.Millisecond, "no new leader")
	return elected
}

func (c Cluster) lastElection() (last time.Time) {
	for _, s := range c {
		log, _ := os.ReadFile(s.base + ".log")
		for _, line := range elections.FindAllSubmatch(log, -1) {
			if when, err := time.Parse(time.RFC3339, string(line[1])); err == nil && when.After(last) {
				last = when
			}
		}
	}
	return last
}

func newServer(t T, database, base string) *Server {
	s := &Server{Endpoint: "unix:" + base + ".sock", t: t, database: database, base: base}
	s.arguments = []string{s.File()}
	t.Cleanup(s.Kill)
	return s
}

// File is the path of the database file.
func (s *Server) File() string { return s.base + ".db" }

// AwaitLog waits for a pattern in the server's log, and returns its last group.
func (s *Server) AwaitLog(pattern string) string {
	var match []string
	require.Eventually(s.t, func() bool {
		log, _ := os.ReadFile(s.base + ".log")
		match = regexp.MustCompile(pattern).FindStringSubmatch(string(log))
		return match != nil
	}, Patience, 5*time.Millisecond, "not logged: %s", pattern)
	return match[len(match)-1]
}

// ChosenPort is the TCP port of a server that was told to listen on port 0.
func (s *Server) ChosenPort() string { return s.AwaitLog(`listening on port (\d+)`) }

// PID is the process id of a running server.
func (s *Server) PID() int { return s.process.Process.Pid }

// Start runs the server, again after Kill, and waits until it listens.
func (s *Server) Start() {
	s.process = exec.Command(program("ovsdb-server"), append([]string{
		"--remote=p" + s.Endpoint, "--unixctl=" + s.base + ".ctl",
		"-vconsole:off", "-vsyslog:off", "--log-file=" + s.base + ".log",
	}, s.arguments...)...)
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, s.process.Start())
	require.Eventually(s.t, func() bool {
		conn, err := net.Dial("unix", s.base+".sock")
		return err == nil && conn.Close() == nil
	}, Patience, 5*time.Millisecond, "ovsdb-server did not start")
}

func (s *Server) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait() // reports the kill
		s.process = nil
	}
}

// Freeze stops the process without closing its connections.
func (s *Server) Freeze() { require.NoError(s.t, s.process.Process.Signal(syscall.SIGSTOP)) }

func (s *Server) Thaw() { require.NoError(s.t, s.process.Process.Signal(syscall.SIGCONT)) }

// Connect runs a client until the test ends, and waits until it is connected.
func Connect(t T, config ovsdb.Config) *ovsdb.Client {
	config.Timeout = cmp.Or(config.Timeout, Patience)
	client := ovsdb.New(config)
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go client.Run(ctx)
	require.Eventually(t, func() bool { return client.State().Connected }, Patience, 2*time.Millisecond)
	return client
}

// Run runs one of Open vSwitch's or OVN's programs, and returns its output.
func Run(t T, name string, arguments ...string) string {
	output, err := exec.Command(program(name), arguments...).CombinedOutput()
	require.NoError(t, err, "%s %v: %s", name, arguments, output)
	return strings.TrimSpace(string(output))
}

// program also looks in /usr/sbin, which is not on an ordinary user's PATH.
func program(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return filepath.Join("/usr/sbin", name)
}
