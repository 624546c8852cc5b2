package ovn

import (
	"errors"

	"ovnlb/ovn/ovsdb"
)

// Notes returns NB_Global's external_ids, where daemons keep what concerns the whole cloud.
// The map must not be changed.
func (v View) Notes() map[string]string { return v.north.notes }

// ChangeNotes removes some notes, and then adds those that are not there. Every OVN client hears of
// a change to NB_Global, so this is for rare events.
func (d *Databases) ChangeNotes(remove []string, add map[string]string) error {
	return changeNotes(d.nb, remove, add)
}

func changeNotes(client *ovsdb.Client, remove []string, add map[string]string, guards ...ovsdb.Operation) error {
	everyRow := ovsdb.Condition{"external_ids", "includes", ovsdb.Map{}}
	change := ovsdb.Mutate(tableGlobal, everyRow,
		ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string](remove)},
		ovsdb.Mutation{"external_ids", "insert", ovsdb.Map(add)})
	results, err := client.Transact(append([]ovsdb.Operation{change}, guards...)...)
	if err == nil && results[0].Count == 0 {
		return errors.New("the Northbound database has no NB_Global row")
	}
	return err
}
