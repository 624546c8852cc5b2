package host

import (
	"reflect"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/proxy"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const (
	kindDispatcher = "dispatcher"
	kindProxy      = "proxy"
)

// dispatcher gives each proxy's actor its part of the assignment and of Open vSwitch, whenever that
// changes. It also starts an actor for each proxy that an earlier run has left, with or without a daemon.
type dispatcher struct {
	*Agent
	self *supervisor.Ref
	told map[string]proxy.Order
}

func (a *Agent) newDispatcher(self *supervisor.Ref) supervisor.Actor {
	return &dispatcher{Agent: a, self: self, told: map[string]proxy.Order{}}
}

// A proxy's actor calls back when it has been removed, and when it has crashed and so has lost its order.
func (a *Agent) newProxy(id string) supervisor.Producer {
	return a.proxyHost.Producer(id, func() { a.dispatcher.Send(forgotten(id)) })
}

type forgotten string

func (d *dispatcher) Receive(message any) {
	switch message := message.(type) {
	case []messages.Receipt:
		for _, receipt := range message {
			if actor := d.proxies.Find(receipt.ProxyID); actor != nil {
				actor.Send(receipt)
			}
		}
		return
	case supervisor.Started:
		if !message.Restarted { // The first attempt to reach Open vSwitch asks for a round.
			return
		}
	case forgotten:
		delete(d.told, string(message))
	}
	orders, err := d.orders()
	for id, order := range orders {
		if last, told := d.told[id]; !told || !reflect.DeepEqual(last, order) {
			d.told[id] = order
			d.proxies.Send(id, order)
		}
	}
	delay := auditInterval
	for _, id := range d.proxies.Keys() {
		// An actor leaves only once it has withdrawn its state, and no order to it is outstanding.
		if _, exists := orders[id]; exists || err != nil {
			continue
		} else if last, told := d.told[id]; told && !last.Remove {
			d.told[id] = proxy.Order{Remove: true}
			d.proxies.Send(id, d.told[id])
		} else if !told && !d.proxies.Retire(id) {
			delay = retryDelay
		}
	}
	d.self.Rest(err)
	d.self.SetTimer(time.Now().Add(delay))
}

func (d *dispatcher) orders() (map[string]proxy.Order, error) {
	assignment := d.assignment.Load()
	interfaces, switchErr := d.vswitch.Interfaces()
	present, err := d.proxyHost.Present()
	plugged := map[string]map[string]vswitch.Interface{}
	for device, found := range interfaces {
		if messages.ValidID(found.ProxyID) {
			if plugged[found.ProxyID] == nil {
				plugged[found.ProxyID], present = map[string]vswitch.Interface{}, append(present, found.ProxyID)
			}
			plugged[found.ProxyID][device] = found
		}
	}
	orders := map[string]proxy.Order{}
	for _, id := range present {
		orders[id] = proxy.Order{Remove: assignment != nil, Plugged: plugged[id], SwitchKnown: switchErr == nil}
	}
	if assignment == nil {
		return orders, err
	}
	for _, assigned := range assignment.Proxies {
		order := proxy.Order{Plugged: plugged[assigned.ID], SwitchKnown: switchErr == nil}
		if !assigned.Keep {
			order.Proxy = &assigned
		}
		if messages.ValidID(assigned.ID) {
			orders[assigned.ID] = order
		}
	}
	return orders, err
}
