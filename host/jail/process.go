package jail

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxOutput is how much of a program's latest output is kept.
const maxOutput = 16 << 10

// Process is the first one in a jail. It is held by a descriptor, so a signal never hits a stranger
// that has come to have its number.
type Process struct {
	handle *os.File
	pid    int
	uid    uint32
	ended  chan struct{}
	// exitCode is set before ended is closed.
	exitCode int

	mu     sync.Mutex
	output []byte
}

// watch takes over the output, which is nil for a process that an earlier run started.
func watch(pid int, uid uint32, output *os.File) (*Process, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		if output != nil {
			err = errors.Join(err, unix.Kill(pid, unix.SIGKILL), output.Close())
		}
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	p := &Process{handle: os.NewFile(uintptr(fd), "process"), pid: pid, uid: uid, ended: make(chan struct{}), exitCode: -1}
	go func() {
		defer close(p.ended)
		defer p.handle.Close()
		if output != nil {
			defer output.Close()
			_, _ = io.CopyBuffer(tail{p}, struct{ io.Reader }{output}, make([]byte, 512)) // It ends with the jail.
		}
		p.awaitExit()
		var status unix.WaitStatus
		if output != nil {
			if _, err := unix.Wait4(pid, &status, 0, nil); err == nil {
				p.exitCode = status.ExitStatus()
			}
		}
	}()
	return p, nil
}

// awaitExit holds no thread meanwhile.
func (p *Process) awaitExit() {
	raw, _ := p.handle.SyscallConn() // Both calls fail only for a file that is closed.
	_ = raw.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready > 0
			}
		}
	})
}

type tail struct{ *Process }

func (t tail) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.output = append(t.output, text...)
	t.output = t.output[max(0, len(t.output)-maxOutput):]
	return len(text), nil
}

// TakeOutput returns what the program has printed since the last call.
func (p *Process) TakeOutput() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := string(p.output)
	p.output = nil
	return text
}

// Ended is closed once nothing runs in the jail any more.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// ExitCode waits for the end. It is -1 if a signal ended the process, or if an earlier run started it.
func (p *Process) ExitCode() int {
	<-p.ended
	return p.exitCode
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) (err error) {
	raw, _ := p.handle.SyscallConn()
	_ = raw.Control(func(fd uintptr) { err = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return os.NewSyscallError("kill", err)
}
