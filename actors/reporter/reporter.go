// Package reporter sends one load balancer's statuses to Octavia. It is an actor of its own, so that
// the rows keep following the facts while Octavia is slow.
package reporter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
)

// DriverAgent is the status socket of octavia-driver-agent.
type DriverAgent interface {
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
	// Rest holds the statuses that did not fit the message, if Octavia has taken the others.
	Rest messages.Statuses
}

// Environment is what all reporters use.
type Environment struct {
	DriverAgent DriverAgent
	Cache       Cache
	Gatherer    *Gatherer
	// Committed reports whether Octavia is known to have committed a load balancer's latest request.
	Committed func(ctx context.Context, loadBalancerID string) bool
}

type reporter struct {
	env            *Environment
	self           *supervisor.Ref
	loadBalancerID string
	// partSize is how many policies and rules the next message may hold.
	partSize int
}

func Producer(env *Environment, loadBalancerID string) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor {
		return &reporter{env, self, loadBalancerID, firstPartSize}
	}
}

func (r *reporter) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted {
			r.self.Enter(supervisor.Idle)
		}
	case Deliver:
		answer := Delivered{Number: message.Number, Outcome: protocol.Unknown} // stands if the exchange panics
		defer func() { message.ReplyTo.Send(answer) }()
		rest, err := r.deliver(message.Deliver)
		if err != nil && r.self.Context().Err() == nil {
			r.self.Failed(err)
		}
		answer.Outcome, answer.Rest = outcomeOf(err), rest
	}
}

func (r *reporter) deliver(d protocol.Deliver) (rest messages.Statuses, _ error) {
	current := func() (messages.Statuses, error) { return r.current(d) }
	// Policies and rules take Octavia so long that they would hold up the other load balancers in a shared message.
	if !d.Statuses.EndsOperation() && d.Refresh && d.Statuses.CountL7() == 0 {
		r.self.Enter(supervisor.Queueing)
		err := r.env.Gatherer.send(r.self.Context(), &parcel{
			loadBalancerID: r.loadBalancerID, size: len(d.Statuses), current: current,
		})
		if crash, ok := errors.AsType[crashed](err); ok {
			panic(crash.Panic)
		}
		if !errors.Is(err, errAlone) {
			return nil, err
		}
	}
	statuses, err := current()
	if err != nil || len(statuses) == 0 {
		return nil, err
	}
	if d.Barrier && r.env.Committed(r.self.Context(), r.loadBalancerID) {
		return nil, nil
	}
	return r.sendPart(statuses)
}

// sendPart sends as many statuses as Octavia can write in a few seconds, and returns the others.
func (r *reporter) sendPart(statuses messages.Statuses) (rest messages.Statuses, _ error) {
	if statuses.CountL7() <= r.partSize {
		return nil, r.env.DriverAgent.Report(r.self.Context(), statuses)
	}
	var decoded stored.Stored
	r.env.Cache.Read(func(view ovn.View) { decoded = view.Stored(r.loadBalancerID) })
	part, rest := cut(statuses, decoded.Intent.Listeners, r.partSize)
	began := time.Now()
	err := r.env.DriverAgent.Report(r.self.Context(), part)
	r.partSize = nextLimit(r.partSize, time.Since(began), 1, largestPartSize)
	if err != nil {
		return nil, err
	}
	return rest, nil
}

// current is called at the moment of sending.
func (r *reporter) current(d protocol.Deliver) (messages.Statuses, error) {
	r.self.Enter("reporting")
	var silent bool
	if r.env.Cache.Read(func(view ovn.View) { silent = view.Migration(r.loadBalancerID).Silent() }); silent && !d.Statuses.EndsOperation() {
		return nil, nil
	}
	if !d.Refresh {
		return d.Statuses, nil
	}
	if nb := r.env.Cache.Status().Northbound; !nb.Connected {
		return nil, fmt.Errorf("status %w, because the rows may have changed unseen: %s", messages.ErrNotSent, nb.Problem)
	}
	var stored stored.Stored
	r.env.Cache.Read(func(view ovn.View) { stored = view.Stored(r.loadBalancerID) })
	return intent.Refresh(d.Statuses, stored.Tree()), nil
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
