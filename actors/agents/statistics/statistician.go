// Package statistics is the actor that adds up the proxies' traffic, and sends it to Octavia.
package statistics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/agents/roster"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
)

const (
	interval = 5 * time.Second
	// batchSize keeps one message well within the five seconds that Octavia allows its handler.
	batchSize = 50
)

type (
	// Measured hands over the traffic that one host's link believes. An entry without an epoch says that
	// nothing more will come for that listener on that proxy.
	Measured struct {
		Host    string
		Traffic []messages.Traffic
	}
	// Counted hands a link the receipts for it.
	Counted []messages.Receipt
)

// Environment is what the statistician uses.
type Environment struct {
	OVN interface {
		Status() ovn.Status
		Read(func(ovn.View))
	}
	// DriverAgent is octavia-driver-agent, and API is Octavia's REST API.
	DriverAgent interface {
		ReportStatistics(context.Context, []messages.Statistics) error
	}
	API interface {
		Statistics(ctx context.Context, listenerID string) (messages.Counters, error)
	}
	Roster interface{ Agents() []roster.Agent }
	Links  interface {
		Send(host string, message any)
	}
}

// statistician may block. Every daemon keeps a ledger, and the holder of the Northbound lock sends it.
type statistician struct {
	env    Environment
	self   *supervisor.Ref
	ledger *ledger
	// scheduled means that a tick is to come.
	scheduled bool
	// connected is when the connection that holds the lock began. Another daemon may have had it in between.
	connected time.Time
}

// Producer hands each incarnation the same ledger. Agents report only changes, so a new one would stay incomplete.
func (e Environment) Producer() supervisor.Producer {
	ledger := newLedger()
	return func(self *supervisor.Ref) supervisor.Actor { return &statistician{env: e, self: self, ledger: ledger} }
}

func (s *statistician) Receive(message any) {
	switch message := message.(type) {
	case Measured:
		for _, traffic := range message.Traffic {
			s.ledger.note(message.Host, traffic)
			s.followMigration(traffic.ListenerID)
		}
	case supervisor.Tick:
		s.scheduled = false
		s.self.Rest(s.round(s.self.Context()))
	}
	if !s.scheduled && len(s.ledger.meters)+len(s.ledger.sent) > 0 {
		s.scheduled = true
		s.self.SetTimer(time.Now().Add(interval))
	}
}

func (s *statistician) round(ctx context.Context) error {
	live := map[string]bool{}
	for _, agent := range s.env.Roster.Agents() {
		live[agent.Host] = agent.Presence == messages.AgentLive
	}
	status := s.env.OVN.Status()
	if s.connected != status.Northbound.Since {
		s.connected = status.Northbound.Since
		clear(s.ledger.sent)
	}
	if s.ledger.prune(status.HoldsNorthLock()); !status.HoldsNorthLock() {
		return nil
	}
	due := s.ledger.due(live)
	maps.DeleteFunc(due, func(id string, _ entry) bool { return !s.followMigration(id) })
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(due)), batchSize) {
		if !s.env.OVN.Status().HoldsNorthLock() {
			break
		}
		s.self.Enter("sending")
		if err := s.send(ctx, batch, due); err != nil {
			return err
		}
	}
	return nil
}

func (s *statistician) followMigration(listenerID string) (maySend bool) {
	var m messages.Migration
	if meters := s.ledger.meters[listenerID]; len(meters) > 0 {
		s.env.OVN.Read(func(view ovn.View) { m = view.Migration(messages.LoadBalancerOfProxy(meters[0].ProxyID)) })
	}
	return s.ledger.follow(listenerID, m)
}

// send can be repeated after any failure, since the values are absolute.
func (s *statistician) send(ctx context.Context, listenerIDs []string, due map[string]entry) error {
	var statistics []messages.Statistics
	for _, id := range listenerIDs {
		if _, known := s.ledger.sent[id]; !known {
			counters, err := s.env.API.Statistics(ctx, id)
			if errors.Is(err, messages.ErrNotFound) {
				delete(s.ledger.meters, id)
				continue
			} else if err != nil {
				return err
			}
			s.ledger.sent[id] = messages.Statistics{Counters: counters}
		}
		statistics = append(statistics, s.ledger.next(id, due[id]))
	}
	if len(statistics) == 0 {
		return nil
	}
	if err := s.env.DriverAgent.ReportStatistics(ctx, statistics); err != nil {
		return err
	}
	receipts := map[string]Counted{}
	for _, own := range statistics {
		for host, receipt := range s.ledger.markSent(own.ListenerID, due[own.ListenerID]) {
			receipts[host] = append(receipts[host], receipt...)
		}
	}
	for host, own := range receipts {
		s.env.Links.Send(host, own)
	}
	return nil
}
