package main

import (
	"fmt"
	"strings"

	"ovnlb/ovn/lb/explain"
)

// describeRecent returns a line with a member's figures, and one for each way in which it stands out.
func describeRecent(r *explain.Recent) (lines []string) {
	switch {
	case r == nil:
		return nil
	case r.Unknown:
		return []string{"recent requests: unknown, because no proxy has answered"}
	}
	unit, verb := "connection", "connect"
	if r.HTTP {
		unit, verb = "request", "answer"
	}
	text := fmt.Sprintf("last %d s: %s, %s, %d queued, %d in progress", r.Seconds, counted(r.Requests, unit), counted(r.Errors, "error"), r.Queued, r.Active)
	if r.Requests > 0 {
		text += fmt.Sprintf(", %.0f ms to %s", r.Milliseconds, verb)
	}
	if len(r.Missing) > 0 {
		text += "; without the proxy on " + strings.Join(r.Missing, " or ") + ", which has not answered"
	}
	lines = append(lines, text)
	for _, way := range r.StandsOut {
		lines = append(lines, "STANDS OUT: "+way)
	}
	return lines
}
