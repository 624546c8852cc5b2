package ovn

import (
	"context"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

// AnyLoadBalancer returns the id of some load balancer that has a row, or "". It takes no lock.
func AnyLoadBalancer(ctx context.Context, config ovsdb.Config) (string, error) {
	var found sample
	config = Northbound(config)
	config.Tables, config.Replica = []ovsdb.Table{{Name: tableBalancer, Columns: []string{"name"}}}, &found
	_, err := ovsdb.Try(ctx, config)
	return found.id, err
}

type sample struct{ id string }

func (s *sample) Load(changes ovsdb.Changes) error {
	return changes(func(c *ovsdb.Change) {
		for range c.Columns {
			if name := c.String(); messages.IsUUID(name) {
				s.id = name
			}
		}
	})
}

func (s *sample) Update(changes ovsdb.Changes) error { return s.Load(changes) }
