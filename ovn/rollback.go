package ovn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// keyRollback in NB_Global's external_ids tells every daemon to do without auxiliary rows.
const keyRollback = "ovnlb:rollback"

// RollingBack reports whether the operator has asked for rows that need no auxiliary ones.
func (v View) RollingBack() bool { return v.north.notes[keyRollback] != "" }

// Rollback is a connection for removing auxiliary rows. It takes no lock and needs no daemon.
type Rollback struct{ client *ovsdb.Client }

// OpenRollback connects to the Northbound database until the context ends.
func OpenRollback(ctx context.Context, config ovsdb.Config) (Rollback, error) {
	first := make(chan ovsdb.State, 1)
	config = Northbound(config)
	config.Changed = func(state ovsdb.State) {
		select {
		case first <- state:
		default:
		}
	}
	client := ovsdb.New(config)
	go client.Run(ctx)
	select {
	case <-ctx.Done():
		return Rollback{}, ctx.Err()
	case state := <-first:
		if !state.Connected {
			return Rollback{}, errors.New(state.Problem)
		}
	}
	return Rollback{client}, nil
}

// Prepared reports whether Prepare has been called, and Cancel not since.
func (r Rollback) Prepared() (bool, error) {
	marked := ovsdb.Condition{"external_ids", "includes", ovsdb.Map{keyRollback: "true"}}
	results, err := r.client.Transact(ovsdb.Select(tableGlobal, []string{"_uuid"}, marked))
	return err == nil && len(results[0].Rows) > 0, err
}

// Cancel lets the daemons make auxiliary rows again.
func (r Rollback) Cancel() error {
	return changeNotes(r.client, []string{keyRollback}, nil)
}

// Prepare returns once no auxiliary row is left. A running daemon removes each in the transaction that
// puts its members back into the main row. The rows that nobody removes for as long as patience lasts
// are deleted, and Prepare returns their names.
func (r Rollback) Prepare(ctx context.Context, patience time.Duration) (deleted []string, err error) {
	if err := changeNotes(r.client, nil, map[string]string{keyRollback: "true"}); err != nil {
		return nil, err
	}
	count, since := 0, time.Now()
	for range ticks(ctx) {
		rows, err := r.auxiliaryRows()
		switch {
		case err != nil:
			return nil, err
		case len(rows) == 0:
			return nil, r.deleteFilterGroups()
		case len(rows) != count:
			count, since = len(rows), time.Now()
		case time.Since(since) >= patience:
			var deletions []ovsdb.Operation
			for _, row := range rows {
				deleted = append(deleted, row.Name)
				deletions = append(deletions, ovsdb.Delete(tableBalancer, ovsdb.Is(row.UUID[1])))
			}
			_, err = r.client.Transact(deletions...)
			return deleted, cmp.Or(err, r.deleteFilterGroups())
		}
	}
	return nil, ctx.Err()
}

// deleteFilterGroups leaves the filters in force, since the switches have them too.
func (r Rollback) deleteFilterGroups() error {
	_, err := r.client.Transact(ovsdb.Delete(tablePortGroup, ours[0]))
	return err
}

// Intents returns what the rows of each load balancer hold, in the order of their ids.
func (r Rollback) Intents() (intents []intent.Intent, _ error) {
	type row struct {
		Name        string `json:"name"`
		Protocol    atoms  `json:"protocol"`
		ExternalIDs pairs  `json:"external_ids"`
	}
	tables, err := selectRows[row](r.client, ovsdb.Select(tableBalancer, []string{"name", "protocol", "external_ids"}))
	if err != nil {
		return nil, err
	}
	byID := map[string][]stored.Row{}
	for _, found := range tables[0] {
		if stored.Manages(found.Name, found.ExternalIDs) {
			protocol := messages.Protocol(cmp.Or(found.Protocol...))
			byID[found.Name] = append(byID[found.Name], stored.Row{Protocol: protocol, ExternalIDs: found.ExternalIDs})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		intents = append(intents, stored.Decode(id, byID[id]).Intent)
	}
	return intents, nil
}

type namedRow struct {
	UUID [2]string `json:"_uuid"`
	Name string    `json:"name"`
}

func (r Rollback) auxiliaryRows() (auxiliary []namedRow, err error) {
	tables, err := selectRows[namedRow](r.client, ovsdb.Select(tableBalancer, []string{"_uuid", "name"}))
	if err != nil {
		return nil, err
	}
	for _, row := range tables[0] {
		if _, _, ok := stored.ParseAuxiliaryName(row.Name); ok {
			auxiliary = append(auxiliary, row)
		}
	}
	return auxiliary, nil
}
