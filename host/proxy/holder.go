package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ovnlb/host/cgroup"
	"ovnlb/host/forward"
	"ovnlb/host/haproxy"
	"ovnlb/host/jail"
	"ovnlb/host/keepalived"
	"ovnlb/host/namespace"
	"ovnlb/host/proxy/life"
)

// keepalived has a user, a directory and a cgroup of its own. It has capabilities that HAProxy must not get at, and a
// busy HAProxy must not keep it from being heard.
const holderDirectory, holderSuffix = "keepalived", ".keepalived"

// loadedFile is a copy of the configuration that keepalived was last told to read. It shows that a reload is still due.
const loadedFile = "loaded.conf"

var holderLimits = cgroup.Limits{CPUs: 0.5, MemoryMiB: 64, Tasks: 8}

func holderUID(d *directory) uint32 { return d.uid + uidCount }

// holder is one round of work on a proxy's keepalived.
type holder struct {
	host    *Host
	proxyID string
	files   *directory
	space   *namespace.Namespace
	// process is nil until it has been found or started.
	process *jail.Process
	// amphora is the one that the kernel passes connections on to. It is nil while that is not known.
	amphora *netip.Addr
}

func (a *actor) hold(e life.Hold) {
	h := &holder{a.host, a.id, &directory{path: filepath.Join(a.directory.path, holderDirectory), uid: holderUID(a.directory)}, a.space, a.keepalived, a.amphora}
	device := a.newWiring().deviceName
	a.beginThen(func(context.Context) func() life.Event {
		var result life.Held
		if e.Proxy == nil {
			result.Err = h.stop()
		} else if err := h.passOn(e.Proxy.Handover.Amphora); err != nil {
			result.Err = fmt.Errorf("passing connections on to the amphora: %w", err)
		} else if result.Err = h.run(keepalived.Config(*e.Proxy, jail.WorkingDirectory, device), e.Rank); result.Err == nil {
			result.Holds, result.Err = h.space.Has(e.Proxy.Ports[0].Held[0].Addr())
		}
		return func() life.Event {
			a.keepalived, a.amphora = h.process, h.amphora
			return result
		}
	})
}

// passOn comes before keepalived is run, since the first packets after the VIP has moved are of the amphora's connections.
func (h *holder) passOn(amphora netip.Addr) error {
	if h.amphora != nil && *h.amphora == amphora {
		return nil
	}
	// A host without nftables has no such rules to remove, and can still hold VIPs.
	if err := forward.PassOn(h.space, amphora); err != nil && amphora.IsValid() {
		return err
	}
	h.amphora = &amphora
	return nil
}

func (h *holder) stop() error {
	h.process = nil
	if err := killAll(h.files.uid, ""); err != nil {
		return err
	}
	return errors.Join(h.space.DropHeld(), os.RemoveAll(h.files.path))
}

func (h *holder) run(config string, rank keepalived.Rank) (err error) {
	if h.process == nil {
		if err := h.pickUp(); err != nil {
			return err
		}
	}
	if !h.files.holds(keepalived.ConfigFile, config, forJail) {
		err = cmp.Or(h.files.restore(), h.files.write(keepalived.ConfigFile, config, forJail))
	}
	if err = cmp.Or(err, h.files.write(keepalived.RankFile, fmt.Sprintln(rank), forJail)); err != nil {
		return err
	}
	if h.process == nil {
		err = h.start()
	} else if err = h.checkRunning(); err == nil && !h.files.holds(loadedFile, config, forJail) {
		err = h.process.Signal(syscall.SIGHUP)
	}
	if err != nil {
		return err
	}
	return h.files.write(loadedFile, config, forJail)
}

// pickUp confines what it finds, since an earlier agent may have died before it could.
func (h *holder) pickUp() error {
	found, err := jail.Find(h.files.uid, 1, "")
	if found != nil && err == nil {
		if err = h.confine(found); err == nil {
			h.process = found
		}
	}
	return err
}

func (h *holder) confine(process *jail.Process) error {
	return h.host.confineTo(h.proxyID+holderSuffix, holderLimits, process)
}

func (h *holder) checkRunning() error {
	select {
	case <-h.process.Ended():
		lines := strings.Split(strings.TrimSpace(h.process.TakeOutput()), "\n")
		h.process = nil
		return errors.Join(fmt.Errorf("keepalived has exited: %.250q", strings.Join(lines[max(0, len(lines)-2):], "; ")), h.space.DropHeld())
	default:
		return nil
	}
}

func (h *holder) start() (err error) {
	if h.host.config.Keepalived == "" {
		return errors.New("this host has no keepalived, which a VIP with no router needs")
	}
	// An earlier one has left its process numbers there, which a new jail gives out again.
	if err := cmp.Or(os.RemoveAll(filepath.Join(h.files.path, haproxy.SocketDirectory)), h.files.restore(), h.space.DropHeld()); err != nil {
		return err
	}
	cell := jail.Jail{
		UID: h.files.uid, Directory: h.files.path, Run: haproxy.SocketDirectory, Network: h.space, Prlimit: h.host.prlimit,
		Memory: holderLimits.MemoryMiB << 20, Descriptors: 1024, Tasks: holderLimits.Tasks, FileSize: 4096,
		Capabilities: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_RAW},
	}
	if h.process, err = cell.Start(h.host.config.Keepalived, keepalived.Arguments(jail.WorkingDirectory)...); err != nil {
		return err
	}
	if err := h.confine(h.process); err != nil {
		return errors.Join(fmt.Errorf("setting keepalived's limits: %w", err), h.stop())
	}
	return nil
}
