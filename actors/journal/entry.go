package journal

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// entry is the stored form of a request. Its JSON is the journal's format.
type entry struct {
	Accepted time.Time `json:"accepted"`
	Request  struct {
		Verb           messages.Verb     `json:"verb"`
		Target         messages.Object   `json:"target"`
		LoadBalancerID string            `json:"load_balancer_id"`
		PoolID         string            `json:"pool_id,omitzero"`
		ListenerID     string            `json:"listener_id,omitzero"`
		Changes        []messages.Field  `json:"changes,omitempty"`
		Provider       messages.Provider `json:"provider,omitzero"`

		LoadBalancer messages.LoadBalancer `json:"load_balancer,omitzero"`
		Listener     messages.Listener     `json:"listener,omitzero"`
		Pool         messages.Pool         `json:"pool,omitzero"`
		Members      []messages.Member     `json:"members,omitempty"`
		Monitor      messages.Monitor      `json:"monitor,omitzero"`
		Policy       messages.Policy       `json:"policy,omitzero"`
		Position     int                   `json:"position,omitzero"`
		PolicyID     string                `json:"policy_id,omitzero"`
		Rule         messages.Rule         `json:"rule,omitzero"`
	} `json:"request"`
}

func encode(request messages.Request) ([]byte, error) {
	e, h := entry{Accepted: request.Accepted}, request.Operation.Head()
	r := &e.Request
	r.Verb, r.Target, r.LoadBalancerID, r.PoolID, r.Changes = h.Verb, h.Target, h.LoadBalancerID, h.PoolID, h.Changes
	r.Provider = h.Provider
	switch o := request.Operation.(type) {
	case messages.LoadBalancerOperation:
		r.LoadBalancer = o.LoadBalancer
	case messages.ListenerOperation:
		r.Listener = o.Listener
	case messages.PoolOperation:
		r.Pool, r.ListenerID = o.Pool, o.ListenerID
	case messages.MemberOperation:
		r.Members = []messages.Member{o.Member}
	case messages.BatchOperation:
		r.Members = o.Members
	case messages.MonitorOperation:
		r.Monitor = o.Monitor
	case messages.PolicyOperation:
		r.ListenerID, r.Policy, r.Position = o.ListenerID, o.Policy, o.Position
	case messages.RuleOperation:
		r.ListenerID, r.PolicyID, r.Rule = o.ListenerID, o.PolicyID, o.Rule
	case messages.FailoverOperation:
	}
	return json.Marshal(&e)
}

func decode(sequence uint64, value []byte) (messages.Request, error) {
	var e entry
	err := json.Unmarshal(value, &e)
	operation := e.operation()
	if err != nil || operation == nil || !messages.ValidID(e.Request.LoadBalancerID) {
		return messages.Request{}, fmt.Errorf("request %d is unreadable", sequence)
	}
	return messages.Request{Sequence: sequence, Accepted: e.Accepted, Operation: operation}, nil
}

func (e entry) operation() messages.Operation {
	r := e.Request
	h := messages.Header{Verb: r.Verb, Target: r.Target, LoadBalancerID: r.LoadBalancerID, PoolID: r.PoolID, Changes: r.Changes}
	h.Provider = r.Provider
	switch kind := r.Target.Kind; {
	case r.Verb == messages.Failover:
		return messages.FailoverOperation{Header: h}
	case r.Verb == messages.ReplaceMembers:
		return messages.BatchOperation{Header: h, Members: r.Members}
	case kind == messages.KindLoadBalancer:
		return messages.LoadBalancerOperation{Header: h, LoadBalancer: r.LoadBalancer}
	case kind == messages.KindListener:
		return messages.ListenerOperation{Header: h, Listener: r.Listener}
	case kind == messages.KindPool:
		return messages.PoolOperation{Header: h, Pool: r.Pool, ListenerID: r.ListenerID}
	case kind == messages.KindMember && len(r.Members) == 1:
		return messages.MemberOperation{Header: h, Member: r.Members[0]}
	case kind == messages.KindMonitor:
		return messages.MonitorOperation{Header: h, Monitor: r.Monitor}
	case kind == messages.KindPolicy:
		return messages.PolicyOperation{Header: h, ListenerID: r.ListenerID, Policy: r.Policy, Position: r.Position}
	case kind == messages.KindRule:
		return messages.RuleOperation{Header: h, ListenerID: r.ListenerID, PolicyID: r.PolicyID, Rule: r.Rule}
	}
	return nil
}
