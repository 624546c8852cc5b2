package ovn

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// View is one moment of the cache, and the core's observed.Facts. It is valid during Read only, but
// what its methods return may be kept.
type View struct {
	north    *northbound
	south    *southbound
	agents   *agentFacts
	rights   map[string]observed.Rights
	routes   map[string][]messages.Route
	rules    *ruleBook
	revision uint64
}

// Revision changes whenever any of the facts may have. A load balancer's own rows are not facts.
func (v View) Revision() uint64 { return v.revision }

// LoadBalancerIDs lists the load balancers that have rows, auxiliary rows, filters or sets.
func (v View) LoadBalancerIDs() []string {
	n := v.north
	var rowless []string
	for _, owners := range []iter.Seq[string]{maps.Keys(n.aclsOf), maps.Keys(n.auxiliaryOf), maps.Keys(n.setsOf), maps.Keys(n.groupsOf)} {
		for id := range owners {
			if n.balancers[id] == nil {
				rowless = append(rowless, id)
			}
		}
	}
	slices.Sort(rowless)
	return slices.AppendSeq(slices.Compact(rowless), maps.Keys(n.balancers))
}

// Stored returns what a load balancer's rows say.
func (v View) Stored(id string) stored.Stored {
	if b := v.north.balancers[id]; b != nil {
		return b.stored
	}
	return stored.Decode(id, nil)
}

// State returns a load balancer's rows and filters.
func (v View) State(id string) stored.State {
	state := stored.State{ID: id, Sets: v.sourceSets(id), Groups: v.filterGroups(id)}
	if b := v.north.balancers[id]; b != nil {
		state.Rows = v.attached(b.rowIDs)
	}
	if uuids := v.north.auxiliaryOf[id]; len(uuids) > 0 {
		state.Auxiliary = v.attached(slices.Sorted(slices.Values(uuids)))
	}
	for _, uuid := range slices.Sorted(slices.Values(v.north.aclsOf[id])) {
		for _, holder := range v.north.holders[uuid] {
			filter := v.north.acls[uuid].Filter
			filter.Switch = holder.name
			state.Filters = append(state.Filters, filter)
		}
	}
	return state
}

// attached returns rows with their checks and the names of their holders.
func (v View) attached(uuids []string) []stored.Row {
	rows := v.north.rowsOf(uuids)
	for i := range rows {
		row := &rows[i]
		if changed, flushes := v.north.flushes[v.north.rows[row.UUID]]; flushes {
			row.Age = max(0, v.south.clock-changed)
		}
		for _, holder := range v.north.holders[row.UUID] {
			if holder.router {
				row.Routers = append(row.Routers, holder.name)
			} else {
				row.Switches = append(row.Switches, holder.name)
			}
		}
		slices.Sort(row.Routers)
		slices.Sort(row.Switches)
	}
	return rows
}

// UsersOf lists the load balancers that probe a backend.
func (v View) UsersOf(backend observed.Backend) []string {
	return slices.Clone(v.north.interestedIn(lb.BackendInterest(backend)))
}

// OwnerOf returns the load balancer whose rows hold a pool, or a listener or a policy of the provider ovnlb.
func (v View) OwnerOf(childID string) (id string, ok bool) {
	if ids := v.north.interestedIn(lb.Interest{Topic: lb.OnChild, Name: childID}); len(ids) == 1 {
		return ids[0], true
	}
	return "", false
}

// OwnedVIPPortsWork reports whether a VIP port may have an owner. Neutron then leaves its address
// in place, and unless this option is set OVN answers ARP for the VIP with that dead port's MAC.
func (v View) OwnedVIPPortsWork() bool { return v.north.ownedVIPPortsWork() }

func (v View) HashesIPv6() bool { return v.north.hashesIPv6 }

func (v View) Switch(networkID string) (exists, provider bool) {
	for _, d := range v.north.named[observed.SwitchName(networkID)] {
		if !d.router {
			routed := len(v.north.interfaces[networkID]) > 0 && len(v.north.gateways[networkID]) == 0
			return true, d.physical() && !routed
		}
	}
	return false, false
}

func (v View) MTU(networkID string) (mtu int) {
	for _, d := range v.north.named[observed.SwitchName(networkID)] {
		if !d.router {
			mtu, _ = strconv.Atoi(d.mtu)
		}
	}
	return mtu
}

func (v View) Localnets(networkID string) (names []string) {
	for _, d := range v.north.named[observed.SwitchName(networkID)] {
		names = append(names, d.localnets...)
	}
	return names
}

func (v View) DropsOneWayTCP(networkID string) bool {
	return v.north.globalOptions["use_ct_inv_match"] != "false" &&
		slices.ContainsFunc(v.north.named[observed.SwitchName(networkID)], func(d *datapath) bool { return d.physical() })
}

// AnyDropsOneWayTCP reports whether that is so of some tenant network that has a load balancer.
func (v View) AnyDropsOneWayTCP() bool {
	for _, holders := range v.north.holders {
		for _, d := range holders {
			id := observed.NetworkOf(d.name)
			if _, provider := v.Switch(id); !d.router && !provider && v.DropsOneWayTCP(id) {
				return true
			}
		}
	}
	return false
}

func (v View) Interfaces(networkID string) []observed.RouterPort {
	return copies(v.north.interfaces[networkID])
}

func (v View) Gateways(networkID string) []observed.RouterPort {
	return copies(v.north.gateways[networkID])
}

func copies(shared []*observed.RouterPort) (ports []observed.RouterPort) {
	for _, port := range shared {
		ports = append(ports, *port)
	}
	return ports
}

func (v View) RouterPorts(router string) []observed.RouterPort {
	for _, d := range v.north.named[router] {
		if d.router {
			return d.ports
		}
	}
	return nil
}

func (v View) Port(id string) (observed.Port, bool) { return v.public(v.north.portsByID[id]) }

func (v View) PortAt(networkID string, address netip.Addr) (observed.Port, bool) {
	return v.public(lowest(v.north.portsAt.get(digestOf(location{networkID, address}))))
}

func (v View) AddressTaken(networkID string, address netip.Addr) bool {
	where := location{networkID, address}
	if len(v.north.portsAt.get(digestOf(where))) > 0 {
		return true
	}
	name := observed.SwitchName(networkID)
	for _, ports := range v.north.labelled {
		if slices.ContainsFunc(ports, func(p *port) bool { return p.switchName == name && slices.Contains(slices.Collect(p.fixedIPs), where) }) {
			return true
		}
	}
	return false
}

func (v View) public(p *port) (observed.Port, bool) {
	if p == nil {
		return observed.Port{}, false
	}
	public := observed.Port{ID: p.id, NetworkID: observed.NetworkOf(p.switchName), ProjectID: p.projectID, Disabled: p.disabled}
	public.InUse, public.Local, public.Unprobeable = p.hasDevice, p.kind == "localport", p.unprobeable()
	public.AnswersARP = len(p.addresses) > 0 && !slices.Contains(p.addresses, "unknown") && p.kind == ""
	public.Balancer = p.balancerDevice
	if p.forServer() {
		public.Link = p.link
	}
	if p.floatingIP != "" {
		public.FloatingIP, _ = messages.ParseAddress(p.floatingIP)
		for _, uuid := range v.north.natsOf[p.id] {
			rule := v.north.nats[uuid]
			public.FloatingRouter = max(public.FloatingRouter, rule.router)
			if rule.externalIP == public.FloatingIP {
				public.FloatingTarget = rule.logicalIP
			}
		}
	}
	return public, true
}

// lowest breaks ties alike on every daemon.
func lowest(ports []*port) *port {
	if len(ports) == 0 {
		return nil
	}
	return slices.MinFunc(ports, func(a, b *port) int { return strings.Compare(a.id, b.id) })
}

func (v View) ProbeSource(subnetID string, subnet messages.Subnet) (source netip.Addr, ok bool) {
	var winner string
	for _, p := range v.north.labelled[messages.ProbePortName(subnetID)] {
		if _, genuine := messages.ProbePortOf(p.label, p.owner); !genuine || ok && p.id > winner {
			continue
		}
		for where := range p.locations {
			if where.networkID == subnet.NetworkID && subnet.Prefix.Contains(where.address) {
				source, winner, ok = where.address, p.id, true
			}
		}
	}
	return source, ok
}

func (v View) Probe(backend observed.Backend) observed.Probe {
	if m := v.south.byBackend[digestOf(backend)]; m != nil {
		age := max(0, v.south.clock-m.seen)
		return observed.Probe{Status: m.status, Since: m.since, Exists: true, Age: age, Passed: m.passed, Rise: v.south.primers[m]}
	}
	return observed.Probe{}
}

func (v View) DistributedNATs(portID string) (uuids []string) {
	for _, uuid := range v.north.natsOf[portID] {
		if rule := v.north.nats[uuid]; rule.logicalPort != "" || rule.externalMAC != "" {
			uuids = append(uuids, uuid)
		}
	}
	return uuids
}
