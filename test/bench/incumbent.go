package main

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

const (
	probeFlips  = 20
	fillerPorts = 10_000
)

// comparison is the runs of both providers under one load.
type comparison struct {
	ours, theirs []kitRun
	// problem is why the incumbent has no runs.
	problem error
}

// compare lets the providers take turns, so that both meet the same machine.
func (b *bench) compare(l load) comparison {
	c, known := b.comparisons[l]
	for ; !known && len(c.ours) < b.repeats; b.comparisons[l] = c {
		run, err := b.runKit(l)
		require.NoError(b, err, "the conformance kit, with ovnlb")
		if c.ours = append(c.ours, run); c.problem == nil {
			run, c.problem = b.runKit(l, incumbent...)
			c.theirs = append(c.theirs, run)
		}
	}
	return c
}

// times is a row about how many times fewer milliseconds ovnlb takes.
func (c comparison) times(target float64, measure string, figure func(kitRun) float64) row {
	ours, theirs := median(c.ours, figure), median(c.theirs, figure)
	r := atLeast(target, measure, "incumbent %.1f, ovnlb %.1f ms", theirs, ours)
	if c.problem != nil || theirs == 0 || ours == 0 {
		r.measured, r.verdict = c.alone(ours, "ms"), notMeasured
	}
	return r
}

func (c comparison) rate(target float64, measure string) row {
	rate := func(r kitRun) float64 { return r.Rate }
	r := atLeast(target, measure, "ovnlb %.1f, incumbent %.1f a second", median(c.ours, rate), median(c.theirs, rate))
	if c.problem != nil {
		r.measured, r.verdict = c.alone(median(c.ours, rate), "a second"), notMeasured
	}
	return r
}

// count is a row about a figure whose target does not depend on the incumbent.
func (c comparison) count(limit float64, measure string, figure func(kitRun) float64) row {
	ours := median(c.ours, figure)
	r := row{measure, c.alone(ours, "each"), fmt.Sprint("at most ", limit), metIf(ours <= limit)}
	if c.problem == nil {
		r.measured = fmt.Sprintf("incumbent %.2f, ovnlb %.2f", median(c.theirs, figure), ours)
	}
	return r
}

func (c comparison) alone(ours float64, unit string) string {
	if c.problem == nil {
		return fmt.Sprintf("ovnlb %.1f %s; the kit could not time both", ours, unit)
	}
	return fmt.Sprintf("ovnlb %.1f %s; incumbent: %v", ours, unit, c.problem)
}

func (b *bench) wideComparison() comparison {
	return b.compare(load{shape: b.wide, probes: probeFlips})
}

func (b *bench) wideLoad() []row {
	c, name := b.wideComparison(), b.wide.String()
	return []row{
		c.rate(12, name+": operations"),
		c.times(10, name+": call to ACTIVE, p50", func(r kitRun) float64 { return r.ToActive.P50 }),
		c.times(10, name+": call to ACTIVE, p99", func(r kitRun) float64 { return r.ToActive.P99 }),
		c.times(30, name+": CPU per operation", func(r kitRun) float64 { return 1000 * r.PerOperation.CPU }),
	}
}

func (b *bench) deepLoad() []row {
	c, name := b.compare(load{shape: b.deep}), b.deep.String()
	return []row{
		c.rate(20, name+": operations"),
		c.count(5, name+": status records per operation", func(r kitRun) float64 { return r.PerOperation.Records }),
		c.count(1, name+": transactions per operation", func(r kitRun) float64 { return r.PerOperation.Transactions }),
	}
}

func (b *bench) probes() []row {
	return []row{b.wideComparison().times(5, "Service_Monitor to status, p50", func(r kitRun) float64 { return r.ProbeToState.P50 })}
}

func (b *bench) otherPorts() []row {
	without, with := b.wideComparison(), b.compare(load{shape: b.wide, otherPorts: fillerPorts})
	name := fmt.Sprint(fillerPorts, " other ports: ")
	api := func(r kitRun) float64 { return r.APIMiB }
	ours := median(with.ours, func(r kitRun) float64 { return r.daemonMiB })
	theirs := median(with.theirs, func(r kitRun) float64 { return r.AgentMiB })
	memory := atLeast(5, name+"memory", "incumbent's agent %.1f, daemon %.1f MiB", theirs, ours)
	if with.problem != nil || ours == 0 {
		memory.measured, memory.verdict = with.alone(ours, "MiB"), notMeasured
	}
	return []row{
		memory,
		{measure: name + "with the shim's agent", measured: fmt.Sprintf("%.1f MiB", median(with.ours, func(r kitRun) float64 { return r.AgentMiB }))},
		atMost(1.02, name+"octavia-api", "%.1f with, %.1f MiB without", median(with.ours, api), median(without.ours, api)),
	}
}
