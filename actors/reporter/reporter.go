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
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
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

// Environment is what all reporters use.
type Environment struct {
	Agent    Agent
	Cache    Cache
	Gatherer *Gatherer
	// Committed reports whether Octavia is known to have committed a load balancer's latest request.
	Committed func(ctx context.Context, loadBalancerID string) bool
}

type reporter struct {
	env            *Environment
	self           *supervisor.Ref
	loadBalancerID string
}

func Producer(env *Environment, loadBalancerID string) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor { return reporter{env, self, loadBalancerID} }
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
		err := r.deliver(message.Deliver)
		if err != nil && r.self.Context().Err() == nil {
			r.self.Failed(err)
		}
		outcome = outcomeOf(err)
	}
}

func (r reporter) deliver(d protocol.Deliver) error {
	current := func() (messages.Statuses, error) { return r.current(d) }
	if !provisions(d.Statuses) && d.Refresh {
		r.self.Enter(supervisor.Queueing)
		err := r.env.Gatherer.send(r.self.Context(), &parcel{
			loadBalancerID: r.loadBalancerID, size: len(d.Statuses), current: current,
		})
		if crash, ok := errors.AsType[crashed](err); ok {
			panic(crash.Panic)
		}
		if !errors.Is(err, errAlone) {
			return err
		}
	}
	statuses, err := current()
	if err != nil || len(statuses) == 0 {
		return err
	}
	if d.Barrier && r.env.Committed(r.self.Context(), r.loadBalancerID) {
		return nil
	}
	return r.env.Agent.Report(r.self.Context(), statuses)
}

// provisions reports whether the statuses end an operation. Such a report is never late or repeated.
func provisions(statuses messages.Statuses) bool {
	for _, status := range statuses {
		if status.Provisioning != "" {
			return true
		}
	}
	return false
}

// current is called at the moment of sending.
func (r reporter) current(d protocol.Deliver) (messages.Statuses, error) {
	r.self.Enter("reporting")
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
