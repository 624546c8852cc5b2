package ovn

import (
	"fmt"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// balancerRow is a Load_Balancer row. Its maps are replaced, never edited, so views can share them.
type balancerRow struct {
	stored.Row
	name     string
	checkIDs []string
	// of is the load balancer that the row belongs to. It is empty for someone else's row.
	of string
	// helps is the load balancer of an auxiliary row.
	helps string
}

// balancer gathers the rows of one name, decoded once per change.
type balancer struct {
	rowIDs    []string
	stored    stored.Stored
	interests []digest // in order
	probed    []string // subnets
}

type acl struct {
	stored.Filter
	of string
}

func (u *update) balancerRow(c *ovsdb.Change) {
	row := entry(u.rows, c.UUID)
	if row.of != "" {
		b := u.balancers[row.of]
		b.rowIDs = slices.DeleteFunc(b.rowIDs, func(id string) bool { return id == c.UUID })
		u.edited[row.of] = true
	}
	u.unlistAuxiliary(row)
	for _, id := range row.checkIDs {
		u.checkedRow.remove(id, c.UUID)
	}
	if c.Deleted {
		delete(u.rows, c.UUID)
		return
	}
	row.UUID = c.UUID
	for column := range c.Columns {
		switch column {
		case "name":
			row.name = c.String()
		case lb.ColumnProtocol:
			row.Protocol = messages.Protocol(intern(c.String()))
		case lb.ColumnVIPs:
			row.VIPs = c.PatchMap(row.VIPs)
		case lb.ColumnExternalIDs:
			row.ExternalIDs = c.PatchMap(row.ExternalIDs)
		case lb.ColumnOptions:
			row.Options = c.PatchMap(row.Options)
		case lb.ColumnMappings:
			row.Mappings = c.PatchMap(row.Mappings)
		case lb.ColumnSelectionFields:
			row.SelectionFields = c.PatchSet(row.SelectionFields)
		case lb.ColumnChecks:
			row.checkIDs = c.PatchSet(row.checkIDs)
		}
	}
	for _, id := range row.checkIDs {
		u.checkedRow.add(id, c.UUID)
	}
	u.listAuxiliary(row)
	if row.of = ""; stored.Manages(row.name, row.ExternalIDs) {
		row.of = row.name
		b := entry(u.balancers, row.of)
		b.rowIDs = append(b.rowIDs, c.UUID)
		u.edited[row.of] = true
	}
}

func (u *update) check(c *ovsdb.Change) {
	if c.Deleted {
		delete(u.checks, c.UUID)
		return
	}
	check := entry(u.checks, c.UUID)
	check.UUID = c.UUID
	for column := range c.Columns {
		switch column {
		case "vip":
			check.VIP = c.String()
		case "options":
			check.Options = c.PatchMap(check.Options)
		case "external_ids":
			check.ExternalIDs = c.PatchMap(check.ExternalIDs)
		}
	}
	u.editedChecks = append(u.editedChecks, c.UUID)
}

func (u *update) acl(c *ovsdb.Change) {
	rule := entry(u.acls, c.UUID)
	u.aclsOf.remove(rule.of, c.UUID)
	u.wake(rule.of, messages.CauseTopology)
	delete(u.stateless, c.UUID)
	if c.Deleted {
		delete(u.acls, c.UUID)
		return
	}
	rule.UUID = c.UUID
	for column := range c.Columns {
		switch column {
		case "direction":
			rule.Direction = c.String()
		case "priority":
			rule.Priority = c.Int()
		case "match":
			rule.Match = intern(c.String())
		case "action":
			rule.Action = c.String()
		case "external_ids":
			rule.of = c.PatchMap(map[string]string{keyBalancer: rule.of})[keyBalancer]
		}
	}
	if rule.Action == actionStateless {
		u.stateless[c.UUID] = true
	}
	if messages.ValidID(rule.of) {
		u.aclsOf.add(rule.of, c.UUID)
		u.wake(rule.of, messages.CauseTopology)
	}
}

func (u *update) settleBalancers() {
	for _, checkID := range u.editedChecks {
		for _, rowID := range u.checkedRow[checkID] {
			if of := u.rows[rowID].of; of != "" {
				u.edited[of] = true
			}
			u.wake(u.rows[rowID].helps, messages.CauseTopology)
		}
	}
	for id := range u.edited {
		b := u.balancers[id]
		slices.Sort(b.rowIDs) // every daemon must pick the same among duplicates
		rows := u.rowsOf(b.rowIDs)
		was := b.stored
		u.redecode(id, b, rows)
		u.noteNewVIPs(b.stored, was)
		if len(u.centralised) > 0 && (was.Exposed != b.stored.Exposed || lostMember(was, b.stored)) {
			u.notice.NAT = true
		}
		u.wake(id, messages.CauseTopology)
		delete(u.probing, id)
		if mayNeedProbers(b.stored) {
			u.probing[id] = b
		}
		if len(rows) == 0 {
			delete(u.balancers, id)
		}
	}
}

// redecode runs on the goroutine that reads the database, where a panic would end the daemon, and again
// after each restart. So a panic only marks this load balancer as damaged, and it keeps the interests it had.
func (u *update) redecode(id string, b *balancer, rows []stored.Row) {
	defer func() {
		if reason := recover(); reason != nil {
			b.stored = stored.Undecodable(id, rows, fmt.Errorf("decoding it crashed: %v", reason))
		}
	}()
	b.stored = u.decode(id, rows)
	u.interests = lb.AppendInterests(u.interests[:0], rows, b.stored)
	u.reindex(id, b, u.interests)
}

func lostMember(before, after stored.Stored) bool {
	for id := range before.Health {
		if _, kept := after.Health[id]; !kept {
			return true
		}
	}
	return false
}

// rowsOf joins a load balancer's rows with their checks, but not yet with their holders.
func (n *northbound) rowsOf(uuids []string) []stored.Row {
	rows := make([]stored.Row, len(uuids))
	for i, id := range uuids {
		rows[i] = n.rows[id].Row
		for _, checkID := range slices.Sorted(slices.Values(n.rows[id].checkIDs)) {
			if check := n.checks[checkID]; check != nil {
				rows[i].Checks = append(rows[i].Checks, *check)
			}
		}
	}
	return rows
}

func (u *update) reindex(id string, b *balancer, interests []lb.Interest) {
	digests := make([]digest, len(interests))
	var probed []string
	for i, interest := range interests {
		if digests[i] = digestOf(interest); interest.Topic == lb.OnProbes && !slices.Contains(probed, interest.Name) {
			probed = append(probed, interest.Name)
		}
	}
	slices.Sort(digests)
	digests = slices.Compact(digests)
	for _, old := range b.interests {
		if _, kept := slices.BinarySearch(digests, old); !kept {
			u.interested.remove(old, id)
		}
	}
	for _, current := range digests {
		if _, had := slices.BinarySearch(b.interests, current); !had {
			u.interested.add(current, id)
		}
	}
	for _, subnetID := range b.probed {
		if !slices.Contains(probed, subnetID) {
			u.notice.ProbingStopped = append(u.notice.ProbingStopped, subnetID)
		}
	}
	b.interests, b.probed = digests, probed
}
