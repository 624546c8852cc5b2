package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func requireMemory(bytes uint64) error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	info, err := proc.Meminfo()
	if err == nil && *info.MemAvailableBytes < bytes {
		return fmt.Errorf("this needs %d MiB of memory, and %d are available", bytes>>20, *info.MemAvailableBytes>>20)
	}
	return err
}

// haproxyProcesses lists the masters and the workers. Nothing else here runs as another user than root.
func haproxyProcesses() (pids []int, err error) {
	all, err := procfs.AllProcs()
	for _, process := range all {
		if status, err := process.NewStatus(); err == nil && status.UIDs[0] != 0 {
			pids = append(pids, process.PID)
		}
	}
	return pids, err
}

func countGone(before, after []int) int {
	return len(slices.DeleteFunc(slices.Clone(before), func(pid int) bool { return slices.Contains(after, pid) }))
}

// processorTime reads each process's own clock. The times in /proc have too coarse a unit for an idle process.
func processorTime(pids ...int) (sum time.Duration, err error) {
	for _, pid := range pids {
		var ran unix.Timespec
		err = errors.Join(err, unix.ClockGettime(int32(^pid<<3|2), &ran)) // See clock_getcpuclockid(3).
		sum += time.Duration(ran.Nano())
	}
	return sum, err
}

// megabytes divides each page among the processes that share it.
func megabytes(pids ...int) (sum float64, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		memory, err := process.ProcSMapsRollup()
		if err != nil {
			return 0, err
		}
		sum += float64(memory.Pss) / 1e6
	}
	return sum, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func measureIdle(ctx context.Context, agent int) error {
	if err := pause(ctx, warmUp); err != nil {
		return err
	}
	haproxies, listErr := haproxyProcesses()
	agentBefore, err1 := processorTime(agent)
	haproxyBefore, err2 := processorTime(haproxies...)
	if err := errors.Join(listErr, err1, err2, pause(ctx, *window)); err != nil {
		return err
	}
	agentAfter, err1 := processorTime(agent)
	haproxyAfter, err2 := processorTime(haproxies...)
	agentMB, err3 := megabytes(agent)
	haproxyMB, err4 := megabytes(haproxies...)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	agentCores := (agentAfter - agentBefore).Seconds() / window.Seconds()
	haproxyCores := (haproxyAfter - haproxyBefore).Seconds() / window.Seconds()
	fmt.Printf("idle processor time: %.3f cores, of which the agent has %.3f and HAProxy %.3f\n",
		agentCores+haproxyCores, agentCores, haproxyCores)
	fmt.Printf("idle memory: %.1f MB for each proxy, of which HAProxy has %.1f; the agent has %.0f MB in all\n",
		(agentMB+haproxyMB)/float64(*count), haproxyMB/float64(*count), agentMB)
	return nil
}
