package master

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

// Stats are one worker's, since it started.
type Stats struct {
	// Listening is false once the worker has been told to stop.
	Listening bool
	Listeners map[string]Listener
	Servers   map[haproxy.ServerKey]Server
}

type Listener struct {
	messages.Counters
	Active uint64
	// Limit is how many connections it may have.
	Limit uint64
}

type Server struct {
	Down bool
	// Outcome is that of its last check, and is empty before the first has ended.
	Outcome messages.ProbeState
	// Detail never holds text that the member sent. It may be empty while the next check is under way.
	Detail string

	Active uint64
	// Unconnected counts the requests for which no connection to it could be made, and Answers its HTTP responses.
	Unconnected, Answers uint64
}

// Stats leaves the servers out unless they are asked for.
func (c Client) Stats(ctx context.Context, worker int, servers bool) (Stats, error) {
	answer, err := c.askWorker(ctx, worker, statsCommand(servers))
	if err != nil {
		return Stats{}, err
	}
	return statsOf(worker, answer)
}

func statsCommand(servers bool) string {
	const frontendRows, serverRows = 1, 4
	rows := frontendRows
	if servers {
		rows |= serverRows
	}
	return fmt.Sprintf("show stat -1 %d -1", rows)
}

func statsOf(worker int, answer string) (Stats, error) {
	stats, err := parseStats(answer)
	if err != nil {
		return Stats{}, fmt.Errorf("reading the statistics of worker %d: %w", worker, err)
	}
	return stats, nil
}

func parseStats(answer string) (Stats, error) {
	stats := Stats{Listeners: map[string]Listener{}, Servers: map[haproxy.ServerKey]Server{}}
	if err := readRows(answer, stats.add); err != nil {
		return Stats{}, err
	}
	return stats, nil
}

// readRows visits each row of the answer to "show stat".
func readRows(answer string, visit func(field func(name string) string)) error {
	table, headed := strings.CutPrefix(answer, "# ")
	if !headed || !strings.HasSuffix(table, "\n\n") {
		return errors.New("they are missing or cut short")
	}
	reader := csv.NewReader(strings.NewReader(table))
	reader.LazyQuotes, reader.FieldsPerRecord = true, -1
	columns, err := reader.Read()
	reader.ReuseRecord = true
	for err == nil {
		var row []string
		if row, err = reader.Read(); err == nil {
			visit(func(name string) string {
				if i := slices.Index(columns, name); i >= 0 && i < len(row) {
					return row[i]
				}
				return ""
			})
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return errors.New("they are malformed")
}

func (s *Stats) add(field func(name string) string) {
	number := func(name string) uint64 {
		value, _ := strconv.ParseUint(field(name), 10, 64)
		return value
	}
	switch section := field("pxname"); {
	case section == haproxy.HealthFrontend:
		s.Listening = field("status") == "OPEN"
	case field("type") == "0" && messages.ValidID(section):
		s.Listeners[strings.Clone(section)] = Listener{messages.Counters{
			BytesIn: number("bin"), BytesOut: number("bout"), Connections: number("stot"),
			RequestErrors: number("ereq"),
		}, number("scur"), number("slim")}
	case field("type") == "2":
		server := Server{Down: strings.HasPrefix(field("status"), "DOWN"), Active: number("scur"), Unconnected: number("econ")}
		for _, class := range []string{"1xx", "2xx", "3xx", "4xx", "5xx"} {
			server.Answers += number("hrsp_" + class)
		}
		// A star marks a check that is under way. The rest is then the result of the one before.
		status := strings.TrimPrefix(field("check_status"), "* ")
		server.Outcome, server.Detail = outcome(status, number("check_code"), field("last_chk"))
		if server.Down && server.Outcome == messages.ProbePassing && number("check_health") == 0 {
			server.Outcome, server.Detail = "", "" // That pass was before the server was last removed.
		}
		s.Servers[haproxy.ServerKey{Backend: section, MemberID: field("svname")}] = server
	}
}

// outcome uses the same words as the agent's own probes.
func outcome(status string, code uint64, explanation string) (messages.ProbeState, string) {
	switch status {
	case "L4OK":
		return messages.ProbePassing, "connected"
	case "L6OK":
		return messages.ProbePassing, "TLS hello answered"
	case "L7OK", "L7OKC":
		return messages.ProbePassing, answered(code)
	case "L7STS":
		return messages.ProbeFailing, answered(code)
	case "L4TOUT", "L6TOUT", "L7TOUT":
		return messages.ProbeUnanswered, "timed out"
	case "L4CON":
		if strings.Contains(explanation, "No route") || strings.Contains(explanation, "unreachable") {
			return messages.ProbeUnanswered, "host unreachable"
		}
		return messages.ProbeFailing, "connection refused"
	case "L6RSP":
		return messages.ProbeFailing, "TLS handshake failed"
	case "L7RSP":
		return messages.ProbeFailing, "malformed answer"
	case "SOCKERR":
		return messages.ProbeUnanswered, "cannot connect"
	}
	return "", ""
}

// answered allows for HAProxy clearing the status code of a check as soon as it begins the next one.
func answered(code uint64) string {
	if code == 0 {
		return ""
	}
	return fmt.Sprint("HTTP ", code)
}
