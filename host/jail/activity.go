package jail

import (
	"errors"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Activity is what the kernel says about a process. It tells a slow one from one that will never go on.
type Activity struct {
	// Ran is all the processor time that it has had.
	Ran time.Duration
	// Runnable means that a thread has a processor or waits for one, and Blocked that one waits in the
	// kernel, as for a disk. Stopped means that a signal or a debugger holds the process.
	Runnable, Blocked, Stopped bool
}

// Activities describes the jail's first process and its children, by their numbers in the jail.
// It leaves out those that cannot be read, as happens when they have just ended.
func (p *Process) Activities() map[int]Activity {
	found := map[int]Activity{}
	processes, _ := processesOf(p.uid)
	for _, process := range processes {
		if process.PID == p.pid || process.parent == p.pid {
			if activity, err := activityOf(process.PID); err == nil {
				found[process.number] = activity
			}
		}
	}
	return found
}

func activityOf(pid int) (Activity, error) {
	// This is the id that clock_getcpuclockid(3) gives. That clock is far finer than the times in /proc.
	clock := int32(^pid<<3 | 2)
	var ran unix.Timespec
	threads, err := procfs.AllThreads(pid)
	if err := errors.Join(err, unix.ClockGettime(clock, &ran)); err != nil {
		return Activity{}, err
	}
	activity := Activity{Ran: time.Duration(ran.Nano())}
	for _, thread := range threads {
		switch stat, _ := thread.Stat(); stat.State {
		case "R":
			activity.Runnable = true
		case "D":
			activity.Blocked = true
		case "T", "t":
			activity.Stopped = true
		}
	}
	return activity, nil
}
