package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
)

var errStopping = errors.New("ovnlb is shutting down")

// Submit accepts an operation once it is on disk. The shim may have named Octavia's transaction, and
// will then say how it ended.
func (s *System) Submit(transaction string, operation messages.Operation) error {
	err := s.submit(transaction, operation)
	if err != nil {
		s.metrics.refusals.Inc()
	}
	return err
}

// submit puts Accepted in the balancer's own mailbox before it returns, and so before Octavia can
// commit. Otherwise the answer to an earlier request's barrier could overtake it, and that request's
// status would release this one.
func (s *System) submit(transaction string, operation messages.Operation) error {
	if !s.unfinished.Reserve(s.config.MaxPendingRequests) {
		return fmt.Errorf("ovnlb is overloaded: %d requests are unfinished ([ovnlb] max_pending_requests)", s.config.MaxPendingRequests)
	}
	if s.draining.Load() {
		s.unfinished.Cancel()
		return errStopping
	}
	h := operation.Head()
	var answer any = messages.NotAccepted{}
	s.balancers.Send(h.LoadBalancerID, messages.Accepting{})
	defer func() {
		if answer == (messages.NotAccepted{}) {
			s.unfinished.Cancel()
		}
		s.balancers.Send(h.LoadBalancerID, answer)
	}()
	var removable []messages.Object
	if h.Verb == messages.ReplaceMembers {
		s.services.OVN.Read(func(view ovn.View) { removable = intent.Removed(view.Stored(h.LoadBalancerID).Intent, operation) })
	}
	request, err := s.services.Journal.Append(operation)
	if err == nil {
		if transaction != "" {
			s.Commits.Expect(request.Sequence, transaction)
		}
		s.unfinished.Add(request)
		s.gatherer.Hurry(h.LoadBalancerID)
		answer = messages.Accepted{Request: request, Removable: removable}
	}
	return err
}

// latestCommitted need look no further back, since Octavia admits a request only when the last one's
// transaction has ended.
func (s *System) latestCommitted(ctx context.Context, loadBalancerID string) bool {
	requests := s.unfinished.Of(loadBalancerID)
	return len(requests) > 0 && s.Commits.Committed(ctx, requests[len(requests)-1].Sequence)
}

// Drain refuses new requests, and waits for the accepted ones until the context ends.
func (s *System) Drain(ctx context.Context) (unfinished int) {
	s.draining.Store(true)
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for s.unfinished.Count() > 0 && ctx.Err() == nil {
		<-ticker.C
	}
	return s.unfinished.Count()
}
