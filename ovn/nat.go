package ovn

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/ovsdb"
)

// nat is the NAT row of a floating IP.
type nat struct {
	floatingIPID, fixedPortID string
	logicalPort, externalMAC  string
	router                    string
	externalIP, logicalIP     netip.Addr
	// stateless is true only if a migration has made it so.
	stateless bool
}

func (n *nat) portID() string { return cmp.Or(n.fixedPortID, n.logicalPort) }

func (u *update) nat(c *ovsdb.Change) {
	rule := entry(u.nats, c.UUID)
	old := *rule
	u.natsOf.remove(old.portID(), c.UUID)
	delete(u.centralised, rule)
	if c.Deleted {
		delete(u.nats, c.UUID)
		return
	}
	for column := range c.Columns {
		switch column {
		case "external_ip":
			rule.externalIP, _ = messages.ParseAddress(c.String())
		case "logical_ip":
			rule.logicalIP, _ = messages.ParseAddress(c.String())
		case "logical_port":
			rule.logicalPort = c.String()
		case "external_mac":
			rule.externalMAC = c.String()
		case "external_ids":
			ids := c.PatchMap(map[string]string{
				"neutron:fip_id": rule.floatingIPID, "neutron:fip_port_id": rule.fixedPortID,
				"neutron:router_name": rule.router, keyStateless: strconv.FormatBool(rule.stateless),
			})
			rule.stateless = ids[keyStateless] == "true"
			rule.router = intern(ids["neutron:router_name"])
			rule.floatingIPID, rule.fixedPortID = ids["neutron:fip_id"], ids["neutron:fip_port_id"]
		}
	}
	u.natsOf.add(rule.portID(), c.UUID)
	if rule.logicalPort == "" && rule.floatingIPID != "" {
		u.centralised[rule] = true
	}
	if *rule != old {
		u.natPorts = append(u.natPorts, rule.portID())
		u.notice.NAT = true
	}
}

func (u *update) settleNATs() {
	for _, id := range u.natPorts {
		u.touch(lb.Interest{Topic: lb.OnVIPPort, Name: id}, messages.CauseFloatingIP)
		if p := u.portsByID[id]; p != nil {
			for where := range p.locations {
				u.touch(lb.Interest{Topic: lb.OnMember, Name: where.networkID, Address: where.address}, messages.CauseFloatingIP)
			}
		}
	}
}

// MemberUse says what load balancers make of a port.
type MemberUse int

const (
	NotAMember MemberUse = iota
	Member
	// ExposedMember is a member of a load balancer that has a floating IP.
	ExposedMember
)

// CentralisedIP is a floating IP that is not distributed.
type CentralisedIP struct {
	ID, PortID string
	Use        MemberUse
}

// CentralisedIPs lists those whose port OVN has.
func (v View) CentralisedIPs() (found []CentralisedIP) {
	for rule := range v.north.centralised {
		if p := v.north.portsByID[rule.portID()]; p != nil {
			found = append(found, CentralisedIP{rule.floatingIPID, p.id, v.memberUse(p)})
		}
	}
	return found
}

func (v View) memberUse(p *port) (use MemberUse) {
	for where := range p.locations {
		for _, id := range v.north.interestedIn(lb.Interest{Topic: lb.OnMember, Name: where.networkID, Address: where.address}) {
			if v.north.balancers[id].stored.Exposed {
				return ExposedMember
			}
		}
		atPort := func(m messages.Member) bool { return m.Address == where.address }
		for _, id := range v.north.interestedIn(lb.Interest{Topic: lb.OnNetwork, Name: where.networkID}) {
			for _, pool := range v.north.balancers[id].stored.Intent.Pools {
				if slices.ContainsFunc(pool.Members, atPort) {
					use = Member
				}
			}
		}
	}
	return use
}
