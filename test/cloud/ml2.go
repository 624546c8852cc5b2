package cloud

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ovnlb/ovn/ovsdb"
)

// ml2 keeps the Northbound rows that Neutron's ML2/OVN driver does, with distributed floating IPs.
// It remembers the uuid of each, because any other way to find a row is a scan.
type ml2 struct {
	nb      *Database
	old     bool
	subnets map[string]*subnet
	uuids   map[string]string // by Neutron's id, or for a router port by its name
}

func (m *ml2) is(id string) ovsdb.Condition { return ovsdb.Is(m.uuids[id]) }

// unlink takes a row out of its parent, which makes the server collect it.
func (m *ml2) unlink(table, parentID, column, id string) ovsdb.Operation {
	defer delete(m.uuids, id)
	return ovsdb.Mutate(table, m.is(parentID), ovsdb.Mutation{column, "delete", ovsdb.UUID(m.uuids[id])})
}

func (m *ml2) link(table, parentID, column string, rows ...ovsdb.NamedUUID) ovsdb.Operation {
	return ovsdb.Mutate(table, m.is(parentID), ovsdb.Mutation{column, "insert", ovsdb.Set[ovsdb.NamedUUID](rows)})
}

func (m *ml2) addNetwork(id string, provider bool) {
	ids := ovsdb.Map{"neutron:network_name": "net", "neutron:mtu": "1442"}
	row := keyedRow{ovsdb.Row{"name": OVNName(id)}, ovsdb.Row{"external_ids": ids}}
	var further []ovsdb.Operation
	if provider {
		row.columns["ports"] = ovsdb.NamedUUID("localnet")
		further = append(further, ovsdb.Insert("Logical_Switch_Port", "localnet", ovsdb.Row{
			"name": "provnet-" + id, "type": "localnet", "addresses": "unknown",
			"options": ovsdb.Map{"network_name": "physnet1"},
		}))
		if !m.old {
			ids["neutron:provnet-physical-network"] = "physnet1"
		}
	}
	m.uuids[id] = m.nb.insert("Logical_Switch", []keyedRow{row}, further...)[0]
}

func (m *ml2) removeNetwork(id string) {
	m.nb.Commit(ovsdb.Delete("Logical_Switch", m.is(id)))
	delete(m.uuids, id)
}

func (m *ml2) addRouter(id string) {
	row := keyedRow{ovsdb.Row{"name": OVNName(id)}, ovsdb.Row{"external_ids": ovsdb.Map{"neutron:router_name": "router"}}}
	m.uuids[id] = m.nb.insert("Logical_Router", []keyedRow{row})[0]
}

// addPorts takes ports of one network. As in Neutron, a router's own port follows separately.
func (m *ml2) addPorts(ports ...Port) {
	rows, references := make([]keyedRow, len(ports)), make([]ovsdb.NamedUUID, len(ports))
	for i, port := range ports {
		rows[i], references[i] = keyedRow{ovsdb.Row{"name": port.ID}, m.switchPort(port, "")}, nth(i)
	}
	link := m.link("Logical_Switch", ports[0].NetworkID, "ports", references...)
	for i, uuid := range m.nb.insert("Logical_Switch_Port", rows, link) {
		if m.uuids[ports[i].ID] = uuid; m.portType(ports[i]) == "router" {
			m.addRouterPort(ports[i])
		}
	}
}

func (m *ml2) updatePort(port Port, floatingIP string) {
	m.nb.Commit(ovsdb.Update("Logical_Switch_Port", m.is(port.ID), m.switchPort(port, floatingIP)))
}

func (m *ml2) removePort(port Port) {
	operations := []ovsdb.Operation{m.unlink("Logical_Switch", port.NetworkID, "ports", port.ID)}
	if m.portType(port) == "router" {
		operations = append(operations, m.unlink("Logical_Router", port.DeviceID, "ports", routerPortName(port)))
	}
	if port.DeviceOwner == routerGateway {
		operations = append(operations, ovsdb.Mutate("Logical_Router", m.is(port.DeviceID),
			ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string]{"neutron:gw_port_id"}}))
	}
	m.nb.Commit(operations...)
}

func (m *ml2) portType(port Port) string {
	switch owner := port.DeviceOwner; {
	case owner == routerInterface, owner == routerGateway:
		return "router"
	case owner == "network:distributed", owner == "ovn-lb-hm:distributed" && !m.old:
		return "localport"
	}
	return ""
}

func routerPortName(port Port) string { return "lrp-" + port.ID }

func (m *ml2) cidrs(port Port) (cidrs []string) {
	for _, ip := range port.FixedIPs {
		cidrs = append(cidrs, fmt.Sprintf("%s/%d", ip.Address, m.subnets[ip.SubnetID].CIDR.Bits()))
	}
	return cidrs
}

func (m *ml2) switchPort(port Port, floatingIP string) ovsdb.Row {
	ids := ovsdb.Map{
		"neutron:cidrs":              strings.Join(m.cidrs(port), " "),
		"neutron:device_id":          port.DeviceID,
		"neutron:device_owner":       port.DeviceOwner,
		"neutron:network_name":       OVNName(port.NetworkID),
		"neutron:port_name":          port.Name,
		"neutron:project_id":         port.ProjectID,
		"neutron:revision_number":    strconv.Itoa(port.Revision),
		"neutron:security_group_ids": "",
	}
	if floatingIP != "" {
		ids["neutron:port_fip"] = floatingIP
	}
	address := []string{port.MAC}
	for _, ip := range port.FixedIPs {
		address = append(address, ip.Address.String())
	}
	row := ovsdb.Row{"type": m.portType(port), "enabled": true, "addresses": strings.Join(address, " "), "external_ids": ids}
	switch {
	case m.portType(port) == "router":
		row["addresses"], row["options"] = "router", ovsdb.Map{"router-port": routerPortName(port)}
	case port.DeviceOwner == "" && strings.HasPrefix(port.Name, "ovn-lb-vip-"):
		row["addresses"] = ovsdb.Set[string]{}
	case port.DeviceOwner == "ovn-lb-hm:distributed" && m.old: // no port security, and no DHCP
		row["addresses"] = "unknown"
	}
	return row
}

func (m *ml2) addRouterPort(port Port) {
	name, gateway := routerPortName(port), port.DeviceOwner == routerGateway
	ids := ovsdb.Map{
		"neutron:network_name": OVNName(port.NetworkID),
		"neutron:router_name":  port.DeviceID,
		"neutron:subnet_ids":   port.SubnetID(),
	}
	if !m.old {
		ids["neutron:router_name"] = OVNName(port.DeviceID)
		ids["neutron:is_ext_gw"] = map[bool]string{true: "True", false: "False"}[gateway]
	}
	row := keyedRow{ovsdb.Row{"name": name}, ovsdb.Row{"mac": port.MAC, "networks": ovsdb.Set[string](m.cidrs(port)), "external_ids": ids}}
	further := []ovsdb.Operation{m.link("Logical_Router", port.DeviceID, "ports", nth(0))}
	// There is no chassis to host a gateway, so only Neutron's own keys tell that it is one.
	if gateway {
		further = append(further, ovsdb.Mutate("Logical_Router", m.is(port.DeviceID),
			ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{"neutron:gw_port_id": port.ID}}))
	}
	m.uuids[name] = m.nb.insert("Logical_Router_Port", []keyedRow{row}, further...)[0]
}

// isMember reports whether a row on the port's switch names the port's address in a pool.
func (m *ml2) isMember(port Port) bool {
	tables := m.nb.Read(
		ovsdb.Select("Logical_Switch", []string{"load_balancer"}, m.is(port.NetworkID)),
		ovsdb.Select("Load_Balancer", []string{"_uuid", "external_ids"}),
	)
	for _, row := range tables[1] {
		for key, members := range row.Map("external_ids") {
			if strings.HasPrefix(key, "pool_") && strings.Contains(members, "_"+port.Address()+":") &&
				slices.Contains(tables[0][0].Set("load_balancer"), row.Text("_uuid")) {
				return true
			}
		}
	}
	return false
}

// writeNAT gives an associated floating IP a new row. That of any load balancer's member is centralised.
func (m *ml2) writeNAT(fip FloatingIP, port Port) {
	mac := strings.Replace(port.MAC, "3e", "3f", 1)
	row := keyedRow{ovsdb.Row{"external_ip": fip.Address}, ovsdb.Row{
		"type": "dnat_and_snat", "logical_ip": port.Address(), "logical_port": port.ID,
		"external_mac": ovsdb.Set[string]{},
		"external_ids": ovsdb.Map{
			"neutron:revision_number":  strconv.Itoa(fip.Revision),
			"neutron:fip_id":           fip.ID,
			"neutron:fip_port_id":      port.ID,
			"neutron:fip_external_mac": mac,
			"neutron:fip_network_id":   fip.NetworkID,
			"neutron:router_name":      OVNName(fip.RouterID),
		},
	}}
	if fip.centralised || strings.HasPrefix(port.DeviceOwner, "compute:") && m.isMember(port) {
		row.columns["logical_port"] = ovsdb.Set[string]{}
	} else if strings.HasPrefix(port.DeviceOwner, "compute:") { // only a bound port has a chassis to do the NAT
		row.columns["external_mac"] = mac
	}
	if m.uuids[fip.ID] != "" {
		m.removeNAT(fip)
	}
	m.uuids[fip.ID] = m.nb.insert("NAT", []keyedRow{row}, m.link("Logical_Router", fip.RouterID, "nat", nth(0)))[0]
}

func (m *ml2) removeNAT(fip FloatingIP) {
	m.nb.Commit(m.unlink("Logical_Router", fip.RouterID, "nat", fip.ID))
}
