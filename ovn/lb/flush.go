package lb

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/stored"
)

// When a backend leaves a UDP row, ovn-controller flushes its flows from connection tracking. The kernel
// still has the cached rule that chose that backend for some milliseconds, so a datagram that arrives
// then ties its flow to the backend again, for as long as the flow is busy. A flush row makes
// ovn-controller flush a second time, by listing the departed backends and then being deleted.
//
// A flow that began before its key was balanced is stuck in the same way: connection tracking knows it as one that
// nothing translates. So the row also lists a new key's own address, as if that were a departed backend.
const (
	// flushPause is how long a flush row only remembers. If it were attached in the transaction that
	// removes the backend, ovn-controller would see the backend stay, and leave out the first flush.
	flushPause = time.Second
	// flushNotice is how long the row is then attached. A chassis that misses it flushes nothing.
	flushNotice = 4 * time.Second
)

// flushRows takes the flush row of a main row one step further. Its keys are those of the main row,
// but it takes no traffic from that: its checks have no mappings, so its keys drop new flows, and
// between two rules for the same packets ovn-controller prefers the one that does not drop.
func (r *renderer) flushRows(main, old stored.Row) []stored.Row {
	if main.Protocol != messages.UDP {
		return nil
	}
	if old.Protocol != messages.UDP {
		old = stored.Row{}
	}
	var present stored.Row
	if i := slices.IndexFunc(r.present, stored.Row.Flushes); i >= 0 {
		present = r.present[i]
	}
	row := r.newAuxiliary(stored.PurposeFlush, main.Protocol)
	r.addDeparted(row.VIPs, old.VIPs, main.VIPs)
	r.addDeparted(row.VIPs, r.untranslated(main, old), main.VIPs)
	anew := len(row.VIPs) > 0
	r.addDeparted(row.VIPs, present.VIPs, main.VIPs)
	attached := present.Options[optionFlush] != ""
	switch {
	case len(row.VIPs) == 0, !anew && attached && present.Age >= flushNotice:
		return nil
	case !anew && (attached || present.Age >= flushPause):
		row.Switches, row.Routers = main.Switches, main.Routers
		row.Options = map[string]string{optionFlush: "true"}
	}
	for _, key := range slices.Sorted(maps.Keys(row.VIPs)) {
		row.Checks = append(row.Checks, stored.Check{VIP: key})
	}
	return []stored.Row{row}
}

// untranslated says, for each key that some switch or router begins to balance, where its flows have gone so far.
func (r *renderer) untranslated(main, old stored.Row) map[string]string {
	attached := len(main.Switches)+len(main.Routers) > 0
	spread := len(sets.Without(main.Switches, old.Switches))+len(sets.Without(main.Routers, old.Routers)) > 0
	destinations := map[string]string{}
	for key := range main.VIPs {
		_, known := old.VIPs[key]
		if !attached || known && !spread {
			continue
		}
		destinations[key] = key
		if vip, floats := r.behindFloatingIP(key); floats {
			destinations[key] = vip
			if !known { // Once it serves, a flow that ends at the floating IP is that of a working client behind another router.
				destinations[key] += "," + key
			}
		}
	}
	return destinations
}

// behindFloatingIP returns the key of the VIP to which Neutron's NAT leads a key of a floating IP.
func (r *renderer) behindFloatingIP(key string) (vip string, floats bool) {
	front, _ := netip.ParseAddrPort(key)
	i := slices.Index(r.floating, front.Addr())
	if i < 0 {
		return "", false
	}
	port, _ := r.world.Port(r.asked.VIPs[i].PortID) // An amphora's VIPs share it.
	return netip.AddrPortFrom(cmp.Or(port.FloatingTarget, r.asked.VIPs[i].Address), front.Port()).String(), true
}

// addDeparted adds the backends that were listed before and are not now. It leaves out a floating IP
// that the load balancer no longer has, since that may already serve someone else.
func (r *renderer) addDeparted(departed, before, now map[string]string) {
	for key, backends := range before {
		front, _ := netip.ParseAddrPort(key)
		if backends == now[key] || !slices.Contains(r.frontendIPs, front.Addr()) {
			continue
		}
		gone := sets.Without(sets.Sorted(stored.SplitList(backends)), sets.Sorted(stored.SplitList(now[key])))
		stored.SetKey(departed, key, strings.Join(sets.Sorted(append(gone, stored.SplitList(departed[key])...)), ","))
	}
}
