// Package logs carries the proxies' request logs to the operator's syslog collectors, which a proxy cannot reach
// from its tenant's network. HAProxy never waits for it: a line for which there is no room is dropped, and counted.
package logs

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

const (
	batchSize = 256
	// batchGap lets lines gather, so that a busy proxy costs one write for many of them.
	batchGap = 5 * time.Millisecond
	// lastChance is how long an agent that stops goes on sending.
	lastChance = time.Second
)

// cause says why a line was lost.
type cause string

const (
	agentBusy cause = "agent_busy"
	overRate  cause = "over_rate"
	queueFull cause = "queue_full"
	refused   cause = "refused"
)

// Forwarder serves all the proxies of a host. Its methods may be called at the same time.
type Forwarder struct {
	host    string
	sent    prometheus.Counter
	lost    *prometheus.CounterVec
	waiting chan struct{}

	mu    sync.Mutex
	queue queue
	// settings are those that a proxy was last given. The collectors are the same for all.
	settings messages.RequestLogs
	state    messages.LogState
	sources  int
}

func NewForwarder(host string, with promauto.Factory) *Forwarder {
	f := &Forwarder{
		host: host, waiting: make(chan struct{}, 1),
		sent: with.NewCounter(prometheus.CounterOpts{Name: "log_lines_sent_total", Help: "Lines of request logs sent to a collector."}),
		lost: with.NewCounterVec(prometheus.CounterOpts{
			Name: "log_lines_lost_total", Help: "Lines of request logs that reached no collector, by cause.",
		}, []string{"cause"}),
	}
	for _, why := range []cause{agentBusy, overRate, queueFull, refused} {
		f.lost.WithLabelValues(string(why))
	}
	return f
}

func (f *Forwarder) State() messages.LogState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

// CountDropped counts lines that HAProxy has dropped, because the agent had not read the earlier ones.
func (f *Forwarder) CountDropped(lines uint64) { f.countLost(lines, agentBusy) }

func (f *Forwarder) countLost(lines uint64, why cause) {
	if lines == 0 {
		return
	}
	f.lost.WithLabelValues(string(why)).Add(float64(lines))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state.Lost += lines
}

// Source is one proxy's socket.
type Source struct {
	forwarder *Forwarder
	socket    net.Conn
	settings  atomic.Pointer[messages.RequestLogs]
}

// Read forwards each datagram that comes, until the source is closed.
func (f *Forwarder) Read(socket net.Conn, settings messages.RequestLogs) *Source {
	s := &Source{forwarder: f, socket: socket}
	s.Configure(settings)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sources++
	go func() {
		datagram := make([]byte, haproxy.MaxLogLine)
		for size, err := socket.Read(datagram); err == nil; size, err = socket.Read(datagram) {
			f.accept(datagram[:size], s.settings.Load())
		}
	}()
	return s
}

func (s *Source) Configure(settings messages.RequestLogs) {
	s.settings.Store(&settings)
	s.forwarder.mu.Lock()
	defer s.forwarder.mu.Unlock()
	s.forwarder.settings = settings
}

// Close leaves the source's lines in the queue, since those of a proxy that has been removed are still wanted.
func (s *Source) Close() {
	s.socket.Close()
	s.forwarder.mu.Lock()
	defer s.forwarder.mu.Unlock()
	s.forwarder.sources--
}

// SwitchOff gives up the waiting lines, unless some proxy still logs. They could otherwise wait for ever, for a
// collector that the operator has retired.
func (f *Forwarder) SwitchOff() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sources == 0 {
		f.settings.Targets = nil
	}
}

func (f *Forwarder) accept(datagram []byte, settings *messages.RequestLogs) {
	now := time.Now()
	line := syslogLine(now, f.host, settings.Facility, datagram)
	if line == nil {
		return
	}
	f.mu.Lock()
	lost, why := f.queue.push(now, settings.ProjectID, line, settings.QueueSize, settings.Rate)
	f.mu.Unlock()
	f.countLost(uint64(lost), why)
	select {
	case f.waiting <- struct{}{}:
	default:
	}
}

// Run sends lines until the context ends, and then for a moment longer if some are waiting.
func (f *Forwarder) Run(stop context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	defer context.AfterFunc(stop, func() { time.AfterFunc(lastChance, cancel) })()
	var out collectors
	defer out.hangUp()
	for unsent := [][]byte(nil); ctx.Err() == nil; {
		f.mu.Lock()
		settings := f.settings
		unsent = append(unsent, f.queue.take(batchSize-len(unsent))...)
		f.mu.Unlock()
		if len(unsent) == 0 {
			select {
			case <-f.waiting:
				time.Sleep(batchGap)
				continue
			case <-stop.Done():
				return
			}
		}
		if len(settings.Targets) == 0 {
			f.countLost(uint64(len(unsent)), queueFull)
			f.note(delivery{})
			unsent = nil
			continue
		}
		result := out.send(ctx, settings, unsent)
		unsent = unsent[result.sent:]
		f.note(result)
		if result.err != nil {
			select {
			case <-time.After(time.Duration(max(settings.RetrySeconds, 1)) * time.Second):
			case <-stop.Done():
				return
			}
		}
	}
}

func (f *Forwarder) note(result delivery) {
	f.sent.Add(float64(result.sent))
	f.countLost(result.refused, refused)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state.Problem = ""; result.err != nil {
		f.state.Problem = "no collector takes the request logs: " + result.err.Error()
	}
}
