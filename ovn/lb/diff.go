package lb

import (
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/stored"
)

// The columns of Load_Balancer that a plan can change.
const (
	ColumnProtocol        = "protocol"
	ColumnVIPs            = "vips"
	ColumnExternalIDs     = "external_ids"
	ColumnOptions         = "options"
	ColumnMappings        = "ip_port_mappings"
	ColumnSelectionFields = "selection_fields"
	ColumnChecks          = "health_check"
)

// Plan is one transaction. It holds only while the rows are as they were read.
type Plan struct {
	Read                  stored.State
	Rows                  []RowChange
	Auxiliary             []RowChange
	AddFilters            []stored.Filter
	DropFilters           []stored.Filter
	AddSets, DropSets     []stored.SourceSet
	AddGroups, DropGroups []stored.FilterGroup
	Centralise            []string
}

// RowChange inserts a row if Old has no UUID, and otherwise deletes or edits it.
type RowChange struct {
	Old, New stored.Row
	Delete   bool
	Columns  []string
	Switches Move
	Routers  Move
}

// Move names the attachments that a row joins and leaves.
type Move struct{ Join, Leave []string }

func move(old, due []string) Move {
	if slices.Equal(old, due) {
		return Move{}
	}
	return Move{Join: sets.Without(due, old), Leave: sets.Without(old, due)}
}

func (m Move) empty() bool { return len(m.Join)+len(m.Leave) == 0 }

// Diff plans the way from the state to the goal. The zero goal deletes everything.
func Diff(state stored.State, goal Goal) Plan {
	plan := Plan{Read: state, Centralise: goal.Centralise}
	plan.Rows, plan.Auxiliary = rowChanges(state.Rows, goal.Rows), rowChanges(state.Auxiliary, goal.Auxiliary)
	plan.AddSets, plan.DropSets = setsBeyond(goal.Sets, state.Sets), setsBeyond(state.Sets, goal.Sets)
	plan.AddGroups, plan.DropGroups = groupsBeyond(goal.Groups, state.Groups), groupsBeyond(state.Groups, goal.Groups)

	missing := map[stored.Filter]bool{}
	for _, filter := range goal.Filters {
		missing[rule(filter)] = true
	}
	for _, filter := range state.Filters {
		if !missing[rule(filter)] {
			plan.DropFilters = append(plan.DropFilters, filter)
		}
		delete(missing, rule(filter))
	}
	for _, filter := range goal.Filters {
		if missing[rule(filter)] {
			plan.AddFilters = append(plan.AddFilters, filter)
		}
	}
	return plan
}

// setsBeyond lists the sets that the others lack. A damaged one is not the same as a whole one.
func setsBeyond(sets, others []stored.SourceSet) []stored.SourceSet {
	return slices.DeleteFunc(slices.Clone(sets), func(set stored.SourceSet) bool {
		return slices.ContainsFunc(others, func(other stored.SourceSet) bool { return other.Name == set.Name && other.Damaged == set.Damaged })
	})
}

func groupsBeyond(groups, others []stored.FilterGroup) []stored.FilterGroup {
	return slices.DeleteFunc(slices.Clone(groups), func(group stored.FilterGroup) bool {
		return slices.ContainsFunc(others, func(other stored.FilterGroup) bool { return other.Name == group.Name && other.Damaged == group.Damaged })
	})
}

func rowChanges(present, due []stored.Row) (changes []RowChange) {
	unclaimed := slices.Clone(present)
	for _, row := range due {
		change := RowChange{New: row}
		if i := slices.IndexFunc(unclaimed, func(old stored.Row) bool { return old.UUID == row.UUID }); i >= 0 {
			change.Old = unclaimed[i]
			unclaimed = slices.Delete(unclaimed, i, i+1)
		}
		change.Columns = differingColumns(change.Old, row)
		change.Switches, change.Routers = move(change.Old.Switches, row.Switches), move(change.Old.Routers, row.Routers)
		if len(change.Columns) > 0 || !change.Switches.empty() || !change.Routers.empty() {
			changes = append(changes, change)
		}
	}
	for _, row := range unclaimed {
		changes = append(changes, RowChange{Old: row, Delete: true})
	}
	return changes
}

func rule(f stored.Filter) stored.Filter {
	f.UUID = ""
	return f
}

func differingColumns(old, due stored.Row) (columns []string) {
	note := func(column string, same bool) {
		if !same {
			columns = append(columns, column)
		}
	}
	isNew := func(check stored.Check) bool { return check.UUID == "" }
	note(ColumnProtocol, old.Protocol == due.Protocol)
	note(ColumnVIPs, maps.Equal(old.VIPs, due.VIPs))
	note(ColumnExternalIDs, maps.Equal(old.ExternalIDs, due.ExternalIDs))
	note(ColumnOptions, maps.Equal(old.Options, due.Options))
	note(ColumnMappings, maps.Equal(old.Mappings, due.Mappings))
	note(ColumnSelectionFields, slices.Equal(sets.Sorted(old.SelectionFields), sets.Sorted(due.SelectionFields)))
	note(ColumnChecks, len(old.Checks) == len(due.Checks) && !slices.ContainsFunc(due.Checks, isNew))
	return columns
}

// Empty means that there is nothing to write.
func (p Plan) Empty() bool {
	return len(p.Rows)+len(p.Auxiliary)+len(p.Centralise) == 0 && !p.changesFilters()
}

func (p Plan) changesFilters() bool {
	return len(p.AddFilters)+len(p.DropFilters)+len(p.AddSets)+len(p.DropSets)+len(p.AddGroups)+len(p.DropGroups) > 0
}

// ChangesRowSet reports whether a row comes, goes or changes its protocol.
func (p Plan) ChangesRowSet() bool {
	return slices.ContainsFunc(p.Rows, func(c RowChange) bool {
		return c.Delete || c.Old.UUID == "" || c.Old.Protocol != c.New.Protocol
	})
}

// ChangesSettings reports whether the plan changes settings that the incumbent edits without touching
// an intent key. What looks like damage there may be a request that it carried out.
func (p Plan) ChangesSettings() bool {
	return slices.ContainsFunc(p.Rows, func(c RowChange) bool {
		sameCount := len(c.Old.Checks) == len(c.New.Checks)
		return c.Old.Options[optionAffinity] != c.New.Options[optionAffinity] ||
			sameCount && slices.Contains(c.Columns, ColumnChecks)
	})
}

// MissesRow reports whether the intent has a protocol that no row serves.
func MissesRow(state stored.State, wanted intent.Intent) bool {
	return slices.ContainsFunc(intent.ProtocolsOf(wanted.LoadBalancer), func(protocol messages.Protocol) bool {
		return !slices.ContainsFunc(state.Rows, func(row stored.Row) bool { return protocol == "" || row.Protocol == protocol })
	})
}
