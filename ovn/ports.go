package ovn

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

// port is a Logical_Switch_Port. There may be very many, so it holds little.
type port struct {
	*portClass
	id, floatingIP string
	// label is the Neutron name, kept only for ports named like a provider's.
	label     string
	addresses []string
	// cidrs are Neutron's fixed IPs, between spaces.
	cidrs string
	row   rowID
}

// portClass is what many ports have in common. They share one, so it is replaced and never edited.
type portClass struct {
	kind, switchName, owner, projectID string
	// securityGroups are ids, between spaces.
	securityGroups string
	// mark is the device id, if that stands for the settings of a proxy's front port.
	mark     string
	disabled bool
	link     observed.Link
	// hasDevice means that the port has a device id, and balancerDevice that it is a load balancer's.
	hasDevice, balancerDevice bool
}

// share returns the copy of a class that other ports use. Nothing says when a class has lost its last
// port, so all are forgotten once there are too many, which costs only some sharing.
func (n *northbound) share(class portClass) *portClass {
	if n.classes[class] == nil {
		if len(n.classes) > len(n.ports) {
			clear(n.classes)
		}
		n.classes[class] = new(class)
	}
	return n.classes[class]
}

type location struct {
	networkID string
	address   netip.Addr
}

// locations yields the port's addresses. Each entry of the column is a MAC, then IP addresses.
func (p *port) locations(yield func(location) bool) {
	for _, text := range p.addresses {
		_, rest, _ := strings.Cut(text, " ")
		if text == "unknown" && len(p.addresses) == 1 { // a port with neither port security nor DHCP
			rest = p.cidrs
		}
		for field := range strings.FieldsSeq(rest) {
			field, _, _ = strings.Cut(field, "/")
			if address, err := netip.ParseAddr(field); err == nil && !yield(location{observed.NetworkOf(p.switchName), address}) {
				return
			}
		}
	}
}

var links = map[string]observed.Link{"true": observed.LinkUp, "false": observed.LinkDown}

// forServer reports whether a server binds the port. Other ports can carry traffic while they are down.
func (p *port) forServer() bool {
	_, isVIP := messages.VIPPortOf(p.label)
	return (p.kind == "" || p.kind == "virtual") && !p.balancerDevice && !isVIP
}

// unprobeable reports whether OVN lacks the MAC address or the chassis that it needs to probe the port.
func (p *port) unprobeable() bool {
	addressless := len(p.addresses) == 1 && p.addresses[0] == "unknown"
	return addressless || !p.forServer() && p.kind != "external"
}

func (u *update) port(c *ovsdb.Change) {
	row := rowIDOf(c.UUID)
	p := entry(u.ports, row)
	old := *p
	p.row, p.portClass = row, &u.class
	if u.class = (portClass{}); old.portClass != nil {
		u.class = *old.portClass
	}
	for column := range c.Columns {
		switch column {
		case "name":
			p.id = c.String()
		case "type":
			p.kind = c.String()
		case "addresses":
			p.addresses = c.PatchSet(p.addresses)
		case "enabled":
			p.disabled = c.String() == "false"
		case "up":
			p.link = links[c.String()]
		case "external_ids":
			c.Pairs(p.patchExternalID)
		}
	}
	p.portClass = u.share(u.class)
	if old.id != "" {
		u.unlistPort(p, &old)
		if c.Deleted || old.cidrs != p.cidrs {
			for where := range old.fixedIPs {
				u.vacated.add(where)
			}
		}
	} else if _, probes := messages.ProbePortOf(p.label, p.owner); probes && u.announce {
		u.newProbeSources = slices.AppendSeq(u.newProbeSources, p.fixedIPs)
	}
	if localnet := p.kind == "localnet" && !c.Deleted; localnet != u.localnets[row] || localnet && p.id != old.id {
		u.localnetMoved = true
		if delete(u.localnets, row); localnet {
			u.localnets[row] = true
		}
	}
	if c.Deleted {
		delete(u.ports, row)
	} else {
		u.listPort(p)
		u.noteAnnouncement(p)
	}
}

func (p *port) patchExternalID(key, value []byte) {
	switch string(key) {
	case "neutron:network_name":
		p.switchName = ovsdb.PatchValue(p.switchName, value)
	case "neutron:cidrs":
		p.cidrs = ovsdb.PatchValue(p.cidrs, value)
	case "neutron:device_owner":
		p.owner = ovsdb.PatchValue(p.owner, value)
	case "neutron:project_id":
		p.projectID = ovsdb.PatchValue(p.projectID, value)
	case "neutron:security_group_ids":
		p.securityGroups = ovsdb.PatchValue(p.securityGroups, value)
	case "neutron:port_fip":
		p.floatingIP = ovsdb.PatchValue(p.floatingIP, value)
	case "neutron:device_id": // Neutron empties this key, and never removes it
		p.hasDevice, p.balancerDevice = len(value) > 0, bytes.HasPrefix(value, []byte(messages.VIPDeviceID("")))
		if p.mark = ""; bytes.HasPrefix(value, []byte(messages.MarkPrefix)) {
			p.mark = string(value)
		}
	case "neutron:port_name":
		if !bytes.HasPrefix(value, []byte(messages.PortPrefix)) {
			value = nil
		}
		p.label = ovsdb.PatchValue(p.label, value)
	}
}

func (u *update) listPort(p *port) {
	u.portsByID[p.id] = p
	for where := range p.locations {
		u.portsAt.add(digestOf(where), p)
	}
	if p.label != "" {
		u.labelled.add(p.label, p)
		u.listAgentPort(p)
	}
	u.touchPort(p)
}

func (u *update) unlistPort(p, old *port) {
	if u.portsByID[old.id] == p { // a batch may replace a port, in either order
		delete(u.portsByID, old.id)
	}
	for where := range old.locations {
		u.portsAt.remove(digestOf(where), p)
	}
	u.labelled.remove(old.label, p)
	u.unlistAgentPort(p, old)
	u.touchPort(old)
}

func (u *update) touchPort(p *port) {
	if !u.announce {
		return
	}
	u.touch(lb.Interest{Topic: lb.OnVIPPort, Name: p.id}, messages.CauseFloatingIP)
	for where := range p.locations {
		u.touch(lb.Interest{Topic: lb.OnMember, Name: where.networkID, Address: where.address}, messages.CauseTopology)
	}
	if subnetID, ok := messages.ProbePortOf(p.label, p.owner); ok {
		u.touch(lb.Interest{Topic: lb.OnProbes, Name: subnetID}, messages.CauseTopology)
	}
	if p.kind == "router" {
		u.rewiredPorts = append(u.rewiredPorts, routerPortPrefix+p.id)
	}
}
