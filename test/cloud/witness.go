package cloud

import (
	"maps"
	"slices"
	"sync"

	"ovnlb/ovn/ovsdb"
)

// Witness follows what providers write to the Northbound database, so that it sees states which
// are gone again by the time anyone reads.
type Witness struct {
	database *Database
	client   *ovsdb.Client

	mu         sync.Mutex
	rows       map[string]rowIdentity // by uuid
	writes     int
	duplicates map[string]bool
}

type rowIdentity struct{ name, protocol string }

// Witness starts one.
func (c *Cloud) Witness() *Witness {
	w := &Witness{database: c.NB, duplicates: map[string]bool{}}
	w.client = c.NB.connect([]ovsdb.Table{
		{Name: "Load_Balancer", Columns: []string{
			"name", "protocol", "external_ids", "vips", "options", "selection_fields", "health_check", "ip_port_mappings",
		}},
		{Name: "Load_Balancer_Health_Check", Columns: []string{"vip", "options", "external_ids"}},
		{Name: "Logical_Switch", Columns: []string{"load_balancer", "acls"}},
		{Name: "Logical_Router", Columns: []string{"load_balancer"}},
		{Name: "NAT", Columns: []string{"logical_port", "external_mac"}},
	}, replica{w})
	return w
}

// Writes counts the changes so far. Transactions in quick succession may count as one.
func (w *Witness) Writes() int {
	w.catchUp()
	defer w.mu.Unlock()
	return w.writes
}

// Duplicates names the load balancers that have ever had two rows for one protocol.
func (w *Witness) Duplicates() []string {
	w.catchUp()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.duplicates))
}

// catchUp locks the witness once it has seen everything committed before the call.
func (w *Witness) catchUp() {
	w.database.persist(func() error {
		_, err := w.client.Transact()
		return err
	})
	w.mu.Lock()
}

type replica struct{ *Witness }

func (r replica) Load(changes ovsdb.Changes) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = map[string]rowIdentity{}
	return r.apply(changes)
}

func (r replica) Update(changes ovsdb.Changes) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	return r.apply(changes)
}

func (w *Witness) apply(changes ovsdb.Changes) error {
	err := changes(func(change *ovsdb.Change) {
		if change.Table != "Load_Balancer" {
			return
		}
		row := w.rows[change.UUID]
		for column := range change.Columns {
			switch column {
			case "name":
				row.name = change.String()
			case "protocol":
				row.protocol = change.String()
			}
		}
		if w.rows[change.UUID] = row; change.Deleted {
			delete(w.rows, change.UUID)
		}
	})
	seen := map[rowIdentity]bool{}
	for _, row := range w.rows {
		if seen[row] && err == nil {
			w.duplicates[row.name] = true
		}
		seen[row] = true
	}
	return err
}
