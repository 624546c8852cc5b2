// Package jail runs a program that handles tenants' bytes. The program has a user, a root directory,
// and process and IPC namespaces of its own, and no capabilities unless it is given some. It outlives the agent.
package jail

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Network is a network namespace.
type Network interface {
	// Enter moves the calling thread there.
	Enter() error
}

// Jail describes what a program gets.
type Jail struct {
	// UID is its user and its only group.
	UID uint32
	// Directory is its working directory. Besides that, it sees only the system's programs and libraries.
	Directory string
	// Run, unless it is empty, is a subdirectory of that which it also sees as /run.
	Run string
	// Network is nil for a program that needs none.
	Network Network
	// Prlimit is the path of util-linux's prlimit, which sets the limits just before the program starts.
	Prlimit string
	// Memory is in bytes. It and Descriptors hold for each process, and Tasks for all of them together.
	Memory, Descriptors, Tasks int
	// FileSize is the bytes that a file which it writes may have.
	FileSize     int
	Capabilities []uintptr
}

// Start runs a program, given by its absolute path, as the first process of a new namespace. When that
// process ends, the kernel therefore ends all that it has started.
func (j Jail) Start(program string, arguments ...string) (*Process, error) {
	var ends [2]int
	// The program must never wait for an agent that is not reading.
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(ends[1])
	output := os.NewFile(uintptr(ends[0]), "output")
	command := append([]string{
		j.Prlimit, fmt.Sprint("--data=", j.Memory), fmt.Sprint("--nofile=", j.Descriptors),
		fmt.Sprint("--nproc=", j.Tasks), fmt.Sprint("--fsize=", j.FileSize), "--", program,
	}, arguments...)
	var pid int
	err := onSpareThread(func() (err error) {
		if err := j.confine(program); err != nil {
			return err
		}
		pid, err = j.spawn(command, ends[1])
		return err
	})
	if err != nil {
		output.Close()
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	return watch(pid, j.UID, output)
}

// confine changes only the calling thread. A process that the thread starts inherits all of it.
func (j Jail) confine(program string) error {
	flags := unix.CLONE_NEWNS
	if j.Network == nil {
		flags |= unix.CLONE_NEWNET
	} else if err := j.Network.Enter(); err != nil {
		return err
	}
	if err := unix.Unshare(flags); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := changeRoot(j.Directory, j.Run, program, j.Prlimit); err != nil {
		return fmt.Errorf("making its root directory: %w", err)
	}
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(j.Capabilities, capability) {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) { // That was the last one that the kernel knows.
			return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		} else if err != nil {
			return fmt.Errorf("giving up capabilities: %w", err)
		}
	}
}

func (j Jail) spawn(command []string, output int) (pid int, err error) {
	null, err := unix.Open(innerRoot+os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("open", err)
	}
	defer unix.Close(null)
	return syscall.ForkExec(command[0], command, &syscall.ProcAttr{
		Dir: WorkingDirectory, Files: []uintptr{uintptr(null), uintptr(output), uintptr(output)},
		Sys: &syscall.SysProcAttr{
			Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
			Chroot: innerRoot, Credential: &syscall.Credential{Uid: j.UID, Gid: j.UID}, AmbientCaps: j.Capabilities,
		},
	})
}

// onSpareThread runs work on a thread that ends afterwards, and so takes the work's changes with it.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread cannot end, and stands for the whole process in /proc. Holding it forces another.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(work)
	}()
	return <-done
}

// ForbidCoreDumps keeps the memory of this process, and of all that it starts, off the disk. A limit
// of one byte does that even where dumps go to a program, for which the kernel ignores a limit of zero.
func ForbidCoreDumps() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_CORE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	one := min(limit.Max, 1)
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: one, Max: one}))
}
