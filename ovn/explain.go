package ovn

import (
	"errors"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

const (
	// northdPatience is how long an explanation waits for ovn-northd to catch up.
	northdPatience = 3 * time.Second
	// maxPortsRead bounds the scans of Port_Group that one explanation costs the Northbound database.
	maxPortsRead = 250
	northdPoll   = 200 * time.Millisecond
)

// Explain says what keeps traffic from the members under one object of a load balancer. It reads the
// security groups and ovn-northd's progress from the databases, so that the cache need not hold them.
func (d *Databases) Explain(id, objectID string) (explanations []explain.Explanation) {
	wanted := func(poolID, memberID string) bool {
		return objectID == id || objectID == poolID || objectID == memberID
	}
	ports := map[string]string{} // row uuids, by port id
	d.Read(func(view View) {
		state, stored := view.State(id), view.Stored(id)
		if front, exists := explain.FrontPort(stored.Intent); exists && view.north.portsByID[front.ID] != nil {
			ports[front.ID] = view.north.portsByID[front.ID].row.uuid()
		}
		for _, pool := range stored.Intent.Pools {
			for _, member := range pool.Members {
				if port := explain.MemberPort(state, stored, member, view); port.ID != "" && wanted(pool.ID, member.ID) {
					ports[port.ID] = view.north.portsByID[port.ID].row.uuid()
				}
			}
		}
	})
	var evidence explain.Evidence
	evidence.Problem = errors.Join(d.readSecurityGroups(ports, &evidence), d.awaitNorthd(id, &evidence))
	d.Read(func(view View) {
		world := observed.World{Facts: view, Judge: true}
		explanations = explain.Members(view.State(id), view.Stored(id), world, evidence)
	})
	return slices.DeleteFunc(explanations, func(e explain.Explanation) bool { return !wanted(e.PoolID, e.MemberID) })
}

// selectEach runs one select for each key, and returns the rows by key.
func selectEach[R any](
	client *ovsdb.Client, keys []string, query func(string) ovsdb.Operation,
) (map[string][]R, error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	selects := make([]ovsdb.Operation, len(keys))
	for i, key := range keys {
		selects[i] = query(key)
	}
	tables, err := selectRows[R](client, selects...)
	rows := map[string][]R{}
	for i, table := range tables {
		rows[keys[i]] = table
	}
	return rows, err
}

func (d *Databases) readSecurityGroups(ports map[string]string, evidence *explain.Evidence) error {
	portIDs := slices.Sorted(maps.Keys(ports))
	portIDs = portIDs[:min(len(portIDs), maxPortsRead)]
	groups, err := selectEach[portGroupRow](d.nb, portIDs, func(portID string) ovsdb.Operation {
		holds := ovsdb.Condition{"ports", "includes", ovsdb.UUID(ports[portID])}
		return ovsdb.Select("Port_Group", []string{"acls", "external_ids"}, holds)
	})
	if err != nil {
		return err
	}
	evidence.Ports, err = d.readRules(groups)
	return err
}

// awaitNorthd gives ovn-northd a moment, since it is always behind just after a change.
func (d *Databases) awaitNorthd(id string, evidence *explain.Evidence) (err error) {
	for began := time.Now(); ; time.Sleep(northdPoll) {
		evidence.Installed, evidence.Stalled, err = d.compareSouthbound(id)
		if !evidence.Stalled || time.Since(began) > northdPatience {
			return err
		}
	}
}

// compareSouthbound returns the vips that ovn-northd has passed on, and whether it is behind.
func (d *Databases) compareSouthbound(id string) (
	installed map[messages.Protocol]map[string]string, behind bool, err error,
) {
	var state stored.State
	var hasRun bool
	var sequence int
	d.Read(func(view View) { state, hasRun, sequence = view.State(id), view.south.northd, view.south.sequence })
	if !hasRun {
		return nil, false, nil
	}
	type row struct {
		Protocol atoms `json:"protocol"`
		VIPs     pairs `json:"vips"`
		Sequence int   `json:"nb_cfg"`
	}
	global, northErr := selectRows[row](d.nb, ovsdb.Select(tableGlobal, []string{"nb_cfg"}))
	named := ovsdb.Equal("name", id)
	copies, southErr := selectRows[row](d.sb, ovsdb.Select(tableBalancer, []string{"protocol", "vips"}, named))
	if err := errors.Join(northErr, southErr); err != nil {
		return nil, false, err
	}
	behind = slices.ContainsFunc(global[0], func(r row) bool { return r.Sequence != sequence })
	installed = map[messages.Protocol]map[string]string{}
	for _, own := range state.Rows {
		if len(own.Switches) == 0 { // OVN 23.03 copies only the rows of switches
			continue
		}
		installed[own.Protocol] = nil
		for _, copied := range copies[0] {
			if slices.Contains(copied.Protocol, string(own.Protocol)) {
				installed[own.Protocol] = copied.VIPs
			}
		}
		behind = behind || !maps.Equal(installed[own.Protocol], own.VIPs)
	}
	return installed, behind, nil
}
