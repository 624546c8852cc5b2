package cloud

import (
	"cmp"
	"slices"
	"strings"

	"ovnlb/ovn/ovsdb"
)

// Balancer is a Load_Balancer row with its references followed.
type Balancer struct {
	UUID, Name, Protocol string
	ExternalIDs          map[string]string
	VIPs                 map[string]string
	Mappings             map[string]string
	Options              map[string]string
	SelectionFields      []string
	// Checks holds the vip of each health check. Networks and Routers hold Neutron's ids.
	// All three are sorted.
	Checks, Networks, Routers []string
}

// Balancers reads the rows that meet every condition, ordered by name and protocol.
// It scans four tables, so it is not for large clouds.
func (c *Cloud) Balancers(where ...ovsdb.Condition) []Balancer {
	attachments := []string{"name", "load_balancer"}
	tables := c.NB.Read(
		ovsdb.Select("Load_Balancer", nil, where...),
		ovsdb.Select("Load_Balancer_Health_Check", []string{"_uuid", "vip"}),
		ovsdb.Select("Logical_Switch", attachments),
		ovsdb.Select("Logical_Router", attachments),
	)
	checks := map[string]string{}
	for _, check := range tables[1] {
		checks[check.Text("_uuid")] = check.Text("vip")
	}
	networks, routers := carriers(tables[2]), carriers(tables[3])
	var found []Balancer
	for _, row := range tables[0] {
		uuid := row.Text("_uuid")
		b := Balancer{
			UUID: uuid, Name: row.Text("name"), Protocol: row.Text("protocol"),
			ExternalIDs: row.Map("external_ids"), VIPs: row.Map("vips"), Mappings: row.Map("ip_port_mappings"),
			Options: row.Map("options"), SelectionFields: row.Set("selection_fields"),
			Networks: networks[uuid], Routers: routers[uuid],
		}
		for _, check := range row.Set("health_check") {
			b.Checks = append(b.Checks, checks[check])
		}
		slices.Sort(b.Checks)
		found = append(found, b)
	}
	slices.SortFunc(found, func(a, b Balancer) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Protocol, b.Protocol))
	})
	return found
}

// Named selects the rows with this name.
func Named(name string) ovsdb.Condition { return ovsdb.Equal("name", name) }

// OVNName is the name of a network's switch, or of a router.
func OVNName(neutronID string) string { return "neutron-" + neutronID }

// carriers lists, by the uuid of a load balancer's row, the datapaths that it is attached to.
func carriers(datapaths []Row) map[string][]string {
	slices.SortFunc(datapaths, func(a, b Row) int { return cmp.Compare(a.Text("name"), b.Text("name")) })
	ids := map[string][]string{}
	for _, datapath := range datapaths {
		for _, uuid := range datapath.Set("load_balancer") {
			ids[uuid] = append(ids[uuid], strings.TrimPrefix(datapath.Text("name"), OVNName("")))
		}
	}
	return ids
}
