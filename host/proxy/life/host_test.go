package life

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"ovnlb/host/cgroup"
	"ovnlb/host/forward"
	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/host/keepalived"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

// host is a model of what effects work on. It outlives a machine, as a real one outlives its agent.
type host struct {
	// These are in the directory.
	exists  bool
	record  Record
	ledger  Ledger
	members map[string]messages.ProbeResult
	secrets map[messages.SecretID]bool

	namespace uint64
	// running is nil while there is no HAProxy.
	running *instance

	// failing has the error of each kind of effect that fails, and slow how long each kind takes that is not quick.
	failing map[string]error
	slow    map[string]time.Duration
	// unbound has the ports that ovn-controller does not bind, and silent the addresses that answer no probe.
	unbound []string
	silent  map[string]bool
	latency time.Duration
	// loads says what becomes of the next start or reload, and forgets that one would lose persistence.
	loads   outcome
	forgets bool
	memory  int
	// busy is the share of a processor that HAProxy has used all along.
	busy    float64
	usage   cgroup.Usage
	rules   forward.Rules
	reading forward.Reading
	servers map[haproxy.ServerKey]master.Server
}

type outcome int

const (
	succeeds outcome = iota
	isRefused
	hangs
)

type instance struct {
	master.Processes
	workers map[int]*worker
	last    int
	// hung has the activity of each process that does not answer.
	hung map[int]jail.Activity
}

type worker struct {
	master.Info
	listeners map[string]master.Listener
	limits    map[string]uint64
	detained  bool
}

func newHost() *host {
	return &host{
		ledger: NewLedger("epoch"), secrets: map[messages.SecretID]bool{}, failing: map[string]error{},
		slow: map[string]time.Duration{}, silent: map[string]bool{}, latency: time.Millisecond,
		servers: map[haproxy.ServerKey]master.Server{},
	}
}

func (h *host) current() *worker { return h.running.workers[h.running.Current] }

// load gives HAProxy a new worker, and tells the present one to stop.
func (h *host) load(config haproxy.Config) {
	r := h.running
	if r.Failed = h.loads == isRefused; h.loads != succeeds {
		return
	}
	if r.Current != 0 {
		h.current().Stopping, r.Old = true, append(slices.Clone(r.Old), r.Current)
	}
	r.last++
	r.Current = r.last
	r.workers[r.last] = &worker{Info: master.Info{Digest: config.Digest}, listeners: map[string]master.Listener{}}
	h.current().limits = map[string]uint64{}
	for id, share := range config.Shares {
		h.current().listeners[id], h.current().limits[id] = master.Listener{}, uint64(share)
	}
}

// reap ends the workers that have nothing left to do, and reports whether that leaves none.
func (h *host) reap() bool {
	r := h.running
	if r == nil || len(r.workers) == 0 {
		return false
	}
	for number, w := range r.workers {
		if w.Stopping && !w.detained && w.listeners["web"].Active == 0 {
			delete(r.workers, number)
			r.Old = slices.DeleteFunc(slices.Clone(r.Old), func(old int) bool { return old == number })
			if r.Current == number {
				r.Current = 0
			}
		}
	}
	return len(r.workers) == 0
}

// answer carries out an effect. It returns the event that follows, if any, and how long that takes.
func (h *host) answer(name string, effect Effect) (Event, time.Duration) {
	err, took := h.failing[name], h.slow[name]
	switch e := effect.(type) {
	case Open:
		h.exists = h.exists || e.Create && err == nil
		return Finished{Result: Opened{h.exists, h.record, copyOf(h.ledger), h.members, h.running != nil}, Err: err}, took
	case SyncFiles:
		return Finished{Result: h.sync(e, err), Err: err}, took
	case SaveTraffic:
		if err == nil {
			h.ledger = copyOf(e.Ledger)
		}
		return TrafficSaved{Err: err}, took
	case SaveMembers:
		h.members = e.Members
	case MakePlan:
		if err != nil {
			return Planned{Err: err}, took
		}
		plan, err := haproxy.MakePlan(*e.Wanted, e.Previous, haproxy.Environment{
			Has: func(id messages.SecretID) bool { return h.secrets[id] }, ExpectsSecrets: e.ExpectsSecrets,
			Check: func(haproxy.Config) error { return nil },
		})
		return Planned{Plan: plan, Err: err}, took
	case Measure:
		return Measured{h.usage}, took
	case AcquireSlot:
		return Granted{}, took
	case Wire:
		return h.wire(e, err), took
	case Start:
		if err == nil {
			h.running = &instance{workers: map[int]*worker{}, last: master.Number, hung: map[int]jail.Activity{}}
			h.load(e.Files.Config)
		}
		return Finished{Err: err}, took
	case Reload:
		before := Signalled{Workers: h.running.Processes, Postponed: h.forgets && e.KeepPersistence}
		if err == nil && !before.Postponed {
			if before.Detained = e.Detain; e.Detain {
				h.current().detained = true
			}
			h.running.Reloads++
			h.load(e.Files.Config)
		}
		return Finished{Result: before, Err: err}, took
	case PollLoad:
		return h.pollLoad(e), took
	case Drain:
		h.current().detained, h.current().Stopping = true, true
		return Finished{Result: Signalled{Detained: true}}, took
	case ListWorkers:
		return h.ask(master.Number, func(answer *Answer) { answer.Workers, answer.Memory = h.running.Processes, h.memory })
	case ReadWorker:
		return h.ask(e.Worker, func(answer *Answer) {
			w := h.running.workers[e.Worker]
			answer.Stats = h.stats(w)
			if e.Info {
				answer.Info = w.Info
			}
		})
	case PollWorker:
		if h.running == nil || h.running.workers[e.Worker] == nil {
			return Finished{Result: Answer{}, Err: errors.New("connection refused")}, 0
		} else if activity, hung := h.running.hung[e.Worker]; hung {
			return missed(activity, activity)
		}
		return Finished{Result: Answer{Stats: h.stats(h.running.workers[e.Worker])}}, 0
	case SetHealth:
		for _, server := range e.Servers {
			h.servers[haproxy.ServerKey{Backend: server.Backend, MemberID: server.MemberID}] = master.Server{Down: !server.Up}
		}
		return Finished{Err: err}, took
	case Update:
		h.record = e.Record
		h.run(e.Commands)
		return Finished{Err: err}, took
	case Tune:
		h.run(e.Commands)
		return Finished{Err: err}, took
	case ReleaseWorker:
		if h.running != nil && h.running.workers[e.Worker] != nil {
			h.running.workers[e.Worker].detained = false
		}
	case KillWorker:
		*h.running.workers[e.Worker] = worker{Info: master.Info{Stopping: true}}
	case Kill, Shutdown:
		if err == nil {
			h.running = nil
		}
		return Finished{Err: err}, took
	case Remove:
		if err == nil {
			h.exists, h.record, h.namespace = false, Record{}, 0
		}
		return Finished{Err: err}, took
	case VerifyFiles:
		return Finished{Err: err}, took
	case Forward:
		if e.Apply && err == nil {
			h.rules = e.Rules
		}
		return Forwarded{h.reading, err}, took
	case Hold:
		return Held{e.Proxy != nil && e.Rank != keepalived.Unfit && err == nil, err}, took
	case ProbeMember:
		reply, took := h.probe(e.Target, e.Timeout)
		return MemberProbed{Probe: e.Probe, MemberID: e.MemberID, Outcome: probe.Outcome{State: reply.State}}, took
	case MeasureLatency:
		reply, took := h.probe(e.Target, e.Timeout)
		return LatencyMeasured{Reply: reply}, took
	case ProbeReachability:
		probed := ReachabilityProbed{Probe: e.Probe}
		for _, target := range e.Targets {
			reply, one := h.probe(target, e.Timeout)
			probed.Replies, took = append(probed.Replies, reply), max(took, one)
		}
		return probed, took
	default: // The others leave the host as it is.
	}
	return nil, 0
}

// run carries out the commands that change what the statistics show.
func (h *host) run(commands []haproxy.Command) {
	for _, command := range commands {
		words := strings.Fields(command.Text)
		backend, member, _ := strings.Cut(words[2], "/")
		switch key := (haproxy.ServerKey{Backend: backend, MemberID: member}); words[0] + " " + words[1] {
		case "set maxconn":
			h.current().limits[words[3]], _ = strconv.ParseUint(words[4], 10, 64)
		case "del server":
			delete(h.servers, key)
		}
	}
}

func copyOf(ledger Ledger) Ledger {
	copied := Ledger{ledger.Epoch, maps.Clone(ledger.Accounts), map[int]map[string]master.Listener{}}
	for number, listeners := range ledger.Seen {
		copied.Seen[number] = maps.Clone(listeners)
	}
	return copied
}

func (h *host) sync(e SyncFiles, err error) (result FilesSynced) {
	for _, id := range e.Needed {
		if _, sent := e.Secrets[id]; sent && !h.secrets[id] && err == nil {
			h.secrets[id], result.Gained = true, true
		} else if !h.secrets[id] {
			result.Missing = append(result.Missing, id)
		}
	}
	if err == nil {
		h.record = e.Record
		maps.DeleteFunc(h.secrets, func(id messages.SecretID, _ bool) bool {
			return e.Keep != nil && !e.Keep[haproxy.SecretFile(id)]
		})
	}
	return result
}

func (h *host) wire(e Wire, err error) Wired {
	if err != nil {
		return Wired{Err: err}
	}
	wired := Wired{Created: h.namespace == 0, MadeDevice: h.namespace == 0}
	h.namespace = 7
	wired.Namespace = h.namespace
	for _, port := range e.Proxy.Ports {
		if slices.Contains(h.unbound, port.ID) {
			wired.Unbound = append(wired.Unbound, port.ID)
		} else {
			wired.Bound = append(wired.Bound, port.ID)
		}
	}
	wired.KeptPort = e.KeepOldPorts && len(e.Proxy.Ports) == 1
	return wired
}

func (h *host) pollLoad(e PollLoad) Event {
	if h.running == nil {
		return Finished{Result: LoadPolled{}, Err: errors.New("connection refused")}
	}
	result := LoadPolled{Workers: h.running.Processes}
	if h.running.Current != e.Previous {
		result.Digest = h.current().Digest
	}
	if e.Activities {
		result.Activities = map[int]jail.Activity{master.Number: h.running.hung[master.Number], e.Previous: {Runnable: true}}
	}
	return Finished{Result: result}
}

func (h *host) ask(number int, fill func(*Answer)) (Event, time.Duration) {
	if h.running == nil || number != master.Number && h.running.workers[number] == nil {
		return Finished{Result: Answer{}, Err: errors.New("no such process")}, 0
	}
	for _, process := range []int{master.Number, number} {
		if cause, hung := h.running.hung[process]; hung {
			return missed(cause, h.running.hung[number])
		}
	}
	var answer Answer
	fill(&answer)
	return Finished{Result: answer}, 0
}

func missed(cause, asked jail.Activity) (Event, time.Duration) {
	answer := Answer{Overdue: true, Activity: asked}
	if cause.Runnable {
		return Finished{Result: answer, Err: master.ErrBusy}, 30 * time.Second
	}
	return Finished{Result: answer, Err: os.ErrDeadlineExceeded}, master.Patience
}

func (h *host) stats(w *worker) master.Stats {
	stats := master.Stats{Listening: !w.Stopping, Listeners: map[string]master.Listener{}, Servers: maps.Clone(h.servers)}
	for id, listener := range w.listeners {
		listener.Limit = w.limits[id]
		stats.Listeners[id] = listener
	}
	return stats
}

func (h *host) probe(target Target, timeout time.Duration) (Reply, time.Duration) {
	if h.silent[target.Address.Addr().String()] || h.latency > timeout {
		return Reply{target, messages.ProbeUnanswered, 0}, timeout
	}
	return Reply{target, messages.ProbePassing, h.latency}, h.latency
}
