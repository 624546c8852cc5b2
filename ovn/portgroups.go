package ovn

import (
	"cmp"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

const tablePortGroup = "Port_Group"

// portGroup is a Port_Group row, without its ports.
type portGroup struct {
	row  rowID
	name string
	acls setDigest
	// madeWith is set once a group of ours has been seen whole.
	madeWith setDigest
}

func (u *update) portGroup(c *ovsdb.Change) {
	row := rowIDOf(c.UUID)
	group := entry(u.groups, row)
	if u.groupsByName[group.name] == group {
		delete(u.groupsByName, group.name)
	}
	u.groupsOf.remove(stored.FilterGroupOwner(group.name), group)
	for column := range c.Columns {
		switch column {
		case "name":
			group.name = c.String()
		case "acls":
			c.Each(group.acls.toggle)
		}
	}
	owner := stored.FilterGroupOwner(group.name)
	u.wake(owner, messages.CauseTopology)
	if c.Deleted {
		delete(u.groups, row)
		return
	}
	group.row, u.groupsByName[group.name] = row, group
	if owner != "" {
		group.madeWith = cmp.Or(group.madeWith, group.acls)
		u.groupsOf.add(owner, group)
	}
}

func (v View) filterGroups(id string) (groups []stored.FilterGroup) {
	for _, group := range v.north.groupsOf[id] {
		groups = append(groups, stored.FilterGroup{Name: group.name, Damaged: group.acls == 0 || group.acls != group.madeWith})
	}
	slices.SortFunc(groups, func(a, b stored.FilterGroup) int { return strings.Compare(a.Name, b.Name) })
	return groups
}

// writeGroups deletes by name even before it inserts, since another daemon may just have made the same group.
func (t *transaction) writeGroups(plan lb.Plan) {
	for _, group := range slices.Concat(plan.DropGroups, plan.AddGroups) {
		t.add(ovsdb.Delete(tablePortGroup, ovsdb.Equal("name", group.Name)))
	}
	for _, group := range plan.AddGroups {
		var acls ovsdb.Set[any]
		var ports ovsdb.Set[ovsdb.UUID]
		for _, filter := range group.Filters {
			acls = append(acls, t.insert(tableACL, aclRow(filter)))
		}
		for _, row := range group.PortRows {
			ports = append(ports, ovsdb.UUID(row))
		}
		t.insert(tablePortGroup, ovsdb.Row{"name": group.Name, "ports": ports, "acls": acls, "external_ids": ovsdb.Map{keyOwner: owner}})
	}
}
