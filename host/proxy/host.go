// Package proxy is the actor that runs one proxy for one load balancer, in a namespace with its
// Neutron ports. All that it must remember is in a directory on a tmpfs, so a restarted agent carries on.
// Package life makes the actor's decisions.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"ovnlb/actors/supervisor"
	"ovnlb/host/cgroup"
	"ovnlb/host/haproxy"
	"ovnlb/host/jail"
	"ovnlb/host/logs"
	"ovnlb/host/namespace"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const maxDescriptors = 1 << 20

// Config is the operator's.
type Config struct {
	// Program is HAProxy's name or path. If it is empty, the host takes no proxies.
	Program string
	// Keepalived is like Program. Without it, the host takes no proxies that must hold a VIP.
	Keepalived string
	// Directory holds one for each proxy. Agents of different hosts may share it.
	Directory string
	// Limits are for a proxy whose flavor names none.
	haproxy.Limits
	// Room is for all proxies together. Its zeros stand for half of the host's memory, and all its processors.
	Room  messages.Resources
	Label string
}

// Reports is where a proxy's actor leaves what the daemons are to hear. It passes on only changes.
type Reports interface {
	SetProxy(messages.ProxyState)
	SetMember(messages.ProbeResult)
	// SetTraffic with an empty epoch withdraws a listener.
	SetTraffic(messages.Traffic)
	Members(proxyID string) []messages.ProbeResult
	Answer(messages.ProxyActivity)
}

// Host is what the proxies of one agent have in common. No field changes after NewHost.
type Host struct {
	config  Config
	name    string
	vswitch *vswitch.Switch
	reports Reports
	metrics *Metrics
	logs    *logs.Forwarder

	prlimit, version string
	// cgroup holds all proxies, unless unbounded says why there is none.
	cgroup      cgroup.Group
	unbounded   error
	descriptors int
	problem     error
	// checks and loads bound how many HAProxies read a configuration at once, which takes a processor each.
	// They are separate, so that the replacement of a dead HAProxy never waits for the checks of others.
	checks *semaphore.Weighted
	loads  *supervisor.Limiter
	setups *semaphore.Weighted
}

// NewHost finds out whether proxies can run here. If not, those that are left can still be removed.
func NewHost(config Config, name string, vswitch *vswitch.Switch, reports Reports, metrics *Metrics, logs *logs.Forwarder) *Host {
	h := &Host{config: config, name: name, vswitch: vswitch, reports: reports, metrics: metrics, logs: logs}
	processors := runtime.GOMAXPROCS(0)
	h.checks, h.setups = semaphore.NewWeighted(int64(2*processors)), semaphore.NewWeighted(int64(4*processors))
	h.loads = supervisor.NewLimiter(2 * processors)
	h.problem = h.prepare()
	return h
}

// Version is HAProxy's, or is empty if the host cannot run proxies.
func (h *Host) Version() string { return h.version }

// Problem says why it cannot.
func (h *Host) Problem() error { return h.problem }

func (h *Host) prepare() (err error) {
	if h.config.Program == "" {
		return errors.New("--haproxy is empty")
	}
	if h.config.Program, err = locate(h.config.Program); err != nil {
		return err
	}
	h.config.Keepalived, _ = locate(h.config.Keepalived) // The offer shows whether it is there.
	if h.prlimit, err = locate("prlimit"); err != nil {
		return err
	}
	var files unix.Rlimit
	if err := errors.Join(jail.ForbidCoreDumps(), unix.Getrlimit(unix.RLIMIT_NOFILE, &files)); err != nil {
		return err
	}
	h.descriptors = int(min(files.Max, maxDescriptors))
	possible := haproxy.ConnectionsWith(h.descriptors)
	if possible < 1 {
		return fmt.Errorf("a limit of %d open files is too low", files.Max)
	}
	h.config.Connections, h.config.MostConnections = min(h.config.Connections, possible), possible
	h.prepareLimits()
	if err := keepInMemory(h.config.Directory); err != nil {
		return err
	}
	h.version, err = h.askVersion()
	return err
}

// Connections is how many a proxy takes. It is less than configured if the host lacks open files or memory.
func (h *Host) Connections() int { return h.config.Connections }

func locate(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil && !strings.Contains(program, "/") { // A plain PATH lacks the system's programs.
		path, err = exec.LookPath("/usr/sbin/" + program)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not installed: %w", program, err)
	}
	return filepath.Abs(path)
}

var versionLine = regexp.MustCompile(`version ((\d+)\.(\d+)\S*)`)

// askVersion runs HAProxy in a jail, which also shows that the agent is able to make one.
func (h *Host) askVersion() (string, error) {
	empty := filepath.Join(h.config.Directory, h.name+".empty")
	defer os.Remove(empty)
	if err := cmp.Or(os.MkdirAll(empty, 0o700), os.Chmod(empty, 0o711)); err != nil {
		return "", err
	}
	output, _, err := h.run(context.Background(), h.jail(firstUID-1, empty, messages.Size{}), "-v")
	if err != nil {
		return "", err
	}
	found := versionLine.FindStringSubmatch(output)
	if found == nil {
		return "", fmt.Errorf("%s does not tell its version: %s", h.config.Program, haproxy.Alert(output))
	}
	major, _ := strconv.Atoi(found[2])
	minor, _ := strconv.Atoi(found[3])
	if slices.Compare([]int{major, minor}, []int{2, 6}) < 0 {
		return "", fmt.Errorf("HAProxy %s is older than 2.6", found[1])
	}
	return found[1], nil
}

// limitSetup runs work that holds a thread for most of its time. When an agent starts, all its proxies have such work.
func (h *Host) limitSetup(ctx context.Context, work func() error) error {
	if err := h.setups.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.setups.Release(1)
	return work()
}

// Present lists the proxies of which this host has a directory or a namespace.
func (h *Host) Present() ([]string, error) {
	ids, err := namespace.List(h.namespaceName(""))
	entries, readErr := os.ReadDir(h.config.Directory)
	for _, entry := range entries {
		if id, own := strings.CutPrefix(entry.Name(), h.directoryName("")); own {
			ids = append(ids, id)
		}
	}
	if !errors.Is(readErr, os.ErrNotExist) {
		err = errors.Join(err, readErr)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !messages.ValidID(id) }), err
}

// Both names include the host, since agents in containers of one machine may share /run. The dot
// tells a proxy's namespace from a prober's, because no port's id has one.
func (h *Host) namespaceName(id string) string { return "ovnlb-" + h.name + "@proxy." + id }
func (h *Host) directoryName(id string) string { return h.name + "@" + id }

func (h *Host) directoryPath(id string) string {
	return filepath.Join(h.config.Directory, h.directoryName(id))
}
