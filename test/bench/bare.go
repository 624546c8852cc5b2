package main

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const balancerTable = "Load_Balancer"

// memberColumns are those that a member's update can change.
var memberColumns = []string{lb.ColumnExternalIDs, lb.ColumnVIPs, lb.ColumnMappings}

// replay is the limit that the daemon is held against: its own transactions, worked out beforehand
// and sent one by one, by a client that monitors the rows and does nothing else.
type replay struct {
	endpoints         []string
	enabled, disabled []cloud.Row
}

// rowsOf reads the one row of each load balancer.
func (s *site) rowsOf(balancers []*cloud.LoadBalancer) (rows []cloud.Row) {
	named := map[string]cloud.Row{}
	for _, row := range s.NB.Read(ovsdb.Select(balancerTable, append([]string{"_uuid", "name"}, memberColumns...)))[0] {
		named[row.Text("name")] = row
	}
	for _, balancer := range balancers {
		rows = append(rows, named[balancer.ID])
	}
	return rows
}

// connect returns a function that enables or disables the member of the i-th load balancer.
func (r replay) connect(t *scope) func(i int, up bool) {
	config := ovn.Northbound(ovsdb.Config{Endpoints: r.endpoints, Replica: discard{}})
	config.Tables = slices.DeleteFunc(slices.Clone(config.Tables), func(table ovsdb.Table) bool { return table.Name != balancerTable })
	client := ovsdbtest.Connect(t, config)
	transactions := map[bool][][]ovsdb.Operation{}
	for i := range r.enabled {
		transactions[true] = append(transactions[true], guardedUpdate(r.disabled[i], r.enabled[i]))
		transactions[false] = append(transactions[false], guardedUpdate(r.enabled[i], r.disabled[i]))
	}
	return func(i int, up bool) {
		_, err := client.Transact(transactions[up][i]...)
		require.NoError(t, err)
	}
}

func guardedUpdate(from, to cloud.Row) []ovsdb.Operation {
	changes := ovsdb.Row{}
	for _, column := range memberColumns {
		if !maps.Equal(from.Map(column), to.Map(column)) {
			changes[column] = ovsdb.Map(to.Map(column))
		}
	}
	row, read := ovsdb.Is(from.Text("_uuid")), ovsdb.Row{lb.ColumnExternalIDs: ovsdb.Map(from.Map(lb.ColumnExternalIDs))}
	return []ovsdb.Operation{
		ovsdb.Guard(balancerTable, row, []string{lb.ColumnExternalIDs}, read),
		ovsdb.Update(balancerTable, row, changes),
	}
}

// discard is a replica that keeps nothing.
type discard struct{}

func (discard) Load(changes ovsdb.Changes) error { return changes(func(*ovsdb.Change) {}) }

func (d discard) Update(changes ovsdb.Changes) error { return d.Load(changes) }
