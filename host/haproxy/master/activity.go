package master

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"ovnlb/host/activity"
	"ovnlb/host/haproxy"
)

// Sample asks the current worker what each of its servers has been sent. It goes past the master, which the polls need.
func (c Client) Sample(ctx context.Context) (activity.Sample, error) {
	conn, err := c.dial(ctx, haproxy.WorkerSocket)
	if err != nil {
		return activity.Sample{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, "show info; show stat -1 4 -1\n"); err != nil {
		return activity.Sample{}, err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, maxAnswer))
	if err != nil {
		return activity.Sample{}, err
	}
	return parseSample(string(answer))
}

func parseSample(answer string) (activity.Sample, error) {
	sample := activity.Sample{Servers: map[activity.Server]activity.Totals{}}
	info, table, _ := strings.Cut(answer, "\n\n")
	for line := range strings.Lines(info) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch value, _ := strconv.ParseUint(text, 10, 32); name {
		case "Pid":
			sample.Worker = int(value)
		case "Uptime_sec":
			sample.Uptime = time.Duration(value) * time.Second
		case "DroppedLogs":
			sample.DroppedLogs = value
		}
	}
	if sample.Worker == 0 {
		return sample, errors.New("the worker does not describe itself")
	}
	return sample, readRows(table, func(field func(string) string) {
		number := func(name string) uint64 {
			value, _ := strconv.ParseUint(field(name), 10, 64)
			return value
		}
		totals := activity.Totals{
			Requests: number("stot"), Queued: number("qcur"), Active: number("scur"), Timed: number("lbtot"), Milliseconds: number("ctime"),
			Errors: number("hrsp_5xx") + number("eresp") + number("econ") + number("wredis") + number("wretr"),
		}
		if field("mode") == "http" {
			totals.Timed, totals.Milliseconds = number("req_tot"), number("rtime")
		}
		if totals.Requests > 0 {
			sample.Servers[activity.Server{Backend: strings.Clone(field("pxname")), MemberID: strings.Clone(field("svname"))}] = totals
		}
	})
}
