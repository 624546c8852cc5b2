package agents

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
)

const (
	statisticsInterval = 5 * time.Second
	// statisticsBatch keeps one message well within the five seconds that Octavia allows its handler.
	statisticsBatch = 50
)

type (
	// measured hands the statistician reports that the fleet believes.
	measured []messages.Traffic
	// counted hands the fleet the receipts for them.
	counted []messages.Receipt
)

// statistician may block. Every daemon keeps a ledger, and the holder of the Northbound lock sends it.
type statistician struct {
	*Agents
	self   *supervisor.Ref
	ledger *ledger
	// scheduled means that a tick is to come.
	scheduled bool
	// term is when the connection that holds the lock began. Another daemon may have had it in between.
	term time.Time
}

func (a *Agents) newStatistician(self *supervisor.Ref) supervisor.Actor {
	return &statistician{Agents: a, self: self, ledger: newLedger()}
}

func (s *statistician) Receive(message any) {
	switch message := message.(type) {
	case measured:
		for _, traffic := range message {
			s.ledger.note(traffic)
		}
	case supervisor.Tick:
		s.scheduled = false
		s.self.Rest(s.round(s.self.Context()))
	}
	if !s.scheduled && len(s.ledger.meters)+len(s.ledger.sent) > 0 {
		s.scheduled = true
		s.self.SetTimer(time.Now().Add(statisticsInterval))
	}
}

func (s *statistician) round(ctx context.Context) error {
	exists, heard := map[string]bool{}, map[string]bool{}
	for _, agent := range s.state.Load().Agents {
		for _, p := range agent.Proxies {
			exists[p.ID], heard[p.ID] = true, agent.Presence == Live
		}
	}
	status := s.ovn.Status()
	if s.term != status.Northbound.Since {
		s.term = status.Northbound.Since
		clear(s.ledger.sent)
	}
	s.ledger.prune(exists, status.HoldsNorthLock())
	due := s.ledger.due(heard)
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(due)), statisticsBatch) {
		if !s.ovn.Status().HoldsNorthLock() {
			break
		}
		s.self.Enter("sending")
		if err := s.send(ctx, batch, due); err != nil {
			return err
		}
	}
	return nil
}

// send can be repeated after any failure, since the values are absolute.
func (s *statistician) send(ctx context.Context, listenerIDs []string, due map[string]entry) error {
	var statistics []messages.Statistics
	for _, id := range listenerIDs {
		if _, known := s.ledger.sent[id]; !known {
			counters, err := s.api.Statistics(ctx, id)
			if errors.Is(err, messages.ErrNotFound) {
				s.ledger.drop(id)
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
	if err := s.octavia.ReportStatistics(ctx, statistics); err != nil {
		return err
	}
	var receipts counted
	for _, own := range statistics {
		s.ledger.settle(own.ListenerID, due[own.ListenerID])
		receipts = append(receipts, due[own.ListenerID].receipts...)
	}
	s.fleet.Send(receipts)
	return nil
}
