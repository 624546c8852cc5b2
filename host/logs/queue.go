package logs

import (
	"slices"
	"time"
)

// maxQueuedBytes bounds what all projects together can make the agent hold.
const maxQueuedBytes = 32 << 20

// queue holds the lines that wait for a collector. Projects take turns, so a busy one delays and loses only its own.
type queue struct {
	backlogs map[string]*backlog
	// turns has the backlogs that are not empty.
	turns []*backlog
	bytes int
	// second is the one in which the backlogs' admitted lines came.
	second int64
}

type backlog struct {
	lines           [][]byte
	bytes, admitted int
}

// push takes a line if the project is within its limits. Otherwise it says why a line was lost, which may be
// a line of the project that holds the most.
func (q *queue) push(now time.Time, project string, line []byte, size, rate int) (lost int, why cause) {
	if q.second != now.Unix() {
		q.beginSecond(now.Unix())
	}
	own := q.backlogs[project]
	if own == nil {
		own = &backlog{}
		q.backlogs[project] = own
	}
	switch {
	case rate > 0 && own.admitted >= rate:
		return 1, overRate
	case len(own.lines) >= size:
		return 1, queueFull
	case len(own.lines) == 0:
		q.turns = append(q.turns, own)
	}
	own.lines, own.bytes, own.admitted, q.bytes = append(own.lines, line), own.bytes+len(line), own.admitted+1, q.bytes+len(line)
	for ; q.bytes > maxQueuedBytes; lost++ {
		largest := slices.MaxFunc(q.turns, func(a, b *backlog) int { return a.bytes - b.bytes })
		if q.shift(largest); len(largest.lines) == 0 {
			q.turns = slices.DeleteFunc(q.turns, func(b *backlog) bool { return b == largest })
		}
	}
	return lost, queueFull
}

func (q *queue) beginSecond(second int64) {
	kept := map[string]*backlog{}
	for project, own := range q.backlogs {
		if own.admitted = 0; len(own.lines) > 0 {
			kept[project] = own
		}
	}
	q.backlogs, q.second = kept, second
}

func (q *queue) shift(own *backlog) []byte {
	line := own.lines[0]
	own.lines[0], own.lines = nil, own.lines[1:]
	own.bytes, q.bytes = own.bytes-len(line), q.bytes-len(line)
	return line
}

// take removes up to so many lines, one from each project in turn.
func (q *queue) take(limit int) (lines [][]byte) {
	for len(lines) < limit && len(q.turns) > 0 {
		own := q.turns[0]
		if lines, q.turns = append(lines, q.shift(own)), q.turns[1:]; len(own.lines) > 0 {
			q.turns = append(q.turns, own)
		}
	}
	return lines
}
