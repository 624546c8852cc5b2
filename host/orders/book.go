// Package orders decides which of the daemons' orders a host agent takes, and remembers the work that they add up to.
package orders

import "ovnlb/messages"

// Reports is told what the agent holds.
type Reports interface {
	SetHolding(messages.Holding)
	SetTaken(messages.Position)
}

// Book belongs to one actor.
type Book struct {
	reports Reports
	taken   messages.Position
	// Proxies is by id, and Probes by port and load balancer. Only the book changes them.
	Proxies map[string]*messages.Proxy
	Probes  map[string]map[string]messages.Probes
}

// NewBook refuses from the start the terms below the one that an earlier run has seen.
func NewBook(term int64, reports Reports) *Book {
	b := &Book{
		reports: reports, taken: messages.Position{Term: term},
		Proxies: map[string]*messages.Proxy{}, Probes: map[string]map[string]messages.Probes{},
	}
	reports.SetTaken(b.taken)
	return b
}

// Term is the highest that the agent has seen.
func (b *Book) Term() int64 { return b.taken.Term }

// Take reports whether the order is to be carried out, and if so which work it changes, if any. It refuses an
// order from a deposed daemon, and one that a later order has overtaken. The daemon repairs what is then
// missing, because it compares the holdings with what it wants.
func (b *Book) Take(order messages.AgentOrder) (changed messages.WorkID, taken bool) {
	if order.Position.Term == 0 || !order.Position.After(b.taken) {
		return changed, false
	}
	switch {
	case order.Work != nil && order.Work.ID().Valid():
		changed = order.Work.ID()
		b.reports.SetHolding(messages.Holding{Work: changed, Version: order.Version, PortIDs: b.add(*order.Work)})
	case order.Remove != nil && order.Remove.Valid():
		changed = *order.Remove
		b.remove(changed)
		b.reports.SetHolding(messages.Holding{Work: changed, Removed: true})
	}
	b.taken = order.Position
	b.reports.SetTaken(b.taken)
	return changed, true
}

// add returns a proxy's ports.
func (b *Book) add(work messages.Work) (portIDs []string) {
	if proxy := work.Proxy; proxy != nil {
		b.Proxies[proxy.ID] = proxy
		for _, port := range proxy.Ports {
			portIDs = append(portIDs, port.ID)
		}
		return portIDs
	}
	id := work.Probes.Port.ID
	if b.Probes[id] == nil {
		b.Probes[id] = map[string]messages.Probes{}
	}
	b.Probes[id][work.Probes.LoadBalancerID] = *work.Probes
	return nil
}

func (b *Book) remove(work messages.WorkID) {
	if work.Kind == messages.WorkProxy {
		delete(b.Proxies, work.ID)
	} else if delete(b.Probes[work.ID], work.LoadBalancerID); len(b.Probes[work.ID]) == 0 {
		delete(b.Probes, work.ID)
	}
}
