// Command proxies measures one real host agent with many real HAProxies: what they cost when idle, and how long they
// take to be picked up after a restart of the agent and to start after a reboot. It runs in network, mount and process
// namespaces of its own, and stands in for the daemon, ovn-controller, the gateways and the peers. It needs root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"ovnlb/channel"
	"ovnlb/test/bench/agent/sandbox"
)

const (
	hostName = "bench"
	// warmUp is longer than the agent takes to find that a proxy has no clients.
	warmUp = 35 * time.Second
	// memoryNeeded is a generous guess for one proxy, with its namespace and devices.
	memoryNeeded = 20 << 20
)

var (
	program = flag.String("ovnlb", "bin/ovnlb", "the program to measure")
	count   = flag.Int("proxies", 500, "how many proxies to run, at most 4,000")
	window  = flag.Duration("for", time.Minute, "how long to measure the idle proxies")
	limit   = flag.Duration("limit", 20*time.Minute, "how long the whole run may take")
	logFile = flag.String("log", os.DevNull, "the `file` for the agent's log")
)

func main() {
	flag.Parse()
	if err := sandbox.Run(measure); err != nil {
		log.Fatal(err)
	}
}

func measure() error {
	if *count < 1 || *count > 4000 {
		return errors.New("-proxies must be from 1 to 4,000")
	}
	if err := requireMemory(uint64(*count) * memoryNeeded); err != nil {
		return err
	}
	ctx, stop := context.WithTimeoutCause(context.Background(), *limit, errors.New("out of time"))
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := buildSite(ctx, fail); err != nil {
		return err
	}
	daemon, err := newDaemon()
	if err != nil {
		return err
	}

	// A host that has rebooted has no namespaces and an empty tmpfs, as this one has.
	first, err := startAgent(ctx, daemon, "started after a reboot")
	if err != nil {
		return err
	}
	go probeHealthPorts(ctx)
	downs := first.downs.Load()
	if err := measureIdle(ctx, first.cmd.Process.Pid); err != nil {
		return err
	}
	before, err := haproxyProcesses()
	downs = first.downs.Load() - downs
	if err := errors.Join(err, first.stop()); err != nil {
		return err
	}
	second, err := startAgent(ctx, daemon, "picked up after a restart")
	if err != nil {
		return err
	}
	after, err := haproxyProcesses()
	if err := errors.Join(err, second.stop()); err != nil {
		return err
	}
	downs += second.downs.Load()
	replaced := countGone(before, after)
	fmt.Printf("%d healthy proxies were reported down, and %d of %d processes were replaced\n", downs, replaced, len(before))
	if downs > 0 || replaced > 0 {
		return errors.New("the agent disturbed a healthy proxy")
	}
	return nil
}

// agent is one run of the agent.
type agent struct {
	cmd *exec.Cmd
	*session
}

// startAgent returns once every proxy is up.
func startAgent(ctx context.Context, daemon *daemon, what string) (*agent, error) {
	output, err := os.OpenFile(*logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := exec.CommandContext(ctx, *program, "host-agent", "--daemon", daemon.listener.Addr().String(),
		"--tls-file", filepath.Join(sandbox.Directory, channel.AgentFile(hostName)), "--ovsdb", sandbox.Endpoint,
		"--state-directory", filepath.Join(sandbox.Directory, "proxies"))
	cmd.Stderr = output
	began, s := time.Now(), newSession()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- daemon.talk(ctx, s) }()
	select {
	case <-s.allUp:
		fmt.Printf("%d proxies %s in %.1f s\n", *count, what, time.Since(began).Seconds())
		return &agent{cmd, s}, nil
	case err := <-ended:
		return nil, fmt.Errorf("talking to the agent: %w", err)
	case <-ctx.Done():
		return nil, fmt.Errorf("%d of %d proxies are up: %w", s.up.Load(), *count, context.Cause(ctx))
	}
}

func (a *agent) stop() error {
	return errors.Join(a.cmd.Process.Signal(syscall.SIGTERM), a.cmd.Wait())
}
