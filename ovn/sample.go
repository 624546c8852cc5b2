package ovn

import (
	"context"
	"strings"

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

// portSampleSize is enough that a few rows which Neutron has forgotten do not make up a whole sample.
const portSampleSize = 5

// SomeRouterPorts returns the Neutron ids of a few router ports. It takes no lock.
func SomeRouterPorts(ctx context.Context, config ovsdb.Config) (ids []string, err error) {
	err = readNames(ctx, config, tableRouterPort, func(name string) {
		if id := strings.TrimPrefix(name, routerPortPrefix); messages.IsUUID(id) && len(ids) < portSampleSize {
			ids = append(ids, id)
		}
	})
	return ids, err
}

// SomeRouterPorts returns the Neutron ids of a few routers' interfaces.
func (v View) SomeRouterPorts() (ids []string) {
	for _, ports := range v.north.interfaces {
		if len(ports) > 0 && ports[0].PortID != "" {
			ids = append(ids, ports[0].PortID)
		}
		if len(ids) == portSampleSize {
			break
		}
	}
	return ids
}
