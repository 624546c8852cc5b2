package cloud

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"ovnlb/channel"
	"ovnlb/host/orders"
	"ovnlb/host/reports"
	"ovnlb/messages"
)

// HostAgent takes orders and sends reports with the real agent's code. But it probes and proxies nothing:
// it reports what the test tells it to.
type HostAgent struct {
	Host string
	// Offer counts from the next restart.
	Offer messages.Offer

	fleet    *Fleet
	identity *channel.Identity
	bytes    atomic.Int64

	mu sync.Mutex
	// These three belong to one run of the agent.
	book    *orders.Book
	reports *reports.Reports
	kill    context.CancelFunc
	// proxies outlive the agent's restarts, as real ones do, and so does the term.
	proxies map[string]*modelProxy

	opinion   func(memberID string) messages.ProbeState
	shape     func(messages.Proxy, *messages.ProxyState)
	watch     func(messages.AgentOrder)
	activity  map[string]messages.Activity
	questions int
	stalled   bool
	lacking   string
	network   unreliable
	// ignoresTerms is a fault that no real agent has.
	ignoresTerms bool
	sequence     uint64
}

// unreliable loses some orders, and lets others be overtaken.
type unreliable struct {
	dice *rand.Rand
	late *messages.AgentOrder
}

// Add starts an agent, by which every member passes.
func (f *Fleet) Add(host string) *HostAgent {
	tlsFile, _ := f.Enrol(host)
	identity, err := channel.Load(tlsFile)
	require.NoError(f.cloud.t, err)
	a := &HostAgent{Host: host, fleet: f, identity: identity, kill: func() {}, proxies: map[string]*modelProxy{}}
	a.Offer = messages.Offer{Resources: messages.Resources{MemoryMiB: 1 << 20, CPUs: 64}, Connections: 100_000, Keepalived: true}
	a.opinion = func(string) messages.ProbeState { return messages.ProbePassing }
	a.Restart()
	return a
}

func (a *HostAgent) change(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit()
}

// Believe sets what the agent says about the members that it probes.
func (a *HostAgent) Believe(opinion func(memberID string) messages.ProbeState) {
	a.change(func() { a.opinion = opinion })
	a.Reconsider()
}

// Reconsider reports afresh, after a change in what the functions given to Believe and Shape depend on.
func (a *HostAgent) Reconsider() {
	a.change(func() {
		for portID := range a.book.Probes {
			a.reportProbes(portID)
		}
		for id := range a.proxies {
			a.reportProxy(id)
		}
	})
}

// AlsoReport sends results whatever the agent is ordered to do.
func (a *HostAgent) AlsoReport(results ...messages.ProbeResult) {
	a.change(func() {
		for _, result := range results {
			a.reports.SetMember(result)
		}
	})
}

// Watch shows a test each order that the agent carries out.
func (a *HostAgent) Watch(watch func(messages.AgentOrder)) { a.change(func() { a.watch = watch }) }

// Stall makes the agent keep its connections open and say nothing, or ends that.
func (a *HostAgent) Stall(stalled bool) { a.change(func() { a.stalled = stalled }) }

// Disturb loses a quarter of the orders and delays another quarter behind their successors. Nil ends that.
func (a *HostAgent) Disturb(dice *rand.Rand) { a.change(func() { a.network = unreliable{dice: dice} }) }

// IgnoreTerms makes the agent obey whichever daemon has spoken last, to show what terms are for.
func (a *HostAgent) IgnoreTerms() { a.change(func() { a.ignoresTerms = true }) }

// Lack restarts the agent as a version that does not know a field of its work. The empty name ends that.
func (a *HostAgent) Lack(field string) {
	a.change(func() { a.lacking = field })
	a.Restart()
}

func (a *HostAgent) Kill() { a.change(func() { a.kill() }) }

// Restart makes the agent forget its orders, and dial again.
func (a *HostAgent) Restart() {
	ctx, kill := context.WithCancel(a.fleet.cloud.alive)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kill()
	var term int64
	if a.book != nil {
		term = a.book.Term()
	}
	a.kill, a.stalled, a.reports = kill, false, reports.New()
	a.book = orders.NewBook(term, a.reports)
	a.pickUpProxies()
	hello := messages.Hello{Version: "model", HAProxy: "model", Offer: a.Offer, Fields: slices.DeleteFunc(slices.Clone(channel.Fields()), func(field string) bool {
		return a.lacking != "" && strings.HasPrefix(field+".", a.lacking+".")
	})}
	for _, address := range a.fleet.daemons {
		go a.dial(ctx, address, hello, a.reports)
	}
}

// Babble replaces the agent's connection with one that sends reports faster than the daemon reads them.
// It returns when the agent has dialled again, and so has replaced that one in turn.
func (a *HostAgent) Babble() {
	conn, err := channel.Dial(a.fleet.cloud.alive, a.fleet.daemons[0], a.identity)
	require.NoError(a.fleet.cloud.t, err)
	defer conn.Close()
	for report := (messages.AgentReport{Hello: &messages.Hello{}}); err == nil; report.Hello = nil {
		err = conn.Send(report)
	}
}

func (a *HostAgent) dial(ctx context.Context, address string, hello messages.Hello, own *reports.Reports) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		connected, hangUp := context.WithCancel(ctx)
		if conn, err := channel.Dial(connected, address, a.identity); err == nil {
			var last messages.Position
			go func() {
				defer hangUp()
				for order := (messages.AgentOrder{}); conn.Receive(&order) == nil; order = (messages.AgentOrder{}) {
					a.count(order)
					a.receive(ctx, order)
					a.change(func() { last = order.Position })
				}
			}()
			own.Stream(connected, hello, func(report messages.AgentReport) error {
				for a.isStalled() && connected.Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
				a.change(func() {
					if a.ignoresTerms { // No daemon is to learn of another's term either.
						report.Taken = last
					}
				})
				a.count(report)
				return conn.Send(report)
			})
		}
		hangUp()
	}
}

func (a *HostAgent) isStalled() (stalled bool) {
	a.change(func() { stalled = a.stalled })
	return stalled
}

func (a *HostAgent) count(message any) {
	if line, err := json.Marshal(message); err == nil {
		a.bytes.Add(int64(len(line)) + 1)
	}
}

// Bytes is the length of all the lines that the agent has sent and received.
func (a *HostAgent) Bytes() int64 { return a.bytes.Load() }

func (a *HostAgent) receive(run context.Context, order messages.AgentOrder) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if run.Err() != nil {
		return
	}
	if order.Ask != "" {
		a.answer(order.Ask)
	}
	late, fate := a.network.late, 2
	if a.network.dice != nil {
		fate = a.network.dice.IntN(4)
	}
	switch a.network.late = nil; fate {
	case 0:
	case 1:
		a.network.late = &order
	default:
		a.take(order)
	}
	if late != nil {
		a.take(*late)
	}
}

func (a *HostAgent) take(order messages.AgentOrder) {
	if a.sequence++; a.ignoresTerms && order.Position.Term != 0 {
		order.Position = messages.Position{Term: max(1, a.book.Term()), Sequence: 1<<32 + a.sequence}
	}
	changed, taken := a.book.Take(order)
	if !taken {
		return
	}
	if a.watch != nil {
		a.watch(order)
	}
	switch changed.Kind {
	case messages.WorkProxy:
		a.runProxy(changed.ID)
	case messages.WorkProbes, messages.WorkIdlePort:
		a.reportProbes(changed.ID)
	}
	if order.Secrets != nil {
		a.takeSecrets(*order.Secrets)
	}
	if asked := order.Recall; asked != nil && a.proxies[asked.ProxyID] != nil {
		a.reports.Recall(a.proxies[asked.ProxyID].secrets[asked.SecretID])
	}
	a.takeReceipts(order.Receipts)
}
