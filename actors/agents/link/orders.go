package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/agents/term"
	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// retryInterval is how often a link asks again for missing secrets, and looks again at idle ports.
const retryInterval = 2 * time.Second

// readTerm drops what was waiting. The load balancers order again in a new term, from what they then know.
func (l *link) readTerm() {
	var now int64
	if l.env.OVN.Read(func(view ovn.View) { now = view.Term() }); now != l.outbox.position.Term {
		l.outbox.clear()
		l.outbox.position.Term, l.nextRetry = now, time.Time{}
	}
}

func (l *link) takeOrders(orders messages.HostOrders) {
	if orders.Term != 0 && orders.Term != l.outbox.position.Term {
		l.readTerm()
	}
	own := l.shares.byID[orders.LoadBalancerID]
	if own == nil || own.orders.HasPorts != orders.HasPorts || !orders.HasPorts {
		own = l.shares.touch(orders.LoadBalancerID)
	}
	own.orders = orders
	l.evaluate(own)
	l.releaseTraffic(own)
	for _, id := range orders.ProxyIDs {
		l.askForSecrets(id)
	}
}

// evaluate finds out which of the ordered work the agent can take. Every daemon does so, since all must
// agree on which proxies count as serving.
func (l *link) evaluate(own *share) {
	if l.session == nil {
		return
	}
	var unsent map[messages.WorkID]string
	own.versions = nil
	for _, work := range own.orders.Work {
		if version, err := l.versionOf(own, work); err != nil {
			put(&unsent, work.ID(), err.Error())
		} else {
			put(&own.versions, work.ID(), version)
			l.outbox.markDue(work.ID())
		}
	}
	for _, work := range own.orders.Remove {
		l.outbox.markDue(work)
	}
	if !maps.Equal(unsent, own.unsent) {
		l.shares.touch(own.orders.LoadBalancerID).unsent = unsent
	}
}

func (l *link) versionOf(own *share, work messages.Work) (string, error) {
	encoded, err := channel.EncodeWork(l.completed(own, work))
	if err != nil {
		return "", fmt.Errorf("its specification cannot be sent: %w", err)
	}
	if field := encoded.UnknownField(l.session.fields); field != "" {
		return "", fmt.Errorf("its agent does not know the field %.100s: upgrade the agent", field)
	}
	return encoded.Version(), nil
}

// completed adds what does not come from the load balancer.
func (l *link) completed(own *share, work messages.Work) messages.Work {
	if work.Proxy != nil {
		key := hmac.New(sha256.New, l.session.seed[:])
		key.Write([]byte(work.Proxy.LoadBalancerID))
		work.Proxy = new(*work.Proxy)
		work.Proxy.DefaultTimeouts = l.env.Timeouts
		if l.env.Logs != nil {
			work.Proxy.Logs = new(*l.env.Logs)
			work.Proxy.Logs.ProjectID = own.orders.ProjectID
		}
		work.Proxy.PeerKey = messages.Secret(hex.EncodeToString(key.Sum(nil)))
	}
	return work
}

// send fills the connection's queue.
func (l *link) send() {
	s, out := l.session, &l.outbox
	if s == nil {
		return
	}
	if out.outranked() && out.position.Term != 0 {
		l.env.Term.Nudge(term.Outranked{Term: out.taken.Term})
		return
	}
	for s.hasRoom() {
		var order messages.AgentOrder
		switch {
		case s.term != out.position.Term: // An empty order makes the agent refuse the earlier terms at once.
			s.term = out.position.Term
		case len(out.backlog) > 0:
			order, out.backlog = out.backlog[0], out.backlog[1:]
		case len(out.due) > 0:
			l.sendDifference(out.takeDue())
			continue
		default:
			return
		}
		order.Position = out.nextPosition()
		s.queue <- order
	}
}

// sendDifference sends nothing if the agent holds what its load balancer has ordered in this term.
func (l *link) sendDifference(id messages.WorkID) {
	own := l.shares.byID[loadBalancerOf(id)]
	if own == nil || own.orders.Term != l.outbox.position.Term {
		return
	}
	var order messages.AgentOrder
	holding, held := own.holdings[id]
	if version := own.versions[id]; version != "" && version != holding.Version {
		order.Work, order.Version = new(l.completed(own, own.work(id))), version
	} else if held && slices.Contains(own.orders.Remove, id) {
		order.Remove = &id
	} else {
		return
	}
	order.Position = l.outbox.nextPosition()
	l.outbox.sent(id)
	l.session.queue <- order
}

// work is empty if the load balancer has not ordered it.
func (s *share) work(id messages.WorkID) messages.Work {
	if i := slices.IndexFunc(s.orders.Work, func(work messages.Work) bool { return work.ID() == id }); i >= 0 {
		return s.orders.Work[i]
	}
	return messages.Work{}
}

func (l *link) retry(now time.Time) {
	if len(l.lacking)+len(l.idlePorts) == 0 || now.Before(l.nextRetry) {
		return
	}
	l.nextRetry = now.Add(retryInterval)
	for id := range l.lacking {
		l.askForSecrets(id)
	}
	l.removeIdlePorts()
}

// removeIdlePorts leaves a port that OVN has. Either a load balancer is about to order probes for it,
// or the placer is about to delete it.
func (l *link) removeIdlePorts() {
	l.env.OVN.Read(func(view ovn.View) {
		for id := range l.idlePorts {
			if _, exists := view.Port(id); !exists && view.Term() == l.outbox.position.Term {
				l.outbox.add(messages.AgentOrder{Remove: &messages.WorkID{Kind: messages.WorkIdlePort, ID: id}})
			}
		}
	})
}
