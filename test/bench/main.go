// Command bench measures ovnlb against ovn-octavia-provider, and against the limit that
// ovsdb-server sets. It prints each figure beside its target. Run it from the top of the checkout.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// size is how much work each measurement does.
type size struct {
	// Load balancers and members for the conformance kit.
	wide, deep shape
	// kitPatience bounds one run of the kit.
	kitPatience time.Duration
	// Load balancers in the two clouds.
	small, large int
	// Operations: concurrent member updates, lone ones of each verb, and creates and deletes.
	updates, lone, churn int
	// proxied has the sizes of the clouds with proxies, and idleWindow is how long each is watched idle.
	proxied    []int
	idleWindow time.Duration
}

var (
	quick = size{
		wide: shape{8, 5}, deep: shape{2, 15}, kitPatience: 30 * time.Second,
		small: 200, large: 2_000, updates: 2_000, lone: 40, churn: 6_000,
		proxied: []int{50, 200}, idleWindow: 5 * time.Second,
	}
	// full is the size for which the targets were set.
	full = size{
		wide: shape{50, 5}, deep: shape{2, 200}, kitPatience: 4 * time.Minute,
		small: 1_000, large: 10_000, updates: 6_000, lone: 100, churn: 100_000,
		proxied: []int{50, 500, 5_000}, idleWindow: time.Minute,
	}
)

type bench struct {
	*scope
	size
	repeats                            int
	daemon, baseline, python, profiles string

	comparisons map[load]comparison
	sites       map[siteKind]*site
}

// measurement gives some rows of a table.
type measurement struct {
	name string
	take func(*bench) []row
}

var tables = []struct {
	title        string
	measurements []measurement
}{
	{"Against the incumbent", []measurement{
		{"wide", (*bench).wideLoad}, {"deep", (*bench).deepLoad}, {"probes", (*bench).probes}, {"ports", (*bench).otherPorts},
	}},
	{"Against the limit", []measurement{
		{"updates", (*bench).standaloneUpdates}, {"latency", (*bench).latency}, {"start", (*bench).start},
		{"memory", (*bench).memory}, {"storm", (*bench).storm}, {"batch", (*bench).batch},
		{"churn", (*bench).churning}, {"raft", (*bench).raftUpdates},
		{"election", (*bench).election}, {"restore", (*bench).restore}, {"filters", (*bench).filters},
		{"proxies", (*bench).proxies},
	}},
}

func main() {
	// The stand-ins share the processors with what is measured, so they trade memory for time.
	debug.SetGCPercent(400)
	b, chosen := configure()
	defer b.close()
	b.closeOnInterrupt()

	fmt.Printf("%d processors, load average %s, medians of %d runs\n", runtime.NumCPU(), loadAverage(b), b.repeats)
	for _, table := range tables {
		var rows []row
		for _, m := range table.measurements {
			if slices.Contains(chosen, m.name) {
				progress("measuring %s", m.name)
				taken := m.take(b)
				for _, r := range taken { // so that a later failure does not lose them
					progress("  %s: %s", strings.TrimSpace(r.measure), r.measured)
				}
				rows = append(rows, taken...)
			}
		}
		printTable(os.Stdout, table.title, rows)
	}
	if b.updates != full.updates {
		fmt.Println("\nThis was the quick size. The targets were set for -full.")
	}
}

func configure() (b *bench, chosen []string) {
	var names []string
	for _, table := range tables {
		for _, m := range table.measurements {
			names = append(names, m.name)
		}
	}
	b = &bench{scope: new(scope), size: quick, comparisons: map[load]comparison{}, sites: map[siteKind]*site{}}
	wantFull := flag.Bool("full", false, "measure at the size for which the targets were set")
	only := flag.String("only", strings.Join(names, ","), "the measurements to take")
	flag.IntVar(&b.repeats, "repeats", 3, "runs behind each median")
	flag.StringVar(&b.daemon, "daemon", "bin/ovnlb", "the binary to measure, which must be named ovnlb")
	flag.StringVar(&b.baseline, "baseline", "", "another `binary`, with which updates, memory, storm and election take turns")
	large := flag.Int("large", 0, "the `number` of load balancers in the large cloud, in place of the size's own")
	flag.StringVar(&b.python, "python", "/usr/bin/python3", "the interpreter that can import the incumbent")
	flag.StringVar(&b.profiles, "profiles", "", "a `directory` for profiles of the daemon, which updates, raft and memory then take")
	flag.Parse()

	chosen = strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			usage("-only: %q is not among %s", name, strings.Join(names, ", "))
		}
	}
	if b.repeats < 1 {
		usage("-repeats must be at least 1")
	}
	if _, err := os.Stat(b.daemon); err != nil || filepath.Base(b.daemon) != "ovnlb" {
		usage("-daemon: %s is not a file named ovnlb; `make build` makes one", b.daemon)
	}
	var err error
	b.daemon, err = filepath.Abs(b.daemon)
	require.NoError(b, err)
	if *wantFull {
		b.size = full
	}
	if b.large = cmp.Or(*large, b.large); b.large < b.small || b.large%balancersPerNet != 0 {
		usage("-large must be a multiple of %d, and at least %d", balancersPerNet, b.small)
	}
	if _, err := os.Stat(b.baseline); b.baseline != "" && err != nil {
		usage("-baseline: %v", err)
	}
	return b, chosen
}

func usage(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", arguments...)
	os.Exit(2)
}

var began = time.Now()

func progress(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, "%4.0f s  %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, arguments...))
}
