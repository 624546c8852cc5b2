// Package cgroup bounds the processor time, memory and processes of proxies.
//
// It writes to the kernel's files itself, in a tree beside systemd's. Before version 254, systemd cannot restart a
// unit while a cgroup that it has delegated to it is in use, and an agent in a container has no systemd to ask.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/prometheus/procfs"
)

const (
	mountPoint = "/sys/fs/cgroup"
	top        = "ovnlb"
	// period is the time over which processor time is counted, in microseconds.
	period = 100_000
)

// Limits hold for a group and all below it. Tasks may be zero for no limit.
type Limits struct {
	CPUs             float64
	MemoryMiB, Tasks int
}

// Group is a cgroup, which need not exist yet.
type Group struct {
	// paths has its directory for each controller. Under cgroup v2 they are all the same.
	paths   map[string]string
	unified bool
}

var controllers = []string{"cpu", "cpuacct", "memory", "pids"}

// ForHost makes the group that holds all of one agent's proxies.
//
// Under cgroup v2 that is /ovnlb/HOST, where it outlives the agent's unit or container. Under v1 it is below the agent's
// own cgroups, so that a limit which someone has put on those holds for the proxies too.
func ForHost(host string, limits Limits) (Group, error) {
	root, err := findRoot()
	if err != nil {
		return Group{}, err
	}
	all := root.Child(top)
	group := all.Child(host)
	if err := cmp.Or(root.enableBelow(), all.make(), all.enableBelow(), group.make(), group.enableBelow(), group.Set(limits)); err != nil {
		return Group{}, err
	}
	return group, nil
}

// RemoveHost removes those of an agent's groups that have no process.
func RemoveHost(host string) {
	if root, err := findRoot(); err == nil {
		root.Child(top).Child(host).RemoveEmptyChildren(0)
		_, _ = root.Child(top).Child(host).Remove(), root.Child(top).Remove()
	}
}

func findRoot() (Group, error) {
	var mounted unix.Statfs_t
	if err := unix.Statfs(mountPoint, &mounted); err != nil {
		return Group{}, fmt.Errorf("%s: %w", mountPoint, err)
	}
	root := Group{paths: map[string]string{}, unified: mounted.Type == unix.CGROUP2_SUPER_MAGIC}
	self, err := procfs.Self()
	if err != nil {
		return Group{}, err
	}
	own, err := self.Cgroups()
	for _, controller := range controllers {
		root.paths[controller] = mountPoint
		for _, hierarchy := range own {
			if !root.unified && slices.Contains(hierarchy.Controllers, controller) {
				root.paths[controller] = filepath.Join(mountPoint, controller, hierarchy.Path)
			}
		}
		if !root.unified && root.paths[controller] == mountPoint {
			return Group{}, cmp.Or(err, fmt.Errorf("the kernel offers no %s controller", controller))
		}
	}
	return root, nil
}

func (g Group) Child(name string) Group {
	child := Group{paths: map[string]string{}, unified: g.unified}
	for controller, path := range g.paths {
		child.paths[controller] = filepath.Join(path, name)
	}
	return child
}

func (g Group) make() (err error) {
	for _, path := range g.paths {
		if problem := os.Mkdir(path, 0o755); !errors.Is(problem, fs.ErrExist) {
			err = cmp.Or(err, problem)
		}
	}
	return err
}

func (g Group) enableBelow() error {
	if !g.unified {
		return nil
	}
	return g.write("cpu", "cgroup.subtree_control", "+cpu +memory +pids")
}

func (g Group) write(controller, file string, value any) error {
	f, err := os.OpenFile(filepath.Join(g.paths[controller], file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = fmt.Fprint(f, value)
	return err
}

// Set makes the group if need be. When processors are short, each group gets time in proportion to its limit.
func (g Group) Set(limits Limits) error {
	quota, bytes, tasks := int(limits.CPUs*period), limits.MemoryMiB<<20, "max"
	if limits.Tasks > 0 {
		tasks = strconv.Itoa(limits.Tasks)
	}
	if err := cmp.Or(g.make(), g.write("pids", "pids.max", tasks)); err != nil {
		return err
	}
	if !g.unified {
		return cmp.Or(g.write("cpu", "cpu.cfs_quota_us", quota), g.write("cpu", "cpu.shares", int(1024*limits.CPUs)),
			g.write("memory", "memory.limit_in_bytes", bytes), g.write("memory", "memory.swappiness", 0))
	}
	_ = g.write("memory", "memory.swap.max", 0) // A kernel without swap lacks the file.
	return cmp.Or(g.write("cpu", "cpu.max", fmt.Sprint(quota, " ", period)),
		g.write("cpu", "cpu.weight", min(int(100*limits.CPUs), 10_000)), g.write("memory", "memory.max", bytes))
}

// Add moves a process into the group, unless it has ended. Its later children start there.
func (g Group) Add(pid int) (err error) {
	for controller := range g.paths {
		if problem := g.write(controller, "cgroup.procs", pid); !errors.Is(problem, unix.ESRCH) {
			err = cmp.Or(err, problem)
		}
	}
	return err
}

// Remove fails while the group has a process or a child.
func (g Group) Remove() (err error) {
	for _, path := range g.paths {
		if problem := unix.Rmdir(path); !errors.Is(problem, unix.ENOENT) {
			err = cmp.Or(err, os.NewSyscallError("removing "+path, problem))
		}
	}
	return err
}

// RemoveEmptyChildren leaves those that are younger than some age, since a process may be about to join them.
func (g Group) RemoveEmptyChildren(age time.Duration) {
	entries, _ := os.ReadDir(g.paths["pids"]) // There is nothing to remove then.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.IsDir() && time.Since(info.ModTime()) >= age {
			_ = g.Child(entry.Name()).Remove() // The kernel keeps those that are in use.
		}
	}
}

// Usage is zero for whatever cannot be read.
type Usage struct {
	// CPU is the processor time so far, and Kills counts the processes that were killed for lack of memory.
	CPU   time.Duration
	Kills int
	// Memory is in bytes, and leaves out the cache of files.
	Memory int
}

func (g Group) Usage() Usage {
	if !g.unified {
		return Usage{
			CPU: time.Duration(g.read("cpuacct", "cpuacct.usage")[""]), Kills: g.read("memory", "memory.oom_control")["oom_kill"],
			Memory: g.read("memory", "memory.stat")["rss"],
		}
	}
	memory := g.read("memory", "memory.stat")
	return Usage{
		CPU: time.Duration(g.read("cpu", "cpu.stat")["usage_usec"]) * time.Microsecond, Kills: g.read("memory", "memory.events")["oom_kill"],
		Memory: memory["anon"] + memory["sock"] + memory["slab_unreclaimable"],
	}
}

// read returns a file's numbers by their names. A number that stands alone has the empty name.
func (g Group) read(controller, file string) map[string]int {
	text, _ := os.ReadFile(filepath.Join(g.paths[controller], file))
	numbers := map[string]int{}
	for line := range strings.Lines(string(text)) {
		at := strings.LastIndexByte(line, ' ') + 1
		numbers[strings.TrimSpace(line[:at])], _ = strconv.Atoi(strings.TrimSpace(line[at:]))
	}
	return numbers
}
