package jail

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// jailed is a process that runs in a jail, where it has a number of its own.
type jailed struct {
	procfs.Proc
	number, parent int
	// memory is the bytes that it has besides its files.
	memory int
}

// Find returns the process that runs in a user's jail under this number, or nil. The first has the
// number 1. A user can have several jails, so an argument that is not empty says which program is meant.
func Find(uid uint32, number int, argument string) (*Process, error) {
	processes, err := processesOf(uid)
	for _, process := range processes {
		if process.number != number {
			continue
		}
		if arguments, _ := process.CmdLine(); argument != "" && !slices.Contains(arguments, argument) {
			continue
		}
		found, err := watch(process.PID, uid, nil)
		if now, _ := inspect(process.PID, uid); errors.Is(err, unix.ESRCH) || err == nil && now.number != number {
			continue // It has just ended.
		}
		return found, err
	}
	return nil, err
}

func processesOf(uid uint32) (found []jailed, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid != 0 {
			if process, is := inspect(pid, uid); is {
				found = append(found, process)
			}
		}
	}
	return found, err
}

func inspect(pid int, uid uint32) (_ jailed, ok bool) {
	var owner unix.Stat_t
	if unix.Stat("/proc/"+strconv.Itoa(pid), &owner) != nil || owner.Uid != uid {
		return jailed{}, false
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return jailed{}, false
	}
	status, statusErr := process.NewStatus()
	stat, statErr := process.Stat()
	if statusErr != nil || statErr != nil || stat.State == "Z" || len(status.NSpids) != 2 {
		return jailed{}, false
	}
	return jailed{process, int(status.NSpids[1]), stat.PPID, int(status.RssAnon)}, true
}
