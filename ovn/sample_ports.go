package ovn

import (
	"context"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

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
