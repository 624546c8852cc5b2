package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/namespace"
	"ovnlb/host/reports"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const (
	kindWiring = "wiring"
	// retryDelay follows a round that left something undone, and auditInterval any other.
	retryDelay    = time.Second
	auditInterval = 30 * time.Second
	// bindPatience is how long ovn-controller may take to bind a port before that is reported.
	bindPatience = 30 * time.Second
)

type (
	// portOrder replaces the probes of one port, which are by load balancer. With none, the port is to go.
	portOrder struct {
		portID string
		probes map[string]messages.Probes
	}
	// rewire asks for a round, after the orders that have gathered meanwhile.
	rewire struct{}
)

// wiring makes the probers' namespaces and Open vSwitch ports match the orders. Nobody waits for it, so it
// may block. It leaves alone what an earlier run has made, until a daemon says what is to become of it.
type wiring struct {
	self    *supervisor.Ref
	host    string
	probers *supervisor.Directory
	vswitch *vswitch.Switch
	reports *reports.Reports

	// These are by port. idle has those that are reported as held, although this run has no order for them.
	orders        map[string]portOrder
	idle          map[string]bool
	ports         map[string]*wiredPort
	announcements map[string]*announcement
}

type wiredPort struct {
	messages.AgentPort
	space   *namespace.Namespace
	checked time.Time
	// unboundSince is zero once ovn-controller has bound the port.
	unboundSince time.Time
	announcedAt  time.Time
	// probing is what the port's prober was last told.
	probing probeThrough
}

func (p *wiredPort) warmingUp() bool {
	return p != nil && time.Since(p.probing.boundAt) < namespace.WarmUp
}

// producer keeps the state across a crash, since the dispatcher does not repeat its orders.
func (w *wiring) producer() supervisor.Producer {
	w.orders, w.idle, w.ports = map[string]portOrder{}, map[string]bool{}, map[string]*wiredPort{}
	w.announcements = map[string]*announcement{}
	return func(self *supervisor.Ref) supervisor.Actor {
		w.self = self
		return w
	}
}

func (w *wiring) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted { // At the start, the first attempt to reach Open vSwitch asks for a round.
			w.self.Nudge(rewire{})
		}
	case portOrder:
		w.orders[message.portID] = message
		w.self.Nudge(rewire{})
	case messages.Announcement:
		w.announcements[message.PortID] = &announcement{Announcement: message, orderedAt: time.Now()}
		w.self.Nudge(rewire{})
	case rewire, switchChanged, supervisor.Tick:
		w.work()
	}
}

func (w *wiring) work() {
	interfaces, err := w.vswitch.Interfaces()
	waiting := false
	if err == nil {
		w.self.Enter("wiring")
		waiting, err = w.round(interfaces)
	}
	w.self.Rest(err)
	problem, delay := "", auditInterval
	if err != nil {
		problem = err.Error()
	}
	if err != nil || waiting {
		delay = retryDelay
	}
	w.reports.SetProblem(problem)
	w.self.SetTimer(time.Now().Add(delay))
}

// round goes on past a port that fails, and returns the first failure.
func (w *wiring) round(interfaces map[string]vswitch.Interface) (waiting bool, err error) {
	w.announce(interfaces)
	waiting, err = len(w.announcements) > 0, w.reportIdlePorts(interfaces)
	for _, id := range slices.Sorted(maps.Keys(w.orders)) {
		probes := w.orders[id].probes
		if len(probes) == 0 {
			err = cmp.Or(err, w.remove(id))
			continue
		}
		plugged, isPlugged := interfaces[w.deviceName(id)]
		if problem := w.wire(probes, isPlugged, plugged.Installed); problem != nil {
			err = cmp.Or(err, fmt.Errorf("port %s: %w", id, problem))
		}
		waiting = waiting || !plugged.Installed || w.ports[id].warmingUp()
	}
	for _, id := range w.probers.Keys() {
		// A prober that has yet to read its last message is retired in the next round.
		waiting = len(w.orders[id].probes) == 0 && !w.probers.Retire(id) || waiting
	}
	return waiting, err
}

func (w *wiring) reportIdlePorts(interfaces map[string]vswitch.Interface) error {
	made, err := namespace.List(namespaceName(w.host, ""))
	for _, plugged := range interfaces {
		if plugged.ProxyID == "" {
			made = append(made, plugged.PortID)
		}
	}
	idle := map[string]bool{}
	for _, id := range made {
		if _, ordered := w.orders[id]; !ordered && messages.ValidID(id) {
			idle[id] = true
		}
	}
	maps.Copy(w.idle, idle)
	for id := range w.idle {
		w.reports.SetHolding(messages.Holding{Work: messages.WorkID{Kind: messages.WorkIdlePort, ID: id}, Removed: !idle[id]})
	}
	w.idle = idle
	return err
}

func (w *wiring) wire(probes map[string]messages.Probes, plugged, installed bool) error {
	due := probes[slices.Min(slices.Collect(maps.Keys(probes)))].Port // All load balancers describe the port alike.
	mac, err := net.ParseMAC(due.MAC)
	if err != nil || !messages.ValidID(due.ID) || !due.Address.IsValid() {
		return errors.New("its id, MAC address or IP address is malformed")
	}
	port := w.ports[due.ID]
	if port == nil {
		space, err := namespace.Open(namespaceName(w.host, due.ID))
		if err != nil {
			return err
		}
		port = &wiredPort{space: space}
		w.ports[due.ID] = port
	}
	device := namespace.Device{OuterName: w.deviceName(due.ID), MAC: mac, Address: due.Address}
	if port.MAC != due.MAC || port.Address != due.Address || time.Since(port.checked) >= auditInterval {
		made, err := port.space.Attach(device, w.vswitch.Release)
		if err != nil {
			w.tell(port, probeThrough{})
			return err
		}
		port.checked, plugged = time.Now(), plugged && !made
	}
	port.AgentPort = due
	if plugged && installed {
		return w.probe(port, device, probes)
	}
	w.tell(port, probeThrough{})
	port.unboundSince = cmp.Or(port.unboundSince, time.Now())
	if !plugged {
		return w.plug(due)
	}
	if time.Since(port.unboundSince) > bindPatience {
		return fmt.Errorf("ovn-controller has not bound it: check that it runs, and that Neutron calls this host %q",
			w.host)
	}
	return nil
}

func (w *wiring) plug(port messages.AgentPort) error {
	err := w.vswitch.Plug(w.deviceName(port.ID), port.MAC, vswitch.Interface{PortID: port.ID})
	if err == nil {
		w.self.Did("plugged in port %s with %s", port.ID, port.Address)
	}
	return err
}

func (w *wiring) probe(port *wiredPort, device namespace.Device, probes map[string]messages.Probes) (err error) {
	order := probeThrough{space: port.space, subnet: port.Address.Masked(), probes: probes, boundAt: port.probing.boundAt}
	if !port.unboundSince.IsZero() {
		order.boundAt, port.unboundSince = time.Now(), time.Time{}
	}
	if namespace.AnnouncementDue(time.Now(), order.boundAt, port.announcedAt) {
		err, port.announcedAt = port.space.Announce(device), time.Now()
	}
	w.tell(port, order)
	return err
}

// tell also repeats the order to a prober that has crashed, and so has forgotten it.
func (w *wiring) tell(port *wiredPort, order probeThrough) {
	if prober := w.probers.Find(port.ID); prober != nil && order.space != nil {
		order.restarts = prober.Snapshot().Restarts
	}
	if !reflect.DeepEqual(order, port.probing) {
		port.probing = order
		w.probers.Send(port.ID, order)
	}
}

// remove takes the namespace last, so that a run that is interrupted leaves something to find the rest by.
func (w *wiring) remove(portID string) error {
	if w.probers.Find(portID) != nil {
		w.probers.Send(portID, probeThrough{})
	}
	if port := w.ports[portID]; port != nil {
		port.space.Close()
		delete(w.ports, portID)
	}
	delete(w.announcements, portID)
	device := w.deviceName(portID)
	err := errors.Join(w.vswitch.Unplug(device), namespace.RemoveDevice(device))
	if err == nil {
		err = namespace.Remove(namespaceName(w.host, portID))
	}
	if err != nil {
		return fmt.Errorf("removing port %s: %w", portID, err)
	}
	delete(w.orders, portID)
	w.self.Did("removed port %s", portID)
	return nil
}

// namespaceName includes the host, since agents in containers of one machine may share /run/netns.
func namespaceName(host, portID string) string { return "ovnlb-" + host + "@" + portID }

func (w *wiring) deviceName(portID string) string {
	return namespace.DeviceName(namespaceName(w.host, portID))
}
