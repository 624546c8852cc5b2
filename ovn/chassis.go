package ovn

import (
	"reflect"
	"slices"
	"strings"

	"ovnlb/ovn/ovsdb"
)

// Chassis is what OVN says of the host of an agent.
type Chassis struct {
	Zones []string
	// PhysicalNetworks are those that it has a bridge mapping for.
	PhysicalNetworks []string
}

type chassisRow struct {
	Chassis
	hostname string
	config   map[string]string
}

// chassis reports whether the change is to something that placement goes by.
func (s *southbound) chassis(c *ovsdb.Change) bool {
	row := entry(s.chassisRows, c.UUID)
	old := *row
	for column := range c.Columns {
		if column == "hostname" {
			row.hostname = c.String()
		} else {
			row.config = c.PatchMap(row.config)
		}
	}
	if row.Chassis = describeChassis(row.config); s.chassisByHost[old.hostname] == row {
		delete(s.chassisByHost, old.hostname)
	}
	if c.Deleted {
		delete(s.chassisRows, c.UUID)
		return true
	}
	s.chassisByHost[row.hostname] = row
	return old.hostname != row.hostname || !reflect.DeepEqual(old.Chassis, row.Chassis)
}

func describeChassis(config map[string]string) (chassis Chassis) {
	for option := range strings.SplitSeq(config["ovn-cms-options"], ",") {
		if zones, ok := strings.CutPrefix(strings.TrimSpace(option), "availability-zones="); ok && zones != "" {
			chassis.Zones = slices.Sorted(strings.SplitSeq(zones, ":"))
		}
	}
	for mapping := range strings.SplitSeq(config["ovn-bridge-mappings"], ",") {
		if network, _, ok := strings.Cut(mapping, ":"); ok {
			chassis.PhysicalNetworks = append(chassis.PhysicalNetworks, strings.TrimSpace(network))
		}
	}
	return chassis
}

// Chassis finds one by the name that Neutron knows its host by.
func (v View) Chassis(host string) (Chassis, bool) {
	if row := v.south.chassisByHost[host]; row != nil {
		return row.Chassis, true
	}
	return Chassis{}, false
}
