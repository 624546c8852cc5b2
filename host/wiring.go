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

// rewire says that the assignment or Open vSwitch has changed.
type rewire struct{}

// wiring makes the probers' namespaces and Open vSwitch ports match the assignment. Nobody waits for
// it, so it may block. Until a daemon has sent an assignment it changes nothing.
type wiring struct {
	*Agent
	self  *supervisor.Ref
	ports map[string]*wiredPort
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

func (a *Agent) newWiring(self *supervisor.Ref) supervisor.Actor {
	return &wiring{Agent: a, self: self, ports: map[string]*wiredPort{}}
}

func (w *wiring) Receive(message any) {
	if message == (supervisor.Started{}) { // The first attempt to reach Open vSwitch asks for a round.
		return
	}
	assignment := w.assignment.Load()
	interfaces, err := w.vswitch.Interfaces()
	waiting := false
	if err == nil && assignment != nil {
		w.self.Enter("wiring")
		waiting, err = w.round(assignment.Ports, interfaces)
	}
	w.self.Rest(err)
	problem, delay := "", auditInterval
	if err != nil {
		problem = err.Error()
	}
	if err != nil || waiting {
		delay = retryDelay
	}
	w.results.setProblem(problem)
	w.self.SetTimer(time.Now().Add(delay))
}

// round goes on past a port that fails, and returns the first failure.
func (w *wiring) round(due []messages.AgentPort, interfaces map[string]vswitch.Interface) (waiting bool, err error) {
	wanted := map[string]bool{}
	for _, port := range due {
		wanted[port.ID] = true
		plugged, isPlugged := interfaces[w.deviceName(port.ID)]
		if problem := w.wire(port, isPlugged, plugged.Installed); problem != nil {
			err = cmp.Or(err, fmt.Errorf("port %s: %w", port.ID, problem))
		}
		waiting = waiting || !plugged.Installed || w.ports[port.ID].warmingUp()
	}
	made, listErr := namespace.List(w.namespaceName(""))
	for _, plugged := range interfaces {
		if plugged.ProxyID == "" {
			made = append(made, plugged.PortID)
		}
	}
	made = slices.AppendSeq(made, maps.Keys(w.ports))
	slices.Sort(made)
	for _, id := range slices.Compact(made) {
		if !wanted[id] && messages.ValidID(id) {
			err = cmp.Or(err, w.remove(id))
		}
	}
	for _, id := range w.probers.Keys() {
		// A prober that has yet to read its last message is retired in the next round.
		waiting = !wanted[id] && !w.probers.Retire(id) || waiting
	}
	return waiting, cmp.Or(err, listErr)
}

func (w *wiring) wire(due messages.AgentPort, plugged, installed bool) error {
	mac, err := net.ParseMAC(due.MAC)
	if err != nil || !messages.ValidID(due.ID) || !due.Address.IsValid() {
		return errors.New("its id, MAC address or IP address is malformed")
	}
	port := w.ports[due.ID]
	if port == nil {
		space, err := namespace.Open(w.namespaceName(due.ID))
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
		return w.probe(port, device)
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

func (w *wiring) probe(port *wiredPort, device namespace.Device) (err error) {
	order := probeThrough{space: port.space, port: port.AgentPort, boundAt: port.probing.boundAt}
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
	device := w.deviceName(portID)
	err := errors.Join(w.vswitch.Unplug(device), namespace.RemoveDevice(device))
	if err == nil {
		err = namespace.Remove(w.namespaceName(portID))
	}
	if err != nil {
		return fmt.Errorf("removing port %s: %w", portID, err)
	}
	w.self.Did("removed port %s", portID)
	return nil
}

// namespaceName includes the host, since agents in containers of one machine may share /run/netns.
func (a *Agent) namespaceName(portID string) string { return "ovnlb-" + a.host + "@" + portID }

func (a *Agent) deviceName(portID string) string {
	return namespace.DeviceName(a.namespaceName(portID))
}
