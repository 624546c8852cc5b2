package ovn

import (
	"context"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

// AnyLoadBalancer returns the id of some load balancer that has a row, or "". It takes no lock.
func AnyLoadBalancer(ctx context.Context, config ovsdb.Config) (id string, err error) {
	err = readNames(ctx, config, tableBalancer, func(name string) {
		if messages.IsUUID(name) {
			id = name
		}
	})
	return id, err
}

// readNames passes on the name of each row of a Northbound table.
func readNames(ctx context.Context, config ovsdb.Config, table string, each nameReader) error {
	config = Northbound(config)
	config.Tables, config.Replica = []ovsdb.Table{{Name: table, Columns: []string{"name"}}}, each
	_, err := ovsdb.Try(ctx, config)
	return err
}

type nameReader func(name string)

func (each nameReader) Load(changes ovsdb.Changes) error {
	return changes(func(c *ovsdb.Change) {
		for range c.Columns {
			each(c.String())
		}
	})
}

func (each nameReader) Update(changes ovsdb.Changes) error { return each.Load(changes) }
