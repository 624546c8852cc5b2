package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// shape is a number of load balancers, and of members in each.
type shape struct{ balancers, members int }

func (s shape) String() string { return fmt.Sprintf("%d x %d", s.balancers, s.members) }

// load is what the conformance kit's bench is asked to do.
type load struct {
	shape
	otherPorts, probes int
}

// kitRun is what it answers.
type kitRun struct {
	Rate         float64     `json:"ops_per_s"`
	ToActive     percentiles `json:"call_to_active_ms"`
	ProbeToState percentiles `json:"probe_to_status_ms"`
	PerOperation struct {
		CPU          float64 `json:"cpu_s"`
		Records      float64 `json:"status_records"`
		Transactions float64 `json:"nb_transactions"`
	} `json:"per_operation"`
	AgentMiB float64 `json:"agent_rss_mib"`
	APIMiB   float64 `json:"api_rss_mib"`
	// daemonMiB is the peak of the daemon alone. AgentMiB includes the interpreter that starts it.
	daemonMiB float64
}

type percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

var incumbent = []string{"--driver", "conformance.incumbent:OvnProviderDriver", "--agent", "conformance.incumbent:OvnProviderAgent"}

// runKit measures ovnlb, or the provider that the arguments name.
func (b *bench) runKit(l load, provider ...string) (run kitRun, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), b.kitPatience)
	defer cancel()
	b.Cleanup(cancel)
	kit := exec.CommandContext(ctx, b.python, append([]string{
		"-m", "conformance", "bench", "--concurrency", "4",
		"--load-balancers", strconv.Itoa(l.balancers), "--members", strconv.Itoa(l.members),
		"--filler-ports", strconv.Itoa(l.otherPorts), "--probes", strconv.Itoa(l.probes),
	}, provider...)...)
	kit.Env = append(os.Environ(), prepend("PATH", filepath.Dir(b.daemon)), prepend("PYTHONPATH", "test", "octavia/shim"))
	kit.Cancel = func() error { return kit.Process.Signal(syscall.SIGTERM) } // so that it stops its servers
	var output, complaints bytes.Buffer
	kit.Stdout, kit.Stderr = &output, &complaints
	if err := kit.Start(); err != nil {
		return run, err
	}
	peak := make(chan float64, 1)
	go func() { peak <- watchDaemon(ctx, kit.Process.Pid) }()

	switch err = kit.Wait(); {
	case ctx.Err() != nil:
		return run, fmt.Errorf("not finished in %s", b.kitPatience)
	case err != nil:
		lines := strings.Split(strings.TrimSpace(output.String()+complaints.String()), "\n")
		return run, fmt.Errorf("%w: %.100s", err, lines[len(lines)-1])
	}
	cancel()
	run.daemonMiB = <-peak
	return run, json.Unmarshal(output.Bytes(), &run)
}

// watchDaemon returns the peak resident size of the daemon that the kit runs, if it runs one.
func watchDaemon(ctx context.Context, kit int) (peak float64) {
	for pid := 0; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if pid == 0 {
			pid = descendant(kit, "ovnlb")
		} else if _, seen, err := resident(pid); err == nil {
			peak = max(peak, seen)
		}
	}
	return peak
}

// prepend puts directories in front of those in an environment variable.
func prepend(variable string, directories ...string) string {
	return variable + "=" + strings.Join(append(directories, filepath.SplitList(os.Getenv(variable))...), ":")
}
