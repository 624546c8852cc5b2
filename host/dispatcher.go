package host

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/orders"
	"ovnlb/host/proxy"
	"ovnlb/host/reports"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const (
	kindDispatcher = "dispatcher"
	kindProxy      = "proxy"
	kindMeter      = "meter"
	// secretsTime is how long secrets stay in a proxy's orders. By then it has stored them, or asks again.
	secretsTime = 10 * time.Second
)

// dispatcher takes the daemons' orders, and gives each proxy's actor its specification and its part of
// Open vSwitch. It also starts an actor for each proxy that an earlier run has left, with or without a daemon.
type dispatcher struct {
	self      *supervisor.Ref
	wiring    *supervisor.Ref
	proxies   *supervisor.Directory
	proxyHost *proxy.Host
	vswitch   *vswitch.Switch
	reports   *reports.Reports
	termFile  termFile

	book *orders.Book
	// These four are by proxy. leftover has those that are reported as held, although this run has no order for them.
	secrets            map[string]sentSecrets
	removing, leftover map[string]bool
	told               map[string]proxy.Order
	// plugged is by proxy and device. It is nil while Open vSwitch is out of reach.
	plugged map[string]map[string]vswitch.Interface
}

type sentSecrets struct {
	secrets messages.Secrets
	at      time.Time
}

// forgotten comes from a proxy's actor when it has removed the proxy, and when it has crashed and so has lost its order.
type forgotten string

// producer keeps the state across a crash, since the daemons send only what the reports lack.
func (d *dispatcher) producer() supervisor.Producer {
	d.book, d.secrets, d.told = orders.NewBook(d.termFile.load(), d.reports), map[string]sentSecrets{}, map[string]proxy.Order{}
	d.removing, d.leftover = map[string]bool{}, map[string]bool{}
	return func(self *supervisor.Ref) supervisor.Actor {
		d.self = self
		return d
	}
}

func (d *dispatcher) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted { // At the start, the first attempt to reach Open vSwitch asks for an audit.
			d.self.Nudge(switchChanged{})
		}
	case messages.AgentOrder:
		d.take(message)
	case forgotten:
		delete(d.told, string(message))
		d.self.Nudge(switchChanged{})
	case switchChanged, supervisor.Tick:
		d.audit()
	}
}

func (d *dispatcher) take(order messages.AgentOrder) {
	term := d.book.Term()
	changed, taken := d.book.Take(order)
	if !taken {
		return
	}
	if term != d.book.Term() {
		d.self.Did("takes orders in term %d", d.book.Term())
		if err := d.termFile.save(d.book.Term()); err != nil {
			d.self.Failed(fmt.Errorf("saving the term: %w", err))
		}
	}
	switch id := changed.ID; changed.Kind {
	case messages.WorkProxy:
		delete(d.leftover, id)
		if delete(d.removing, id); d.book.Proxies[id] == nil {
			d.removing[id] = true
		}
		d.tell(id)
	case messages.WorkProbes, messages.WorkIdlePort:
		d.wiring.Send(portOrder{id, maps.Clone(d.book.Probes[id])})
	}
	if sent := order.Secrets; sent != nil && d.book.Proxies[sent.ProxyID] != nil {
		maps.Copy(sent.Secrets, d.secrets[sent.ProxyID].secrets)
		d.secrets[sent.ProxyID] = sentSecrets{sent.Secrets, time.Now()}
		delete(d.told, sent.ProxyID) // The proxy may have lost the very secrets of its last order.
		d.tell(sent.ProxyID)
	}
	if asked := order.Recall; asked != nil {
		d.reports.Recall(d.proxyHost.Secret(asked.ProxyID, asked.SecretID))
	}
	if order.Announce != nil {
		d.wiring.Send(*order.Announce)
	}
	for _, receipt := range order.Receipts {
		if actor := d.proxies.Find(receipt.ProxyID); actor != nil {
			actor.Send(receipt)
		}
	}
}

// tell sends a proxy's actor its order, unless it has it.
func (d *dispatcher) tell(id string) {
	order := proxy.Order{Proxy: d.book.Proxies[id], Plugged: d.plugged[id], SwitchKnown: d.plugged != nil, Remove: d.removing[id]}
	if sent, has := d.secrets[id]; has && order.Proxy != nil {
		order.Proxy = new(*order.Proxy)
		order.Proxy.Secrets = sent.secrets
	}
	if last, told := d.told[id]; !told || !reflect.DeepEqual(last, order) {
		d.told[id] = order
		d.proxies.Send(id, order)
	}
}

// audit compares the orders with what is on the host.
func (d *dispatcher) audit() {
	maps.DeleteFunc(d.secrets, func(_ string, sent sentSecrets) bool { return time.Since(sent.at) > secretsTime })
	present, err := d.findProxies()
	for id := range present {
		d.tell(id)
		// Without its ports, the daemon could not ask Neutron whether the proxy may go.
		if d.book.Proxies[id] == nil && !d.removing[id] && d.plugged != nil {
			d.leftover[id] = true
			d.reports.SetHolding(messages.Holding{Work: proxyWork(id), PortIDs: portsOf(d.plugged[id])})
		}
	}
	delay := auditInterval
	for _, id := range d.proxies.Keys() {
		if !present[id] && err == nil && !d.retire(id) {
			delay = retryDelay
		}
	}
	d.self.Rest(err)
	d.self.SetTimer(time.Now().Add(delay))
}

// findProxies returns those that are ordered, or of which the host has anything.
func (d *dispatcher) findProxies() (map[string]bool, error) {
	found, err := d.proxyHost.Present()
	present := map[string]bool{}
	for _, id := range slices.AppendSeq(found, maps.Keys(d.book.Proxies)) {
		present[id] = true
	}
	interfaces, switchErr := d.vswitch.Interfaces()
	if d.plugged = nil; switchErr == nil {
		d.plugged = map[string]map[string]vswitch.Interface{}
	}
	for device, found := range interfaces {
		if id := found.ProxyID; messages.ValidID(id) {
			if d.plugged[id] == nil {
				d.plugged[id], present[id] = map[string]vswitch.Interface{}, true
			}
			d.plugged[id][device] = found
		}
	}
	return present, err
}

// retire reports whether nothing is left to do for a proxy of which the host has nothing. Its actor leaves
// only once it has withdrawn its state, and no order to it is outstanding.
func (d *dispatcher) retire(id string) bool {
	if d.leftover[id] {
		delete(d.leftover, id)
		d.reports.SetHolding(messages.Holding{Work: proxyWork(id), Removed: true})
	}
	if _, told := d.told[id]; told {
		d.removing[id] = true
		d.tell(id)
		return true
	}
	delete(d.removing, id)
	return d.proxies.Retire(id)
}

func proxyWork(id string) messages.WorkID { return messages.WorkID{Kind: messages.WorkProxy, ID: id} }

func portsOf(plugged map[string]vswitch.Interface) (portIDs []string) {
	for _, found := range plugged {
		portIDs = append(portIDs, found.PortID)
	}
	slices.Sort(portIDs)
	return portIDs
}
