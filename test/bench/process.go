package main

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const mebibyte = 1 << 20

// cpuTime is what these processes have used so far. Unlike /proc, their clocks count nanoseconds.
func cpuTime(t require.TestingT, pids ...int) (total time.Duration) {
	for _, pid := range pids {
		var used unix.Timespec
		clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
		require.NoError(t, unix.ClockGettime(clock, &used))
		total += time.Duration(used.Nano())
	}
	return total
}

// resident returns a process's resident size in MiB, now and at its highest.
func resident(pid int) (now, peak float64, err error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmRSS) / mebibyte, float64(status.VmHWM) / mebibyte, err
}

// descendant finds a process by name under another. It returns zero if there is none.
func descendant(root int, name string) int {
	processes, _ := procfs.AllProcs() // without them, none is found
	stats := map[int]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			stats[stat.PID] = stat
		}
	}
	for pid, stat := range stats {
		for parent := stat.PPID; stat.Comm == name && parent != 0; parent = stats[parent].PPID {
			if parent == root {
				return pid
			}
		}
	}
	return 0
}

func loadAverage(t require.TestingT) string {
	proc, err := procfs.NewDefaultFS()
	require.NoError(t, err)
	load, err := proc.LoadAvg()
	require.NoError(t, err)
	return fmt.Sprintf("%.2f", load.Load1)
}
