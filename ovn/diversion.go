package ovn

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

// A migration changes a few things in OVN that are not a load balancer's rows, and that the cache does not hold.

const tableStaticMAC = "Static_MAC_Binding"

// withheldAddress takes the place of an amphora's IPv6 VIPs. With no IPv6 address at all, OVN would let it claim any.
const withheldAddress = "100::"

// Divert makes those things match a migration's phase.
func (d *Databases) Divert(m messages.Migration) error {
	if (m.Phase == messages.Restoring || m.Phase == messages.Withdrawing) && len(m.Amphorae) > 0 {
		d.remindRouters(m)
	}
	operations, err := d.withholdIPv6(m)
	if err != nil {
		return err
	}
	d.Read(func(view View) {
		operations = slices.Concat(operations, view.pinAmphora(m), view.centraliseVIP(m, time.Now()))
	})
	if len(operations) > 0 {
		_, err = d.nb.Transact(operations...)
	}
	return err
}

// pinAmphora keeps the routers sending to the amphora. They would otherwise learn their own MAC address from the announcement.
func (v View) pinAmphora(m messages.Migration) (operations []ovsdb.Operation) {
	pinned := !m.Held && len(m.Amphorae) > 0 && (m.Phase.Diverted() && m.Phase != messages.Finishing || m.Phase == messages.Restoring)
	for _, router := range v.Interfaces(m.NetworkID) {
		for _, vip := range m.VIPs {
			name := routerPortPrefix + router.PortID
			remove := ovsdb.Delete(tableStaticMAC, ovsdb.Equal("logical_port", name))
			remove.Where = append(remove.Where, ovsdb.Equal("ip", vip.String()))
			if operations = append(operations, remove); pinned && router.Holds(vip) {
				operations = append(operations, ovsdb.Insert(tableStaticMAC, "", ovsdb.Row{
					"logical_port": name, "ip": vip.String(), "mac": m.Amphorae[0].MAC, "override_dynamic_mac": true,
				}))
			}
		}
	}
	return operations
}

// remindRouters corrects what they have learnt behind the static binding. If the Southbound database refuses, they learn
// it from the next announcement.
func (d *Databases) remindRouters(m messages.Migration) {
	var operations []ovsdb.Operation
	d.Read(func(view View) {
		for _, router := range view.Interfaces(m.NetworkID) {
			for _, vip := range m.VIPs {
				update := ovsdb.Update("MAC_Binding", ovsdb.Equal("logical_port", routerPortPrefix+router.PortID), ovsdb.Row{"mac": m.Amphorae[0].MAC})
				update.Where = append(update.Where, ovsdb.Equal("ip", vip.String()))
				operations = append(operations, update)
			}
		}
	})
	_, _ = d.sb.Transact(operations...)
}

func (d *Databases) withholdIPv6(m messages.Migration) (operations []ovsdb.Operation, _ error) {
	vips := slices.DeleteFunc(slices.Clone(m.VIPs), netip.Addr.Is4)
	if len(vips) == 0 {
		return nil, nil
	}
	var portIDs []string
	for _, amphora := range m.Amphorae {
		portIDs = append(portIDs, amphora.PortID)
	}
	type row struct {
		Security atoms `json:"port_security"`
	}
	found, err := selectEach[row](d.nb, portIDs, func(id string) ovsdb.Operation {
		return ovsdb.Select(tablePort, []string{"port_security"}, ovsdb.Equal("name", id))
	})
	for id, rows := range found {
		if len(rows) == 1 && len(rows[0].Security) == 1 {
			due := portSecurity(rows[0].Security[0], vips, m.Phase.ProxiesServe())
			operations = append(operations, ovsdb.Update(tablePort, ovsdb.Equal("name", id), ovsdb.Row{"port_security": due}))
		}
	}
	return operations, err
}

// portSecurity takes some addresses out of an entry, which is a MAC address and its IP addresses, or puts them back.
func portSecurity(entry string, vips []netip.Addr, withheld bool) string {
	words := slices.DeleteFunc(strings.Fields(entry), func(word string) bool {
		address, _ := netip.ParseAddr(word)
		return word == withheldAddress || slices.Contains(vips, address)
	})
	if withheld {
		return strings.Join(append(words, withheldAddress), " ")
	}
	for _, vip := range vips {
		words = append(words, vip.String())
	}
	return strings.Join(words, " ")
}

// VIPHolder returns the port that has last claimed a virtual port's address, if any has.
func (d *Databases) VIPHolder(vipPortID string) (string, error) {
	type row struct {
		Parent atoms `json:"virtual_parent"`
	}
	found, err := selectRows[row](d.sb, ovsdb.Select(tableBinding, []string{"virtual_parent"}, ovsdb.Equal("logical_port", vipPortID)))
	if err != nil || len(found[0]) == 0 {
		return "", err
	}
	return strings.Join(found[0][0].Parent, ""), nil
}

// GroupsAt reads what filters the ports at some places. It leaves out those that have no port.
func (d *Databases) GroupsAt(sites []locate.Site) (map[locate.Site]observed.SecurityGroups, error) {
	portAt, rows := map[locate.Site]string{}, map[string]string{}
	d.Read(func(view View) {
		for _, site := range sites {
			if port, exists := view.PortAt(site.NetworkID, site.Address); exists {
				portAt[site], rows[port.ID] = port.ID, view.north.portsByID[port.ID].row.uuid()
			}
		}
	})
	byPort, bySite := map[string]observed.SecurityGroups{}, map[locate.Site]observed.SecurityGroups{}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(rows)), maxPortsRead) {
		some, evidence := map[string]string{}, explain.Evidence{}
		for _, id := range ids {
			some[id] = rows[id]
		}
		if err := d.readSecurityGroups(some, &evidence); err != nil {
			return nil, err
		}
		maps.Copy(byPort, evidence.Ports)
	}
	for site, id := range portAt {
		bySite[site] = byPort[id]
	}
	return bySite, nil
}
