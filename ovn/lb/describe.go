package lb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/stored"
)

// Describe renders the plan as a diff for people.
func (p Plan) Describe() (lines []string) {
	for _, change := range slices.Concat(p.Rows, p.Auxiliary) {
		verb, row := "change", change.New
		if change.Delete {
			verb, row = "delete", change.Old
		} else if change.Old.UUID == "" {
			verb = "create"
		}
		if row.Role != "" {
			lines = append(lines, fmt.Sprintf("%s auxiliary row %#q", verb, row.Role))
		} else {
			lines = append(lines, fmt.Sprintf("%s row (%s)", verb, cmp.Or(string(row.Protocol), "no protocol")))
		}
		old, due := facets(change.Old), facets(change.New)
		for _, facet := range sets.Without(old, due) {
			lines = append(lines, "- "+facet)
		}
		for _, facet := range sets.Without(due, old) {
			lines = append(lines, "+ "+facet)
		}
	}
	for _, filter := range p.DropFilters {
		lines = append(lines, "- "+filter.String())
	}
	for _, filter := range p.AddFilters {
		lines = append(lines, "+ "+filter.String())
	}
	for _, set := range p.DropSets {
		lines = append(lines, "- address set "+set.Name)
	}
	for _, set := range p.AddSets {
		lines = append(lines, "+ address set "+set.Name)
	}
	for _, group := range p.DropGroups {
		lines = append(lines, "- port group "+group.Name)
	}
	for _, group := range p.AddGroups {
		lines = append(lines, "+ port group "+group.Name)
	}
	for _, nat := range p.Centralise {
		lines = append(lines, "centralise the floating IP of NAT row "+nat)
	}
	return lines
}

// facets spells a row as one line per fact. Values are quoted, since anyone may have written them.
func facets(r stored.Row) (lines []string) {
	pairs := func(column string, values map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if key != stored.KeyStamp && key != stored.KeyReach && key != stored.KeyGeneration && key != stored.KeyUnconfirmed {
				lines = append(lines, fmt.Sprintf("%s %#q = %#q", column, key, values[key]))
			}
		}
	}
	if r.Protocol != "" {
		lines = append(lines, ColumnProtocol+" "+string(r.Protocol))
	}
	pairs(ColumnVIPs, r.VIPs)
	pairs(ColumnExternalIDs, r.ExternalIDs)
	pairs(ColumnOptions, r.Options)
	pairs(ColumnMappings, r.Mappings)
	if len(r.SelectionFields) > 0 {
		lines = append(lines, ColumnSelectionFields+" "+strings.Join(sets.Sorted(r.SelectionFields), ","))
	}
	for _, check := range r.Checks {
		lines = append(lines, fmt.Sprintf("%s %#q %#q %#q", ColumnChecks, check.VIP, check.Options, check.ExternalIDs))
	}
	for _, name := range r.Switches {
		lines = append(lines, fmt.Sprintf("switch %#q", name))
	}
	for _, name := range r.Routers {
		lines = append(lines, fmt.Sprintf("router %#q", name))
	}
	return lines
}

// Summary names what the plan touches, in a few words.
func (p Plan) Summary() string {
	var parts []string
	for _, change := range p.Rows {
		switch {
		case change.Delete:
			parts = append(parts, "row deleted")
		case change.Old.UUID == "":
			parts = append(parts, "row created")
		default:
			parts = append(parts, change.Columns...)
			if !change.Switches.empty() || !change.Routers.empty() {
				parts = append(parts, "attachments")
			}
		}
	}
	if len(p.Auxiliary) > 0 {
		parts = append(parts, "auxiliary rows")
	}
	if p.changesFilters() {
		parts = append(parts, "filters")
	}
	if len(p.Centralise) > 0 {
		parts = append(parts, "NAT")
	}
	return cmp.Or(strings.Join(sets.Sorted(parts), ", "), "no rows")
}

// DescribeHealth names the first few members whose status in the tree is not the stored one.
func DescribeHealth(stored stored.Stored, tree messages.Tree) string {
	const named = 3
	var changes []string
	before := stored.Tree()
	for _, pool := range stored.Intent.Pools {
		for _, member := range pool.Members {
			if object := (messages.Object{Kind: messages.KindMember, ID: member.ID}); tree[object] != before[object] {
				changes = append(changes, fmt.Sprint(member.Endpoint(), " is ", tree[object]))
			}
		}
	}
	if len(changes) > named {
		changes = append(changes[:named], fmt.Sprint("and ", len(changes)-named, " more"))
	}
	return strings.Join(changes, ", ")
}
