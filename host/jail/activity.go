package jail

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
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
	for _, process := range p.family() {
		if activity, err := activityOf(process.PID); err == nil {
			found[process.number] = activity
		}
	}
	return found
}

// Memory returns the bytes that the jail's first process and its children have, besides their files.
func (p *Process) Memory() (bytes int) {
	for _, process := range p.family() {
		bytes += process.memory
	}
	return bytes
}

// MoveTo calls move for the jail's first process, and then for the children that it has had by then.
func (p *Process) MoveTo(move func(pid int) error) error {
	err := move(p.pid)
	for _, process := range p.family() {
		err = errors.Join(err, move(process.PID))
	}
	return err
}

// family avoids a search through all processes where it can. That would be slowest just when it is needed most: on
// an overloaded host with hundreds of late HAProxies.
func (p *Process) family() (found []jailed) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.pid))
	if err != nil { // The kernel may be built without that file.
		found, _ = processesOf(p.uid)
	} else {
		for _, text := range append(strings.Fields(string(children)), strconv.Itoa(p.pid)) {
			pid, _ := strconv.Atoi(text)
			if process, is := inspect(pid, p.uid); is {
				found = append(found, process)
			}
		}
	}
	return slices.DeleteFunc(found, func(process jailed) bool { return process.PID != p.pid && process.parent != p.pid })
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
