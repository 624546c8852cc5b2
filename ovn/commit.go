package ovn

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// Commit carries out a plan in one transaction, provided that the rows are still as it read them.
// An empty plan only checks that. On return the cache shows the result, or on ovsdb.ErrStale the
// rows as they now are. Any other error may have come after the commit.
func (d *Databases) Commit(plan lb.Plan) error {
	t := transaction{id: plan.Read.ID, operations: make([]ovsdb.Operation, 0, len(plan.Read.Rows)+len(plan.Rows))}
	t.guard(plan)
	t.writeSets(plan)
	t.writeGroups(plan)
	d.Read(func(view View) {
		t.north = view.north
		t.write(plan)
	})
	if t.vanished != "" {
		return fmt.Errorf("%s is gone: %w", t.vanished, ovsdb.ErrStale)
	}
	err := d.batcher.Commit(t.operations)
	if rejection, ok := errors.AsType[*ovsdb.Rejection](err); ok && slices.Contains(malformed, rejection.Kind) {
		return fmt.Errorf("%w: %w", messages.ErrRefused, err)
	}
	return err
}

// malformed lists the rejections that no later attempt can avoid.
var malformed = []string{"syntax error", "constraint violation", "domain error", "range error"}

type transaction struct {
	id         string
	north      *northbound
	operations []ovsdb.Operation
	vanished   string
}

func (t *transaction) add(operation ovsdb.Operation) { t.operations = append(t.operations, operation) }

// insertions numbers new rows, since transactions may be joined.
var insertions atomic.Uint64

func (t *transaction) insert(table string, row ovsdb.Row) ovsdb.NamedUUID {
	name := ovsdb.NamedUUID("row" + strconv.FormatUint(insertions.Add(1), 10))
	t.add(ovsdb.Insert(table, name, row))
	return name
}

func (t *transaction) guard(plan lb.Plan) {
	var present []ovsdb.Row
	for _, row := range plan.Read.Rows {
		// By value: _version differs between the servers of a cluster.
		t.add(ovsdb.Guard(tableBalancer, ovsdb.Is(row.UUID), []string{lb.ColumnExternalIDs},
			ovsdb.Row{lb.ColumnExternalIDs: ovsdb.Map(row.ExternalIDs)}))
		present = append(present, ovsdb.Row{"_uuid": ovsdb.UUID(row.UUID)})
	}
	// Names are not unique, and this guard makes the server scan the table.
	if plan.ChangesRowSet() || len(present) == 0 {
		t.add(ovsdb.Guard(tableBalancer, ovsdb.Equal("name", t.id), []string{"_uuid"}, present...))
	}
	for _, change := range plan.Auxiliary {
		if change.Old.UUID == "" { // if the row was lost, putting it back changes nothing in the main row
			t.add(ovsdb.Guard(tableBalancer, ovsdb.Equal("name", stored.AuxiliaryName(t.id, change.New.Role)), []string{"_uuid"}))
		}
	}
}

func (t *transaction) write(plan lb.Plan) {
	for _, change := range slices.Concat(plan.Rows, plan.Auxiliary) {
		if change.Delete { // its holders refer to it weakly, and its checks are collected
			t.add(ovsdb.Delete(tableBalancer, ovsdb.Is(change.Old.UUID)))
			continue
		}
		var reference any = ovsdb.UUID(change.Old.UUID)
		if columns := t.columns(change); change.Old.UUID == "" {
			columns["name"] = t.id
			if change.New.Role != "" {
				columns["name"] = stored.AuxiliaryName(t.id, change.New.Role)
			}
			reference = t.insert(tableBalancer, columns)
		} else if len(columns) > 0 {
			t.add(ovsdb.Update(tableBalancer, ovsdb.Is(change.Old.UUID), columns))
		}
		t.link(tableSwitch, "load_balancer", reference, change.Switches)
		t.link(tableRouter, "load_balancer", reference, change.Routers)
	}
	for _, filter := range plan.AddFilters {
		row := aclRow(filter)
		row["external_ids"] = ovsdb.Map{keyOwner: owner, keyBalancer: t.id}
		reference := t.insert(tableACL, row)
		t.link(tableSwitch, "acls", reference, lb.Move{Join: []string{filter.Switch}})
	}
	for _, filter := range plan.DropFilters {
		t.link(tableSwitch, "acls", ovsdb.UUID(filter.UUID), lb.Move{Leave: []string{filter.Switch}})
	}
	for _, uuid := range plan.Centralise {
		t.add(ovsdb.Update(tableNAT, ovsdb.Is(uuid), ovsdb.Row{"external_mac": ovsdb.Set[string]{}, "logical_port": ovsdb.Set[string]{}}))
	}
}

func (t *transaction) columns(change lb.RowChange) ovsdb.Row {
	row, columns := change.New, ovsdb.Row{}
	for _, column := range change.Columns {
		switch column {
		case lb.ColumnProtocol:
			columns[column] = ovsdb.Set[string](slices.DeleteFunc([]string{string(row.Protocol)}, func(p string) bool { return p == "" }))
		case lb.ColumnVIPs:
			columns[column] = ovsdb.Map(row.VIPs)
		case lb.ColumnExternalIDs:
			columns[column] = ovsdb.Map(row.ExternalIDs)
		case lb.ColumnOptions:
			columns[column] = ovsdb.Map(row.Options)
		case lb.ColumnMappings:
			columns[column] = ovsdb.Map(row.Mappings)
		case lb.ColumnSelectionFields:
			columns[column] = ovsdb.Set[string](row.SelectionFields)
		case lb.ColumnChecks:
			columns[column] = t.checks(row.Checks)
		}
	}
	return columns
}

func (t *transaction) checks(checks []stored.Check) (references ovsdb.Set[any]) {
	for _, check := range checks {
		if check.UUID != "" {
			references = append(references, ovsdb.UUID(check.UUID))
			continue
		}
		references = append(references, t.insert(tableCheck, ovsdb.Row{
			"vip": check.VIP, "options": ovsdb.Map(check.Options), "external_ids": ovsdb.Map(check.ExternalIDs),
		}))
	}
	return references
}

func aclRow(filter stored.Filter) ovsdb.Row {
	return ovsdb.Row{"direction": filter.Direction, "priority": filter.Priority, "match": filter.Match, "action": filter.Action}
}

// link adds a reference to some switches or routers, and takes it from others.
func (t *transaction) link(table, column string, reference any, move lb.Move) {
	mutate := func(how string, names []string) {
		for _, name := range names {
			if len(t.north.named[name]) == 0 {
				t.vanished = name
			}
			for _, d := range t.north.named[name] {
				t.add(ovsdb.Mutate(table, ovsdb.Is(d.uuid), ovsdb.Mutation{column, how, reference}))
			}
		}
	}
	mutate("insert", move.Join)
	mutate("delete", move.Leave)
}
