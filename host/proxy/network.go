package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"ovnlb/actors/supervisor"
	"ovnlb/host/namespace"
	"ovnlb/host/proxy/life"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

// wiring is one round of work on a proxy's namespace and ports.
type wiring struct {
	vswitch *vswitch.Switch
	trace   *supervisor.Trace
	proxyID string
	// name is the namespace's, and space is nil until that has been opened.
	name  string
	space *namespace.Namespace

	result life.Wired
	// bound has the devices of the ports in result.Bound.
	bound []namespace.Device
}

func (a *actor) newWiring() *wiring {
	return &wiring{
		vswitch: a.host.vswitch, trace: a.self.Trace, proxyID: a.id, name: a.host.namespaceName(a.id), space: a.space,
	}
}

func (a *actor) wire(e life.Wire) {
	w := a.newWiring()
	a.beginThen(func(ctx context.Context) func() life.Event {
		w.result.Err = a.host.limitSetup(ctx, func() error { return w.wire(e) })
		return func() life.Event {
			a.space, a.bound = w.space, w.bound
			return w.result
		}
	})
}

func (a *actor) announce() {
	for _, device := range a.bound {
		a.logError(a.space.Announce(device))
	}
}

func (w *wiring) deviceName(portID string) string { return namespace.DeviceName(w.name + "@" + portID) }

// wire goes on past a port that fails, and returns the first failure.
func (w *wiring) wire(e life.Wire) error {
	if err := w.openNamespace(); err != nil {
		return err
	}
	// The order's copy may not show yet what the last round has plugged in.
	plugged, err := w.plugged()
	if err != nil {
		return errors.Join(err, w.noteMissingDevices(e.Proxy.Ports))
	}
	err = w.dropUnwanted(e, plugged)
	var exits []namespace.Exit
	for _, port := range e.Proxy.Ports {
		device, bound, problem := w.attach(port, plugged)
		if problem == nil && bound {
			w.result.Bound, w.bound = append(w.result.Bound, port.ID), append(w.bound, device)
		} else {
			w.result.Unbound = append(w.result.Unbound, port.ID)
		}
		if problem != nil {
			err = cmp.Or(err, fmt.Errorf("port %s: %w", port.ID, problem))
			continue
		}
		exits = append(exits, namespace.Exit{Device: device, Gateway: port.Gateway, Routes: port.Routes, Front: port.VIP.IsValid(), Held: port.Held})
		if err := w.space.SetNeighboursOn(device.InnerName, dialledThrough(port, *e.Proxy)); err != nil {
			w.trace.Failed(err) // The proxy works without reserved entries, up to the kernel's limit.
		}
	}
	return cmp.Or(err, w.space.Route(exits))
}

// noteMissingDevices is all that can be done while Open vSwitch's database is out of reach. The
// other ports stay as they were. If that is wrong, their gateway does not answer.
func (w *wiring) noteMissingDevices(ports []messages.ProxyPort) error {
	devices, err := w.space.Devices()
	for _, port := range ports {
		if _, present := devices[w.deviceName(port.ID)]; !present && err == nil {
			w.result.Unbound = append(w.result.Unbound, port.ID)
		}
	}
	return err
}

func (w *wiring) openNamespace() error {
	if w.space != nil {
		return nil
	}
	existed := namespace.Exists(w.name)
	space, err := namespace.Open(w.name)
	if err != nil {
		return err
	}
	inode, err := space.Inode()
	if err = cmp.Or(err, space.PrepareForServer()); err != nil {
		space.Close()
		return err
	}
	w.space, w.result.Namespace, w.result.Created = space, inode, !existed
	return nil
}

func (w *wiring) plugged() (map[string]vswitch.Interface, error) {
	all, err := w.vswitch.Interfaces()
	maps.DeleteFunc(all, func(_ string, found vswitch.Interface) bool { return found.ProxyID != w.proxyID })
	return all, err
}

func (w *wiring) attach(
	port messages.ProxyPort, plugged map[string]vswitch.Interface,
) (device namespace.Device, bound bool, err error) {
	mac, err := net.ParseMAC(port.MAC)
	if err != nil || !messages.ValidID(port.ID) || !port.Address.IsValid() {
		return device, false, errors.New("its id, MAC address or IP address is malformed")
	}
	name := w.deviceName(port.ID)
	device = namespace.Device{OuterName: name, InnerName: name, MAC: mac, Address: port.Address, MTU: port.MTU}
	found, isPlugged := plugged[name]
	made, err := w.space.Attach(device, w.vswitch.Release)
	w.result.MadeDevice = w.result.MadeDevice || made && err == nil
	if err != nil || isPlugged && !made {
		return device, found.Installed, err
	}
	if err = w.vswitch.Plug(name, port.MAC, vswitch.Interface{PortID: port.ID, ProxyID: w.proxyID}); err == nil {
		w.trace.Did("plugged in port %s with %s", port.ID, port.Address)
	}
	return device, false, err
}

// dropUnwanted lets earlier configurations finish with a port, unless it is dead or another takes its subnet.
func (w *wiring) dropUnwanted(e life.Wire, plugged map[string]vswitch.Interface) error {
	devices, err := w.space.Devices()
	if err != nil {
		return err
	}
	for name := range plugged {
		if _, present := devices[name]; !present { // An interface may have lost its device.
			devices[name] = netip.Prefix{}
		}
	}
	for _, port := range e.Proxy.Ports {
		delete(devices, w.deviceName(port.ID))
	}
	for name, address := range devices {
		replaces := func(port messages.ProxyPort) bool { return port.Address.Overlaps(address) }
		if e.KeepOldPorts && plugged[name].Installed && !slices.ContainsFunc(e.Proxy.Ports, replaces) {
			w.result.KeptPort = true
		} else if problem := errors.Join(w.vswitch.Unplug(name), namespace.RemoveDevice(name)); problem != nil {
			err = cmp.Or(err, problem)
		} else {
			w.trace.Did("removed port %s", cmp.Or(plugged[name].PortID, name))
		}
	}
	return err
}

func (w *wiring) unwire() error {
	plugged, err := w.plugged()
	devices := slices.Collect(maps.Keys(plugged))
	if namespace.Exists(w.name) {
		space, err := namespace.Open(w.name)
		if err != nil {
			return err
		}
		defer space.Close()
		inside, err := space.Devices()
		if err != nil {
			return err
		}
		devices = slices.AppendSeq(devices, maps.Keys(inside))
	}
	for _, name := range devices {
		err = errors.Join(err, w.vswitch.Unplug(name), namespace.RemoveDevice(name))
	}
	return errors.Join(err, namespace.Remove(w.name))
}

// dialledThrough lists the addresses that the proxy itself dials through a port.
func dialledThrough(port messages.ProxyPort, proxy messages.Proxy) []netip.Addr {
	addresses := []netip.Addr{port.Gateway}
	for _, route := range port.Routes {
		addresses = append(addresses, route.NextHop)
	}
	for _, peer := range proxy.Peers {
		addresses = append(addresses, peer.Address)
	}
	for _, pool := range proxy.Pools {
		for _, member := range pool.Members {
			addresses = append(addresses, member.Address, member.MonitorAddress)
		}
	}
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !port.Address.Contains(address) })
}
