package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"ovnlb/host/namespace"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const (
	// auditInterval is how often devices and routes are checked when nothing has changed.
	auditInterval = 30 * time.Second
	// bindPatience is how long a new configuration waits for its ports to be bound.
	bindPatience = 10 * time.Second
	// Silence does not count during warmUp.
	warmUp = namespace.WarmUp
)

// network is the part of the actor that keeps the namespace and its ports.
type network struct {
	space *namespace.Namespace
	// wiredAt is zero when the ports must be looked at again.
	wiredAt time.Time
	wireErr error
	// unboundSince has the ports, by id, that ovn-controller is known not to have bound.
	unboundSince map[string]time.Time
	// bound has the devices of the others, and boundAt is when it last bound one.
	bound       []namespace.Device
	boundAt     time.Time
	announcedAt time.Time
	// spare means that a port is kept only for the workers that still use it.
	spare bool
}

func (a *actor) deviceName(portID string) string {
	return namespace.DeviceName(a.namespaceName(a.id) + "@" + portID)
}

func (a *actor) wire() {
	due := auditInterval
	if a.wireErr != nil || a.spare && a.settled() {
		due = pollInterval / 2
	}
	if time.Since(a.wiredAt) >= due {
		a.wiredAt, a.wireErr = time.Now(), a.rewire()
	}
	if len(a.bound) > 0 && namespace.AnnouncementDue(time.Now(), a.boundAt, a.announcedAt) {
		for _, device := range a.bound {
			a.failed(a.space.Announce(device))
		}
		a.announcedAt = time.Now()
	}
}

// rewire goes on past a port that fails, and returns the first failure.
func (a *actor) rewire() error {
	if err := a.openNamespace(); err != nil {
		return err
	}
	// The order's copy may not show yet what the last round has plugged in.
	plugged, err := a.plugged()
	if err != nil {
		return errors.Join(err, a.noteMissingDevices())
	}
	err = a.dropUnwanted(plugged)
	unbound := map[string]time.Time{}
	var exits []namespace.Exit
	a.bound = nil
	for _, port := range a.record.Wanted.Ports {
		device, bound, problem := a.attach(port, plugged)
		since, wasUnbound := a.unboundSince[port.ID]
		if problem != nil || !bound {
			unbound[port.ID] = cmp.Or(since, time.Now())
		} else if wasUnbound {
			a.boundAt = time.Now()
		}
		if problem != nil {
			err = cmp.Or(err, fmt.Errorf("port %s: %w", port.ID, problem))
			continue
		}
		if bound {
			a.bound = append(a.bound, device)
		}
		exits = append(exits, namespace.Exit{Device: device, Gateway: port.Gateway, Front: port.VIP.IsValid()})
		// The proxy works without, up to the kernel's limit.
		a.failed(a.space.SetNeighboursOn(device.InnerName, neighbours(*a.record.Wanted, port)))
	}
	a.unboundSince = unbound
	return cmp.Or(err, a.space.Route(exits))
}

// noteMissingDevices is all that can be done while Open vSwitch's database is out of reach. The
// other ports stay as they were. If that is wrong, their gateway does not answer.
func (a *actor) noteMissingDevices() error {
	devices, err := a.space.Devices()
	if a.unboundSince == nil {
		a.unboundSince = map[string]time.Time{}
	}
	for _, port := range a.record.Wanted.Ports {
		if _, present := devices[a.deviceName(port.ID)]; !present && err == nil {
			a.unboundSince[port.ID] = cmp.Or(a.unboundSince[port.ID], time.Now())
		}
	}
	return err
}

func (a *actor) openNamespace() error {
	if a.space != nil {
		return nil
	}
	existed := a.hasNamespace()
	space, err := namespace.Open(a.namespaceName(a.id))
	if err != nil {
		return err
	}
	inode, err := space.Inode()
	if err = cmp.Or(err, space.PrepareForServer()); err != nil {
		space.Close()
		return err
	}
	if a.process != nil && (!existed || a.record.Namespace != 0 && a.record.Namespace != inode) {
		a.self.Did("HAProxy runs in a namespace that has been deleted, and is replaced")
		a.stop()
	}
	a.space, a.record.Namespace = space, inode
	a.failed(a.saveRecord()) // The next audit tries again.
	return nil
}

func (a *actor) hasNamespace() bool {
	present, _ := namespace.List(a.namespaceName(a.id))
	return slices.Contains(present, "")
}

func (a *actor) plugged() (map[string]vswitch.Interface, error) {
	all, err := a.vswitch.Interfaces()
	maps.DeleteFunc(all, func(_ string, found vswitch.Interface) bool { return found.ProxyID != a.id })
	return all, err
}

func (a *actor) attach(
	port messages.ProxyPort, plugged map[string]vswitch.Interface,
) (device namespace.Device, bound bool, err error) {
	mac, err := net.ParseMAC(port.MAC)
	if err != nil || !messages.ValidID(port.ID) || !port.Address.IsValid() {
		return device, false, errors.New("its id, MAC address or IP address is malformed")
	}
	name := a.deviceName(port.ID)
	device = namespace.Device{OuterName: name, InnerName: name, MAC: mac, Address: port.Address}
	found, isPlugged := plugged[name]
	made, err := a.space.Attach(device, a.vswitch.Release)
	if made && err == nil { // HAProxy may have failed only because it lacked this address.
		a.failure.retryAt = time.Time{}
	}
	if err != nil || isPlugged && !made {
		return device, found.Installed, err
	}
	if err = a.vswitch.Plug(name, port.MAC, vswitch.Interface{PortID: port.ID, ProxyID: a.id}); err == nil {
		a.self.Did("plugged in port %s with %s", port.ID, port.Address)
	}
	return device, false, err
}

// dropUnwanted lets earlier configurations finish with a port, unless it is dead or another takes its subnet.
func (a *actor) dropUnwanted(plugged map[string]vswitch.Interface) error {
	devices, err := a.space.Devices()
	if err != nil {
		return err
	}
	for name := range plugged {
		if _, present := devices[name]; !present { // An interface may have lost its device.
			devices[name] = netip.Prefix{}
		}
	}
	for _, port := range a.record.Wanted.Ports {
		delete(devices, a.deviceName(port.ID))
	}
	a.spare = false
	for name, address := range devices {
		replaces := func(port messages.ProxyPort) bool { return port.Address.Overlaps(address) }
		inUse := a.process != nil && (a.stale || a.record.Next != nil || !a.settled())
		if inUse && plugged[name].Installed && !slices.ContainsFunc(a.record.Wanted.Ports, replaces) {
			a.spare = true
		} else if problem := errors.Join(a.vswitch.Unplug(name), namespace.RemoveDevice(name)); problem != nil {
			err = cmp.Or(err, problem)
		} else {
			a.self.Did("removed port %s", cmp.Or(plugged[name].PortID, name))
		}
	}
	return err
}

func (a *actor) unwire() error {
	plugged, err := a.plugged()
	devices := slices.Collect(maps.Keys(plugged))
	if a.hasNamespace() {
		space, err := namespace.Open(a.namespaceName(a.id))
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
		err = errors.Join(err, a.vswitch.Unplug(name), namespace.RemoveDevice(name))
	}
	return errors.Join(err, namespace.Remove(a.namespaceName(a.id)))
}

// neighbours lists the addresses that the proxy itself dials through a port.
func neighbours(proxy messages.Proxy, port messages.ProxyPort) []netip.Addr {
	addresses := []netip.Addr{port.Gateway}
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

// checkListeningPorts finds a new listener's port that a connection to a member happens to use. An
// HAProxy that cannot bind a port refuses the clients of all its listeners while it tries again.
func (a *actor) checkListeningPorts() error {
	if a.record.Next == nil || a.record.Serving == nil {
		return nil
	}
	next, serving := a.record.Next.Proxy, a.record.Serving.Proxy
	for _, listener := range next.Listeners {
		same := func(l messages.Listener) bool { return l.Port == listener.Port }
		for _, port := range next.Ports {
			at := netip.AddrPortFrom(port.Address.Addr(), listener.Port)
			if !port.VIP.IsValid() || slices.ContainsFunc(serving.Listeners, same) || !a.space.InUse(at) {
				continue
			}
			// If something listens there, it is a worker whose start an earlier run did not get to record.
			if ask(a.self.Context(), a.space, messages.MonitorTCP, at, time.Second).State != messages.ProbePassing {
				return fmt.Errorf("HAProxy cannot bind %s yet, because a connection uses that port", at)
			}
		}
	}
	return nil
}

// unbound returns the first port that keeps the proxy from serving, or only the first such front port.
func (a *actor) unbound(frontOnly bool) (portID string, since time.Time) {
	for _, port := range a.record.Wanted.Ports {
		if since, is := a.unboundSince[port.ID]; is && (!frontOnly || port.VIP.IsValid()) {
			return port.ID, since
		}
	}
	return "", time.Time{}
}

// awaitingPorts holds a new configuration back, because its first checks would fail and take members down.
func (a *actor) awaitingPorts() bool {
	for _, since := range a.unboundSince {
		if time.Since(since) < bindPatience {
			return true
		}
	}
	return false
}

func (a *actor) warmingUp() bool { return time.Since(a.boundAt) < warmUp }
