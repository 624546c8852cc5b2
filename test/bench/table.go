package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// row is one line of a table. One without a target only explains its neighbours.
type row struct {
	measure, measured, target string
	verdict                   verdict
}

type verdict string

const notMeasured verdict = "not measured"

func metIf(met bool) verdict {
	if met {
		return "met"
	}
	return "MISSED"
}

// atLeast is a row about how many times larger a figure is than its reference. The format shows both.
func atLeast(target float64, measure, format string, figure, reference float64) row {
	r := ratio(measure, format, figure, reference)
	r.target, r.verdict = fmt.Sprintf("at least %.3gx", target), metIf(figure/reference >= target)
	return r
}

func atMost(target float64, measure, format string, figure, reference float64) row {
	r := ratio(measure, format, figure, reference)
	r.target, r.verdict = fmt.Sprintf("at most %.3gx", target), metIf(figure/reference <= target)
	return r
}

func ratio(measure, format string, figure, reference float64) row {
	return row{measure: measure, measured: fmt.Sprintf(format+": %.3gx", figure, reference, figure/reference)}
}

func printTable(to io.Writer, title string, rows []row) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(to, "\n%s\n\n", title)
	out := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	defer out.Flush()
	for _, r := range append([]row{{"MEASURE", "MEASURED", "TARGET", ""}}, rows...) {
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", r.measure, r.measured, r.target, r.verdict)
	}
}

// median is that of one figure over several runs.
func median[Run any](runs []Run, figure func(Run) float64) float64 {
	figures := make([]float64, len(runs))
	for i, run := range runs {
		figures[i] = figure(run)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func itself(figure float64) float64 { return figure }

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
