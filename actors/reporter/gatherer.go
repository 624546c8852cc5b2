package reporter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
)

const (
	// lanes is how many shared exchanges may be under way. A row that Octavia has locked holds up only one.
	lanes = 4
	// A shared message has at most this many records, unless one load balancer alone has more.
	mostRecords, fewestRecords = 256, 16
	// slowExchange is how long octavia-lib waits for the driver agent, which writes record by record.
	slowExchange = 5 * time.Second
)

// Gatherer sends the health of several load balancers in one message. The driver agent starts a process
// for each message, which costs it as much as a hundred records do. Nothing waits while a lane is free.
type Gatherer struct {
	agent DriverAgent
	// awaited reports whether a user waits for a load balancer, whose health then goes at once and alone.
	awaited func(loadBalancerID string) bool

	mu      sync.Mutex
	line    []*parcel
	busy    int
	records int
}

// parcel is one load balancer's health. Its reporter waits for it, so there is at most one for each.
type parcel struct {
	loadBalancerID string
	size           int
	// current gives the statuses at the moment of sending.
	current func() (messages.Statuses, error)
	// company, if not zero, is the most parcels that may share its next message.
	company int
	done    chan error
}

// errAlone hands a parcel back to its reporter.
var errAlone = errors.New("to be sent alone")

func NewGatherer(agent DriverAgent, awaited func(loadBalancerID string) bool) *Gatherer {
	return &Gatherer{agent: agent, awaited: awaited, records: mostRecords}
}

// Hurry takes a load balancer's health out of the line, since a request's status has to follow it.
func (g *Gatherer) Hurry(loadBalancerID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.line, func(p *parcel) bool { return p.loadBalancerID == loadBalancerID }); i >= 0 {
		g.line[i].done <- errAlone
		g.line = slices.Delete(g.line, i, i+1)
	}
}

// send returns once the parcel's message has been answered, or with errAlone.
func (g *Gatherer) send(ctx context.Context, p *parcel) error {
	p.done = make(chan error, 1)
	g.queue(ctx, p)
	return <-p.done
}

// queue puts parcels that have been tried before ahead of the others.
func (g *Gatherer) queue(ctx context.Context, parcels ...*parcel) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range parcels {
		switch {
		case g.awaited(p.loadBalancerID):
			p.done <- errAlone
		case p.company > 0:
			g.line = slices.Insert(g.line, 0, p)
		default:
			g.line = append(g.line, p)
		}
	}
	if len(g.line) > 0 && g.busy < lanes {
		g.busy++
		go g.drain(ctx)
	}
}

func (g *Gatherer) drain(ctx context.Context) {
	for {
		g.mu.Lock()
		count := fitting(g.line, g.records)
		taken := slices.Clone(g.line[:count])
		g.line = slices.Delete(g.line, 0, count)
		if count == 0 {
			g.busy--
		}
		g.mu.Unlock()
		if count == 0 {
			return
		}
		g.exchange(ctx, taken)
	}
}

// fitting returns how many parcels from the head of the line go into one message.
func fitting(line []*parcel, records int) int {
	most := len(line)
	for i, p := range line {
		if records -= p.size; p.company > 0 {
			most = min(most, p.company)
		}
		if i > 0 && (records < 0 || i >= most) {
			return i
		}
	}
	return len(line)
}

// exchange halves a message that Octavia refuses or that crashes, until the cause stands alone. Octavia
// skips every record after a bad one, and operating statuses can be written twice without harm.
func (g *Gatherer) exchange(ctx context.Context, parcels []*parcel) {
	var err error
	crash := supervisor.Try(func() { err = g.report(ctx, parcels) })
	if len(parcels) > 1 && (crash != nil || errors.Is(err, messages.ErrRefused)) {
		for _, p := range parcels {
			p.company = len(parcels) / 2
		}
		g.queue(ctx, parcels...)
		return
	}
	if crash != nil {
		err = crashed{crash}
	}
	for _, p := range parcels {
		p.done <- err
	}
}

// crashed carries a panic to the reporter whose parcel caused it.
type crashed struct{ *supervisor.Panic }

func (crashed) Error() string { return "the exchange crashed" }

func (g *Gatherer) report(ctx context.Context, parcels []*parcel) error {
	all := messages.Statuses{}
	for _, p := range parcels {
		statuses, err := p.current()
		if err != nil {
			return err
		}
		maps.Copy(all, statuses)
	}
	if len(all) == 0 {
		return nil
	}
	began := time.Now()
	err := g.agent.Report(ctx, all)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.records = nextLimit(g.records, time.Since(began), fewestRecords, mostRecords)
	return err
}

// nextLimit shrinks the messages while Octavia is slow, so that they end well before they time out.
func nextLimit(records int, took time.Duration, fewest, most int) int {
	switch {
	case took > slowExchange:
		return max(records/2, fewest)
	case took < slowExchange/2:
		return min(records*2, most)
	}
	return records
}
