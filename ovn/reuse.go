package ovn

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// Neutron gives the address of a deleted port to a new one at once. Machines in the subnet may still remember the old MAC
// address, and OVN announces neither a VIP nor the source of its probes. So the cache notices such reuse.

// ReusedAddress is a new VIP or probe source that another port has had.
type ReusedAddress struct {
	NetworkID string
	Address   netip.Addr
	// MAC is what OVN now answers with.
	MAC string
	// PortID is set if a migration waits for the announcement, and watches that port.
	PortID string
}

// rememberedVacancies is the least number of given-up addresses that are remembered.
const rememberedVacancies = 50_000

// vacancies holds the locations that ports have given up, in two generations so that the oldest are cheap to forget.
type vacancies struct{ recent, older map[digest]bool }

func (v *vacancies) add(where location) {
	if v.recent == nil || len(v.recent) >= rememberedVacancies {
		v.recent, v.older = map[digest]bool{}, v.recent
	}
	v.recent[digestOf(where)] = true
}

func (v *vacancies) has(where location) bool {
	return v.recent[digestOf(where)] || v.older[digestOf(where)]
}

// fixedIPs yields the addresses that Neutron has given the port, which OVN need not know as such.
func (p *port) fixedIPs(yield func(location) bool) {
	for field := range strings.FieldsSeq(p.cidrs) {
		if prefix, err := netip.ParsePrefix(field); err == nil && !yield(location{observed.NetworkOf(p.switchName), prefix.Addr()}) {
			return
		}
	}
}

// noteNewVIPs takes the load balancer's present and earlier contents.
func (u *update) noteNewVIPs(now, was stored.Stored) {
	if !u.announce || len(was.Intent.VIPs) > 0 || u.migrations[now.Intent.ID].Phase != "" { // An amphora still has that one.
		return
	}
	for _, vip := range now.Intent.VIPs {
		u.newVIPs = append(u.newVIPs, location{now.Intent.Subnets[vip.SubnetID].NetworkID, vip.Address})
	}
}

// settleReuse leaves out a VIP that no router answers for.
func (u *update) settleReuse() {
	note := func(where location, mac string) {
		if mac != "" && u.vacated.has(where) {
			u.notice.Reused = append(u.notice.Reused, ReusedAddress{NetworkID: where.networkID, Address: where.address, MAC: mac})
		}
	}
	for _, id := range u.migrated {
		u.notice.Reused = append(u.notice.Reused, View{north: u.northbound}.announcements(u.migrations[id])...)
	}
	for _, where := range u.newProbeSources {
		note(where, u.globalOptions["svc_monitor_mac"])
	}
	for _, where := range u.newVIPs {
		interfaces := u.interfaces[where.networkID]
		if i := slices.IndexFunc(interfaces, func(p *observed.RouterPort) bool { return p.Holds(where.address) }); i >= 0 {
			note(where, interfaces[i].MAC)
		}
	}
}

const announcementPortPrefix = "ovnlb-announcement-"

// AddAnnouncementPort makes a switch port with no address and no port security, which may therefore speak for another.
// Neutron does not know it, so it uses no quota and keeps no subnet from being deleted.
func (d *Databases) AddAnnouncementPort(address ReusedAddress) (id string, err error) {
	id, networkID := cmp.Or(address.PortID, announcementPortPrefix+strings.ToLower(rand.Text()[:16])), address.NetworkID
	results, err := d.nb.Transact(
		ovsdb.Insert(tablePort, "port", ovsdb.Row{"name": id, "external_ids": ovsdb.Map{keyOwner: owner}}),
		ovsdb.Mutate(tableSwitch, ovsdb.Equal("name", observed.SwitchName(networkID)), ovsdb.Mutation{"ports", "insert", ovsdb.NamedUUID("port")}),
	)
	if err == nil && results[1].Count == 0 {
		err = fmt.Errorf("network %s has no switch", networkID)
	}
	return id, err
}

// RemoveAnnouncementPorts removes all but those that are in use, whichever daemon made them.
func (d *Databases) RemoveAnnouncementPorts(inUse func(id string) bool) error {
	var operations []ovsdb.Operation
	d.Read(func(view View) {
		for row, p := range view.north.ports {
			if parent := view.north.parents[row]; strings.HasPrefix(p.id, announcementPortPrefix) && parent != nil && !inUse(p.id) {
				operations = append(operations, ovsdb.Mutate(tableSwitch, ovsdb.Is(parent.uuid), ovsdb.Mutation{"ports", "delete", ovsdb.UUID(row.uuid())}))
			}
		}
	})
	if len(operations) == 0 {
		return nil
	}
	_, err := d.nb.Transact(operations...)
	return err
}
