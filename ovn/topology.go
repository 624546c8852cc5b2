package ovn

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

const routerPortPrefix = "lrp-"

// datapath is a Logical_Switch or a Logical_Router.
type datapath struct {
	uuid, name string
	router     bool

	// Neutron marks a physical network from release 28; before, only a localnet port tells.
	physicalNetwork string
	mtu             string
	localnets       []string // port names, sorted

	portIDs []string
	ports   []observed.RouterPort
}

type routerPort struct {
	name, switchName, externalGateway string
	subnetIDs                         string // between spaces
	networks, chassis                 []string
	chassisGroup, mac                 string
}

func (u *update) datapath(c *ovsdb.Change) {
	d := entry(u.datapaths, c.UUID)
	if d.uuid == "" {
		d.uuid, d.router = c.UUID, c.Table == tableRouter
		u.rename(d, "") // a row without a name omits the column
	}
	if c.Deleted {
		u.named.remove(d.name, d)
		delete(u.datapaths, c.UUID)
		d.portIDs, u.gone[d], u.rewired[d] = nil, true, true
	}
	for column := range c.Columns {
		switch column {
		case "name":
			u.rename(d, c.String())
		case "load_balancer", "acls":
			c.Each(func(uuid string) {
				u.holders.toggle(uuid, d)
				u.moved = append(u.moved, uuid)
			})
		case "ports":
			c.Each(func(uuid string) { u.togglePort(d, uuid) })
		case "external_ids":
			c.Pairs(func(key, value []byte) {
				switch string(key) {
				case "neutron:provnet-physical-network":
					d.physicalNetwork, u.rewired[d] = ovsdb.PatchValue(d.physicalNetwork, value), true
				case "neutron:mtu":
					d.mtu, u.rewired[d] = ovsdb.PatchValue(d.mtu, value), true
				}
			})
		}
	}
}

func (u *update) rename(d *datapath, name string) {
	u.named.remove(d.name, d)
	u.touchNetwork(observed.NetworkOf(d.name))
	d.name, u.rewired[d] = name, true
	u.named.add(name, d)
}

func (u *update) togglePort(d *datapath, uuid string) {
	row := rowIDOf(uuid)
	if u.parents[row] == d {
		delete(u.parents, row)
	} else {
		u.parents[row] = d
	}
	u.localnetMoved = u.localnetMoved || u.localnets[row]
	if !d.router {
		return
	}
	if i := slices.Index(d.portIDs, uuid); i >= 0 {
		d.portIDs = slices.Delete(d.portIDs, i, i+1)
	} else {
		d.portIDs = append(d.portIDs, uuid)
	}
	u.rewired[d] = true
}

func (u *update) routerPort(c *ovsdb.Change) {
	p := entry(u.routerPorts, c.UUID)
	if u.routerPortsByName[p.name] == c.UUID {
		delete(u.routerPortsByName, p.name)
	}
	if c.Deleted {
		delete(u.routerPorts, c.UUID)
		return
	}
	for column := range c.Columns {
		switch column {
		case "name":
			p.name = c.String()
		case "mac":
			p.mac = c.String()
		case "networks":
			p.networks = c.PatchSet(p.networks)
		case "gateway_chassis":
			p.chassis = c.PatchSet(p.chassis)
		case "ha_chassis_group":
			p.chassisGroup = c.String()
		case "external_ids":
			ids := c.PatchMap(map[string]string{
				"neutron:network_name": p.switchName, "neutron:is_ext_gw": p.externalGateway,
				"neutron:subnet_ids": p.subnetIDs,
			})
			p.subnetIDs = ids["neutron:subnet_ids"]
			p.switchName, p.externalGateway = ids["neutron:network_name"], ids["neutron:is_ext_gw"]
		}
	}
	u.routerPortsByName[p.name] = c.UUID
	u.rewiredPorts = append(u.rewiredPorts, p.name)
}

func (u *update) touchNetwork(networkID string) {
	u.touch(lb.Interest{Topic: lb.OnNetwork, Name: networkID}, messages.CauseTopology)
}

// settleTopology derives routers' ports and provider networks, and wakes whom they concern.
func (u *update) settleTopology() {
	if u.localnetMoved {
		u.findLocalnets()
	}
	for _, name := range u.rewiredPorts {
		if router := u.parents[rowIDOf(u.routerPortsByName[name])]; router != nil {
			u.rewired[router] = true
		}
	}
	changed := map[*datapath]bool{}
	for _, router := range slices.Collect(maps.Keys(u.rewired)) {
		if router.router && (u.rewire(router) || u.gone[router]) {
			changed[router] = true
		}
	}
	for d := range u.rewired {
		if d.router {
			continue
		}
		changed[d] = true
		u.touchNetwork(observed.NetworkOf(d.name))
		for _, port := range u.interfaces[observed.NetworkOf(d.name)] {
			for _, router := range u.named[port.Router] {
				changed[router] = true
			}
		}
	}
	u.visitHeld(changed)
	for _, uuid := range u.moved {
		u.wakeOwner(uuid)
	}
}

func (u *update) findLocalnets() {
	found := map[*datapath][]string{}
	for uuid := range u.localnets {
		found[u.parents[uuid]] = append(found[u.parents[uuid]], u.ports[uuid].id)
	}
	for _, d := range u.datapaths {
		if slices.Sort(found[d]); !slices.Equal(d.localnets, found[d]) {
			d.localnets, u.rewired[d] = found[d], true
		}
	}
}

// visitHeld wakes what the changed datapaths hold, and forgets those that are gone. Such changes
// are rare enough for a scan to cost less than an index.
func (u *update) visitHeld(changed map[*datapath]bool) {
	if len(changed) == 0 || !u.announce {
		return
	}
	for uuid, holders := range u.holders {
		if slices.ContainsFunc(holders, func(d *datapath) bool { return changed[d] }) {
			u.wakeOwner(uuid)
			for d := range u.gone {
				u.holders.remove(uuid, d)
			}
		}
	}
	if len(u.gone) > 0 {
		for uuid, parent := range u.parents {
			if u.gone[parent] {
				delete(u.parents, uuid)
			}
		}
	}
}

func (u *update) wakeOwner(uuid string) {
	if row := u.rows[uuid]; row != nil {
		u.wake(cmp.Or(row.of, row.helps), messages.CauseTopology)
	} else if rule := u.acls[uuid]; rule != nil && messages.ValidID(rule.of) {
		u.wake(rule.of, messages.CauseTopology)
	}
}

// rewire derives a router's ports, and reports whether they differ.
func (u *update) rewire(router *datapath) bool {
	var ports []observed.RouterPort
	for _, uuid := range router.portIDs {
		if p := u.routerPorts[uuid]; p != nil {
			ports = append(ports, u.describe(router, p))
		}
	}
	if reflect.DeepEqual(ports, router.ports) {
		return false
	}
	for i, port := range router.ports {
		u.routerPortsLike(port).remove(port.NetworkID, &router.ports[i])
		u.touchRouted(port)
	}
	router.ports = ports
	for i, port := range ports {
		u.routerPortsLike(port).add(port.NetworkID, &ports[i])
		u.touchRouted(port)
	}
	return true
}

// touchRouted notes that a network has gained or lost a router's port. That can decide whether
// it is a provider network, or is shared with another project.
func (u *update) touchRouted(port observed.RouterPort) {
	if port.Gateway && len(u.interfaces[port.NetworkID]) == 0 {
		return
	}
	u.touchNetwork(port.NetworkID)
	for _, d := range u.named[observed.SwitchName(port.NetworkID)] {
		u.rewired[d] = true
	}
}

func (d *datapath) physical() bool { return len(d.localnets) > 0 || d.physicalNetwork != "" }

func (n *northbound) routerPortsLike(port observed.RouterPort) index[string, *observed.RouterPort] {
	if port.Gateway {
		return n.gateways
	}
	return n.interfaces
}

func (u *update) describe(router *datapath, p *routerPort) observed.RouterPort {
	port := observed.RouterPort{Router: router.name, MAC: p.mac, NetworkID: observed.NetworkOf(p.switchName)}
	if id, ok := strings.CutPrefix(p.name, routerPortPrefix); ok {
		port.PortID = id
	}
	for _, text := range p.networks {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			port.Prefixes, port.Addresses = append(port.Prefixes, prefix.Masked()), append(port.Addresses, prefix.Addr())
		}
	}
	// Neutron says so from release 24. Before that the peer's owner tells, even with no chassis yet.
	peer := u.portsByID[port.PortID]
	port.Gateway = strings.EqualFold(p.externalGateway, "true") || peer != nil && peer.owner == "network:router_gateway" ||
		p.externalGateway == "" && (len(p.chassis) > 0 || p.chassisGroup != "")
	if peer != nil {
		port.ProjectID, port.PeerRow = peer.projectID, peer.row.uuid()
	}
	port.SubnetIDs = subnetsOf(port.Prefixes, strings.Fields(p.subnetIDs), peer)
	return port
}

// subnetsOf puts a router port's subnets in the order of its prefixes. Neutron lists the subnets in
// the same order as the addresses of the peer.
func subnetsOf(prefixes []netip.Prefix, subnetIDs []string, peer *port) []string {
	if len(prefixes) == 1 && len(subnetIDs) == 1 {
		return subnetIDs
	}
	if peer == nil || len(strings.Fields(peer.cidrs)) != len(subnetIDs) {
		return nil
	}
	ordered := make([]string, len(prefixes))
	for i, text := range strings.Fields(peer.cidrs) {
		prefix, _ := netip.ParsePrefix(text)
		if at := slices.Index(prefixes, prefix.Masked()); at >= 0 {
			ordered[at] = subnetIDs[i]
		}
	}
	return ordered
}
