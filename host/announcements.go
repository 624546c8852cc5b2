package host

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"ovnlb/host/namespace"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

// announcement is one that a daemon has ordered, until it has been repeated for long enough. Its port then stays as
// an idle one, which the daemon has removed like any other.
type announcement struct {
	messages.Announcement
	orderedAt, boundAt, sentAt time.Time
}

// announce gives up on one that fails. The machines that needed it forget the old MAC address by themselves.
func (w *wiring) announce(interfaces map[string]vswitch.Interface) {
	for id, a := range w.announcements {
		plugged, isPlugged := interfaces[w.deviceName(id)]
		err := w.advance(a, isPlugged, plugged.Installed)
		if err != nil {
			w.self.Failed(fmt.Errorf("announcing %s: %w", a.Address, err))
		}
		if err != nil || !a.boundAt.IsZero() && time.Since(a.boundAt) >= namespace.WarmUp {
			delete(w.announcements, id)
		}
	}
}

func (w *wiring) advance(a *announcement, plugged, installed bool) error {
	mac, err := net.ParseMAC(a.MAC)
	if err != nil || !messages.ValidID(a.PortID) || !a.Address.IsValid() {
		return errors.New("the port's id, the MAC address or the IP address is malformed")
	}
	space, err := namespace.Open(namespaceName(w.host, a.PortID))
	if err != nil {
		return err
	}
	defer space.Close()
	device, now := namespace.Device{OuterName: w.deviceName(a.PortID)}, time.Now()
	switch {
	case !plugged:
		if _, err := space.Attach(device, w.vswitch.Release); err != nil {
			return err
		}
		return w.vswitch.Plug(device.OuterName, "", vswitch.Interface{PortID: a.PortID})
	case !installed && now.Sub(a.orderedAt) > bindPatience:
		return errors.New("ovn-controller has not bound the port")
	case !installed:
		return nil
	}
	if a.boundAt = cmp.Or(a.boundAt, now); !namespace.AnnouncementDue(now, a.boundAt, a.sentAt) {
		return nil
	}
	a.sentAt = time.Now()
	return space.AnnounceFor(device, a.Address, mac)
}
