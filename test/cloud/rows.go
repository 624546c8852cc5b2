package cloud

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/ovn/ovsdb"
)

// Row is a selected row, with its values as the protocol spells them.
type Row map[string]any

// Select reads the rows that meet every condition.
func (d *Database) Select(table string, where ...ovsdb.Condition) []Row {
	return d.Read(ovsdb.Select(table, nil, where...))[0]
}

// Read runs several selects on one state of the database.
func (d *Database) Read(selects ...ovsdb.Operation) [][]Row {
	tables := make([][]Row, len(selects))
	for i, result := range d.Commit(selects...) {
		tables[i] = make([]Row, len(result.Rows))
		for j, raw := range result.Rows {
			if err := json.Unmarshal(raw, &tables[i][j]); err != nil {
				d.cloud.t.Errorf("row of %s: %v", selects[i].Table, err)
			}
		}
	}
	return tables
}

// Text returns a column of at most one atom.
func (r Row) Text(column string) string {
	if atoms := r.Set(column); len(atoms) > 0 {
		return atoms[0]
	}
	return ""
}

// Set returns the atoms of a column, sorted.
func (r Row) Set(column string) (atoms []string) {
	for _, element := range elements(r[column], "set") {
		if reference, ok := element.([]any); ok {
			element = reference[1]
		}
		atoms = append(atoms, fmt.Sprint(element))
	}
	slices.Sort(atoms)
	return atoms
}

// Map returns the pairs of a column.
func (r Row) Map(column string) map[string]string {
	pairs := map[string]string{}
	for _, element := range elements(r[column], "map") {
		pair := element.([]any)
		pairs[pair[0].(string)] = pair[1].(string)
	}
	return pairs
}

// elements unwraps a set or a map. A set of one comes as the bare element.
func elements(value any, tag string) []any {
	if tagged, ok := value.([]any); ok && tagged[0] == tag {
		return tagged[1].([]any)
	}
	return []any{value}
}
