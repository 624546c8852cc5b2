// Command agent measures one real host agent. It runs in network and mount namespaces of its own,
// and stands in for the daemon, for ovn-controller and for the members. It needs root.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/test/bench/agent/sandbox"
)

var (
	program  = flag.String("ovnlb", "bin/ovnlb", "the program to measure")
	subnets  = flag.Int("subnets", 500, "how many subnets to probe, each with 20 members")
	interval = flag.Int("interval", 5, "seconds between a member's probes")
	window   = flag.Duration("for", time.Minute, "how long to measure")
)

func main() {
	flag.Parse()
	if err := sandbox.Run(measure); err != nil {
		log.Fatal(err)
	}
}

// daemon counts what the agent reports.
type daemon struct{ passing, failures, discarded atomic.Int64 }

func (d *daemon) serve(ctx context.Context, listener net.Listener, identity *channel.Identity) error {
	raw, err := listener.Accept()
	if err != nil {
		return err
	}
	conn, err := channel.Accept(ctx, raw, identity)
	if err != nil {
		return err
	}
	go func() {
		for _, order := range orders() {
			_ = conn.Send(order) // A failure ends the reading too.
		}
		for conn.Send(messages.AgentOrder{}) == nil {
			time.Sleep(messages.HeartbeatInterval)
		}
	}()
	passed := map[string]bool{}
	for {
		var report messages.AgentReport
		if err := conn.Receive(&report); err != nil {
			return err
		}
		for _, result := range report.Results {
			if result.State == messages.ProbePassing {
				passed[result.MemberID] = true
			}
			if result.State != messages.ProbePassing && result.State != messages.ProbePending {
				d.failures.Add(1)
			} else if result.Detail != "" && result.Detail != "HTTP 200" {
				d.discarded.Add(1)
			}
		}
		d.passing.Store(int64(len(passed)))
	}
}

func measure() error {
	ctx, stop := context.WithTimeoutCause(context.Background(), *window+10*time.Minute, errors.New("out of time"))
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	site, err := newSite(ctx, fail)
	if err != nil {
		return err
	}
	_, issueErr := channel.Issue(sandbox.Directory, []string{"bench"})
	identity, loadErr := channel.Load(filepath.Join(sandbox.Directory, channel.DaemonFile))
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := cmp.Or(issueErr, loadErr, listenErr); err != nil {
		return err
	}
	var d daemon
	go func() { fail(d.serve(ctx, listener, identity)) }()
	agent := exec.CommandContext(ctx, *program, "host-agent", "--daemon", listener.Addr().String(),
		"--tls-file", filepath.Join(sandbox.Directory, channel.AgentFile("bench")), "--ovsdb", sandbox.Endpoint)
	if err := agent.Start(); err != nil {
		return err
	}
	began, members := time.Now(), int64(*subnets*membersPerSubnet)
	for d.passing.Load() < members && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	fmt.Printf("%d of %d members in %d subnets passed within %.1f s\n",
		d.passing.Load(), members, *subnets, time.Since(began).Seconds())
	if err := observe(ctx, agent.Process.Pid, site); err != nil {
		return err
	}
	fmt.Printf("since the start: %d false failures, %d probes discarded\n", d.failures.Load(), d.discarded.Load())
	if d.failures.Load() > 0 {
		return errors.New("a healthy member failed a probe")
	}
	return nil
}

func observe(ctx context.Context, pid int, site *site) error {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	before, beforeErr := process.Stat()
	answered := site.answered.Load()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(*window):
	}
	after, afterErr := process.Stat()
	status, statusErr := process.NewStatus()
	fmt.Printf("%.0f probes a second, %.3f cores, %.0f MiB at the peak, %d threads\n",
		float64(site.answered.Load()-answered)/window.Seconds(), (after.CPUTime()-before.CPUTime())/window.Seconds(),
		float64(status.VmHWM)/(1<<20), after.NumThreads)
	return errors.Join(beforeErr, afterErr, statusErr)
}
