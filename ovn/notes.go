package ovn

import (
	"errors"

	"ovnlb/ovn/ovsdb"
)

// changeNotes removes some keys from NB_Global's external_ids, where daemons keep what concerns the whole cloud,
// and then adds those that are not there. Every OVN client hears of such a change, so this is for rare events.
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
