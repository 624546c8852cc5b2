// Package cloud is everything that surrounds the daemon, for tests and benchmarks: real
// ovsdb-server processes, and in-process models of Keystone, Neutron and Octavia. The models keep
// the habits that make a provider hard to write: Octavia calls the driver inside a transaction that
// may commit late or never, writes statuses blindly, and pages its lists badly.
package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"time"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

// Tenant is the project that owns whatever names no other.
const Tenant = "0c7a51a0c7a54a0c8a51a0c7a51a0c7a"

type Options struct {
	// Raft makes each database a cluster of three servers.
	Raft bool
	// ElectionTimer is the clusters'. The default of a second is less than a large dump takes.
	ElectionTimer time.Duration
	// OldNeutron writes the Northbound database as Zed does, not as 2026 does.
	OldNeutron bool
	// OldOctavia calls the driver as Octavia 11 does, not as Octavia 19 does.
	OldOctavia bool
	// PageSize caps the pages of both REST APIs. The default is 1000.
	PageSize int
}

// Cloud ends with the test. Its methods, and those of its parts, are safe for concurrent use.
type Cloud struct {
	NB, SB  *Database
	Neutron *Neutron
	Octavia *Octavia
	// NeutronURL is for a daemon that is not to use the catalog.
	NeutronURL string

	t ovsdbtest.T
	// alive ends when the test does, releasing whatever still waits.
	alive    context.Context
	keystone string
	account  atomic.Pointer[account]
	switchboard
}

func New(t ovsdbtest.T, options Options) *Cloud {
	if options.PageSize == 0 {
		options.PageSize = 1000
	}
	if options.ElectionTimer == 0 {
		options.ElectionTimer = time.Second
	}
	alive, end := context.WithCancel(context.Background())
	c := &Cloud{t: t, alive: alive}
	c.account.Store(&account{ServicePassword, Token})
	c.NB = c.newDatabase(ovsdbtest.Northbound, options)
	c.SB = c.newDatabase(ovsdbtest.Southbound, options)
	global := ovsdb.Map{"ignore_lsp_down": "false"}
	if options.OldNeutron {
		global = nil
	}
	c.NB.Commit(ovsdb.Insert("NB_Global", "", ovsdb.Row{"options": global}))

	c.Neutron = newNeutron(t, c.NB, options.OldNeutron)
	c.Octavia = newOctavia(alive, options.OldOctavia)
	c.NeutronURL = c.serveHTTP(NeutronAPI, c.Neutron.routes(options.PageSize))
	c.keystone = c.serveHTTP(Keystone, c.keystoneRoutes(map[string]regions{
		"network": {c.NeutronURL, c.NeutronURL + "/wrong-region"},
		"load-balancer": {
			c.serveHTTP(OctaviaAPI, c.Octavia.routes(options.PageSize)),
			c.serveHTTP(OctaviaAPI, newOctavia(alive, false).routes(options.PageSize)),
		},
	}))
	t.Cleanup(end)
	return c
}

// Backend is what one Service_Monitor row probes.
type Backend struct {
	Server   Port
	Port     int
	Protocol string // as OVN spells it
}

// Probe stands in for ovn-northd and ovn-controller: in one transaction, it gives the backends a
// Service_Monitor row with this status.
func (c *Cloud) Probe(status string, backends ...Backend) {
	rows := make([]keyedRow, len(backends))
	for i, backend := range backends {
		rows[i] = keyedRow{
			key: ovsdb.Row{
				"logical_port": backend.Server.ID, "ip": backend.Server.Address(),
				"port": backend.Port, "protocol": backend.Protocol,
			},
			columns: ovsdb.Row{"status": status},
		}
	}
	c.SB.upsert("Service_Monitor", rows)
}

var serial atomic.Uint64

// NewID returns a fresh UUID. Like OpenStack's, later ones do not sort after earlier ones.
func NewID() string {
	sum := sha256.Sum256(fmt.Append(nil, serial.Add(1)))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
