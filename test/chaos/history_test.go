package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"ovnlb/test/chaos/model"
)

// What the history can show, beside what the model finds in a cloud at rest.
const (
	earlyRelease model.Kind = "reported done too soon"
	lost         model.Kind = "lost"
	resurrected  model.Kind = "resurrected"
	wronglyDown  model.Kind = "daemon ended by itself"
	refused      model.Kind = "valid request refused"
	unsettled    model.Kind = "reconcile wrote"
)

// history is everything that happened in a round, in order, with the daemons' logs.
type history struct {
	began time.Time

	mu    sync.Mutex
	lines []string
	sum   tally
}

func newHistory() *history { return &history{began: time.Now(), sum: tally{faults: map[string]int{}}} }

func (h *history) note(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, fmt.Sprintf("%8.3f %s", time.Since(h.began).Seconds(), line))
}

func (h *history) fault(kind string, details ...any) {
	h.note("FAULT %s %v", kind, details)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sum.faults[kind]++
	h.sum.total++
}

func (h *history) accept() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sum.accepted++
}

func (h *history) report(findings ...model.Finding) {
	for _, finding := range findings {
		h.note("FINDING %s", finding)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sum.findings = append(h.sum.findings, findings...)
}

// tally is what a round, or several, came to.
type tally struct {
	faults          map[string]int // by kind
	total, accepted int
	findings        []model.Finding
}

func (h *history) tally() tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	return tally{maps.Clone(h.sum.faults), h.sum.total, h.sum.accepted, slices.Clone(h.sum.findings)}
}

func (t *tally) add(other tally) {
	for kind, count := range other.faults {
		t.faults[kind] += count
	}
	t.total, t.accepted = t.total+other.total, t.accepted+other.accepted
}

func (t tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d faults around %d accepted requests:", t.total, t.accepted)
	for _, kind := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(&text, "\n%7d  %s", t.faults[kind], kind)
	}
	return text.String()
}

// save writes the history to a file that outlives the test, and returns its name.
func (h *history) save(seed uint64) (string, error) {
	file, err := os.CreateTemp("", fmt.Sprintf("ovnlb-chaos-%d-*.log", seed))
	if err != nil {
		return "", err
	}
	defer file.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err = file.WriteString(strings.Join(h.lines, "\n"))
	return file.Name(), err
}

// logWriter adds a daemon's log to the history.
type logWriter struct {
	history *history
	host    string
	partial []byte
}

func (w *logWriter) Write(text []byte) (int, error) {
	w.partial = append(w.partial, text...)
	for {
		line, rest, whole := bytes.Cut(w.partial, []byte("\n"))
		if !whole {
			return len(text), nil
		}
		w.history.note("%s log %s", w.host, line)
		w.partial = rest
	}
}
