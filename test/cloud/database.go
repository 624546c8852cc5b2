package cloud

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

// Database is one of OVN's databases, as everyone but the daemon uses it. Its methods wait out
// elections and restarts.
type Database struct {
	// Servers has one element unless the cloud uses Raft.
	Servers ovsdbtest.Cluster

	cloud         *Cloud
	name          string
	client        *ovsdb.Client
	probeInterval time.Duration

	mu       sync.Mutex
	upserted map[string]string // uuids by table and key
}

func (c *Cloud) newDatabase(name string, options Options) *Database {
	d := &Database{cloud: c, name: name, upserted: map[string]string{}}
	if options.Raft {
		d.probeInterval = options.ElectionTimer
		d.Servers = ovsdbtest.NewCluster(c.t, name, fmt.Sprint("--election-timer=", options.ElectionTimer.Milliseconds()))
	} else {
		d.Servers = ovsdbtest.Cluster{ovsdbtest.Standalone(c.t, name)}
	}
	d.client = d.connect(nil, nil)
	return d
}

func (d *Database) connect(tables []ovsdb.Table, replica ovsdb.Replica) *ovsdb.Client {
	config := ovsdb.Config{Database: d.name, Endpoints: d.Servers.Endpoints(), Tables: tables, Replica: replica, ProbeInterval: d.probeInterval}
	return ovsdbtest.Connect(d.cloud.t, config)
}

// Commit runs operations that can safely run twice, and fails the test if they are rejected.
func (d *Database) Commit(operations ...ovsdb.Operation) []ovsdb.Result {
	var results []ovsdb.Result
	d.persist(func() (err error) {
		results, err = d.client.Transact(operations...)
		return err
	})
	return append(results, make([]ovsdb.Result, max(0, len(operations)-len(results)))...)
}

// persist repeats an attempt until its outcome is known.
func (d *Database) persist(attempt func() error) {
	for deadline := time.Now().Add(ovsdbtest.Patience); ; time.Sleep(10 * time.Millisecond) {
		err := attempt()
		if err == nil || d.cloud.alive.Err() != nil {
			return
		}
		_, rejected := errors.AsType[*ovsdb.Rejection](err)
		if rejected && !errors.Is(err, ovsdb.ErrStale) || time.Now().After(deadline) {
			d.cloud.t.Errorf("%s: %v", d.name, err)
			return
		}
	}
}

// keyedRow is a row, and the columns that tell it from all others.
type keyedRow struct{ key, columns ovsdb.Row }

func (r keyedRow) whole() ovsdb.Row {
	row := maps.Clone(r.key)
	maps.Copy(row, r.columns)
	return row
}

func (r keyedRow) where() (conditions []ovsdb.Condition) {
	for column, value := range r.key {
		conditions = append(conditions, ovsdb.Equal(column, value))
	}
	return conditions
}

// absent fails the transaction if the row exists.
func (r keyedRow) absent(table string) ovsdb.Operation {
	guard := ovsdb.Guard(table, ovsdb.Condition{}, []string{"_uuid"})
	guard.Where = r.where()
	return guard
}

// insert adds rows exactly once, and returns their uuids. Further operations in the same transaction
// can refer to them by nth. Only an attempt that follows an unknown outcome pays for a scan.
func (d *Database) insert(table string, rows []keyedRow, further ...ovsdb.Operation) []string {
	var operations []ovsdb.Operation
	for i, row := range rows {
		operations = append(operations, ovsdb.Insert(table, nth(i), row.whole()))
	}
	operations = append(operations, further...)
	uuids, again := make([]string, len(rows)), false
	d.persist(func() error {
		var guard []ovsdb.Operation
		if again {
			guard = append(guard, rows[0].absent(table))
		}
		again = true
		results, err := d.client.Transact(append(guard, operations...)...)
		for i, row := range rows {
			switch {
			case err == nil:
				uuids[i] = results[len(guard)+i].UUID[1]
			case errors.Is(err, ovsdb.ErrStale): // an earlier attempt committed after all
				found := d.Select(table, row.where()...)
				if len(found) == 0 {
					return err
				}
				uuids[i] = found[0].Text("_uuid")
			default:
				return err
			}
		}
		return nil
	})
	return uuids
}

func nth(i int) ovsdb.NamedUUID { return ovsdb.NamedUUID(fmt.Sprint("row", i)) }

// upsert sets columns of rows in a root table, inserting those that it has not met before.
func (d *Database) upsert(table string, rows []keyedRow) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var fresh []keyedRow
	var updates []ovsdb.Operation
	for _, row := range rows {
		if uuid, known := d.upserted[fmt.Sprint(table, row.key)]; known {
			updates = append(updates, ovsdb.Update(table, ovsdb.Is(uuid), row.columns))
		} else {
			fresh = append(fresh, row)
		}
	}
	if len(fresh) == 0 {
		d.Commit(updates...)
		return
	}
	for i, uuid := range d.insert(table, fresh, updates...) {
		d.upserted[fmt.Sprint(table, fresh[i].key)] = uuid
	}
}
