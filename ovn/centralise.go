package ovn

import (
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

// A migration moves a distributed floating IP to the gateway, where the rows will balance it. The gateway has seen none of
// the open connections, and must learn each from a packet of its client. From one of the amphora's it would learn it the
// wrong way round, and the kernel would then drop all that the client sends. While its rules are older than those of the
// amphora's chassis, it would even send that packet from the router's address, and the client would reset the connection.
//
// So the clients are sent to the gateway first, which teaches it the busy connections. The amphora's packets follow, and
// are translated statelessly until the proxies take over. An outside row meanwhile learns the other connections.
const (
	// clientsLead is how long only the clients' packets pass the gateway. It is short, because new connections wait meanwhile.
	clientsLead = 500 * time.Millisecond
	// announcementPatience is how long the move waits for a host agent to announce the floating IP.
	announcementPatience = 5 * time.Second

	// keyStateless marks a NAT row that a migration has made stateless. Neutron can make one so, too.
	keyStateless = "ovnlb:stateless"
)

// distributedVIP returns the NAT rows that lead the VIP's floating IP past the gateway.
func (v View) distributedVIP(m messages.Migration) []string {
	return slices.DeleteFunc(slices.Clone(v.north.natsOf[m.VIPPortID]), func(uuid string) bool { return m.Held || v.north.nats[uuid].externalMAC == "" })
}

func (v View) HasDistributedVIP(m messages.Migration) bool { return len(v.distributedVIP(m)) > 0 }

func (v View) centraliseVIP(m messages.Migration, now time.Time) (operations []ovsdb.Operation) {
	stateless, mark := ovsdb.Map{"stateless": "true"}, ovsdb.Map{keyStateless: "true"}
	unset := ovsdb.Mutation{"options", "delete", ovsdb.Set[string]{"stateless"}}
	learning := m.Learning()
	for _, uuid := range v.north.natsOf[m.VIPPortID] {
		if v.north.nats[uuid].stateless && !learning {
			operations = append(operations, ovsdb.Mutate(tableNAT, ovsdb.Is(uuid), unset, ovsdb.Mutation{"external_ids", "delete", mark}))
		}
	}
	if !m.Phase.Diverted() || m.Phase == messages.Diverting || now.Before(v.north.centraliseAt[m.LoadBalancerID]) {
		return operations
	}
	for _, uuid := range v.distributedVIP(m) {
		operations = append(operations, ovsdb.Update(tableNAT, ovsdb.Is(uuid), ovsdb.Row{"external_mac": ovsdb.Set[string]{}}))
		if learning {
			set := ovsdb.Mutate(tableNAT, ovsdb.Is(uuid), unset, ovsdb.Mutation{"options", "insert", stateless}, ovsdb.Mutation{"external_ids", "insert", mark})
			set.Where = append(set.Where, ovsdb.Condition{"options", "excludes", stateless})
			operations = append(operations, set)
		}
	}
	return operations
}

// CentraliseMigratingVIPs does not depend on the command, which may have been stopped. Neutron can also distribute a
// floating IP again for as long as an amphora has its VIP. It returns when to call it again, or zero.
func (d *Databases) CentraliseMigratingVIPs() (next time.Time, err error) {
	var operations []ovsdb.Operation
	d.Read(func(view View) {
		now := time.Now()
		for id, m := range view.north.migrations {
			operations = append(operations, view.centraliseVIP(m, now)...)
			if at := view.north.centraliseAt[id]; at.After(now) && (next.IsZero() || at.Before(next)) {
				next = at
			}
		}
	})
	if len(operations) > 0 {
		_, err = d.nb.Transact(operations...)
	}
	return next, err
}
