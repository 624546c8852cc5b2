// Package reporter sends one load balancer's statuses to Octavia. It is an actor of its own, so that
// the rows keep following the facts while Octavia is slow.
package reporter

import (
	"context"
	"errors"
	"fmt"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

// Agent is the status socket of octavia-driver-agent.
type Agent interface {
	Report(context.Context, messages.Statuses) error
}

// Cache holds the rows.
type Cache interface {
	Status() ovn.Status
	Read(func(ovn.View))
}

// Deliver asks for one exchange, which Delivered answers with the same number.
type Deliver struct {
	protocol.Deliver
	Number  int
	ReplyTo *supervisor.Ref
}

type Delivered struct {
	Number  int
	Outcome protocol.Outcome
}

type reporter struct {
	self           *supervisor.Ref
	loadBalancerID string
	agent          Agent
	cache          Cache
}

func Producer(loadBalancerID string, agent Agent, cache Cache) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor { return reporter{self, loadBalancerID, agent, cache} }
}

func (r reporter) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted {
			r.self.Enter(supervisor.Idle)
		}
	case Deliver:
		outcome := protocol.Unknown // stands if the exchange panics
		defer func() { message.ReplyTo.Send(Delivered{message.Number, outcome}) }()
		r.self.Enter("reporting")
		err := r.deliver(message.Deliver)
		if err != nil && r.self.Context().Err() == nil {
			r.self.Failed(err)
		}
		outcome = outcomeOf(err)
	}
}

func (r reporter) deliver(d protocol.Deliver) error {
	statuses := d.Statuses
	if d.Refresh {
		if nb := r.cache.Status().Northbound; !nb.Connected {
			return fmt.Errorf("status %w, because the rows may have changed unseen: %s", messages.ErrNotSent, nb.Problem)
		}
		var stored lb.Stored
		r.cache.Read(func(view ovn.View) { stored = view.Stored(r.loadBalancerID) })
		statuses = lb.Refresh(statuses, stored.Tree())
	}
	if len(statuses) == 0 {
		return nil
	}
	return r.agent.Report(r.self.Context(), statuses)
}

func outcomeOf(err error) protocol.Outcome {
	switch {
	case err == nil:
		return protocol.Acknowledged
	case errors.Is(err, messages.ErrNotSent):
		return protocol.NotSent
	case errors.Is(err, messages.ErrRefused):
		return protocol.Refused
	}
	return protocol.Unknown
}
