package proxy

import (
	"cmp"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"ovnlb/host/cgroup"
	"ovnlb/host/haproxy"
	"ovnlb/host/jail"
	"ovnlb/messages"
)

// stackMiB is what each thread maps, and hardly uses.
const stackMiB = 16

func (h *Host) prepareLimits() {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine) // It fails only for a bad pointer.
	room, usual := &h.config.Room, &h.config.Limits
	room.MemoryMiB = cmp.Or(room.MemoryMiB, int(machine.Totalram*uint64(machine.Unit)>>21))
	room.CPUs = cmp.Or(room.CPUs, float64(runtime.NumCPU()))
	// On a small host, one proxy of the usual size could otherwise leave nothing for the rest.
	*usual = usual.WithMemory(min(usual.MemoryMiB, room.MemoryMiB/2))
	usual.CPUs = min(float64(usual.Threads), room.CPUs)
	if h.cgroup, h.unbounded = cgroup.ForHost(h.name, cgroup.Limits{CPUs: room.CPUs, MemoryMiB: room.MemoryMiB}); h.unbounded == nil {
		h.cgroup.RemoveEmptyChildren(time.Minute)
	}
}

// Offer is what the host has for proxies.
func (h *Host) Offer() messages.Offer {
	offer := messages.Offer{Resources: h.config.Room, Connections: h.config.MostConnections, Label: h.config.Label, Keepalived: h.config.Keepalived != ""}
	if h.unbounded != nil {
		offer.Unbounded = h.unbounded.Error()
	}
	return offer
}

func tasksOf(limits haproxy.Limits) int { return (haproxy.MaxOldWorkers + 8) * limits.Threads }

// jail stops each process short of the cgroup's memory. An allocation that fails then costs only that
// worker's clients, where the kernel might kill any process of the proxy.
func (h *Host) jail(uid uint32, directory string, size messages.Size) jail.Jail {
	limits := h.config.For(size)
	return jail.Jail{
		UID: uid, Directory: directory, Prlimit: h.prlimit, Memory: (limits.MemoryMiB*3/4 + stackMiB*(limits.Threads-1)) << 20,
		Descriptors: h.descriptors, Tasks: tasksOf(limits),
	}
}

// confine puts a proxy's HAProxy into its cgroup, whether it has just been started or was picked up.
func (h *Host) confine(id string, size messages.Size, process *jail.Process) error {
	limits := h.config.For(size)
	err := h.confineTo(id, cgroup.Limits{CPUs: limits.CPUs, MemoryMiB: limits.MemoryMiB, Tasks: tasksOf(limits)}, process)
	if size.MemoryMiB > 0 {
		return err
	}
	// When the proxies' room is full, the kernel would kill the largest, which may be within what its flavor has reserved.
	return errors.Join(err, process.MoveTo(cgroup.KillFirst))
}

func (h *Host) confineTo(name string, limits cgroup.Limits, process *jail.Process) error {
	if h.unbounded != nil {
		return nil //nolint:nilerr // The host has reported that, and a proxy without limits is better than none.
	}
	group := h.cgroup.Child(name)
	if err := group.Set(limits); err != nil {
		return err
	}
	return process.MoveTo(group.Add)
}

// usage is zero on a host that bounds nothing.
func (h *Host) usage(id string) (usage cgroup.Usage) {
	if h.unbounded == nil {
		usage = h.cgroup.Child(id).Usage()
	}
	return usage
}
