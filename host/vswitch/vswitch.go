// Package vswitch plugs devices into the integration bridge of the host's Open vSwitch, where
// ovn-controller binds them to their Neutron ports.
package vswitch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"ovnlb/ovn/ovsdb"
)

// keyOwner marks an interface with the agent that made it. No other interface is ever touched.
const keyOwner = "ovnlb-agent"

// keyProxy marks an interface with the proxy that it belongs to.
const keyProxy = "ovnlb-proxy"

// Interface is a device that this agent has plugged in.
type Interface struct {
	PortID string
	// ProxyID is empty for a prober's port.
	ProxyID string
	// Installed means that ovn-controller has bound the port and installed its flows.
	Installed bool
}

// Switch is the connection to the local database, and a copy of the rows that matter.
type Switch struct {
	client  *ovsdb.Client
	owner   string
	changed func()

	mu   sync.Mutex
	rows map[string]*row
	// unplugged has the change that removed each device, until ovs-vswitchd has carried it out. Any
	// change up to earlier may have removed one too, in an earlier run or connection.
	unplugged map[string]int
	earlier   int
}

type row struct {
	table, name string
	externalIDs map[string]string
	// requested is the number of the latest change to the switch, and applied that of the latest one
	// that ovs-vswitchd has carried out.
	requested, applied int
}

// New returns a switch that connects while Run runs. It calls changed, which must not wait, after each change.
func New(endpoint, owner string, changed func()) *Switch {
	s := &Switch{owner: owner, changed: changed, unplugged: map[string]int{}}
	own := []ovsdb.Condition{{"external_ids", "includes", ovsdb.Map{keyOwner: owner}}}
	s.client = ovsdb.New(ovsdb.Config{
		Database: "Open_vSwitch", Endpoints: []string{endpoint},
		Timeout: 10 * time.Second, ProbeInterval: 10 * time.Second, RetryMaxInterval: time.Second,
		Tables: []ovsdb.Table{
			{Name: "Open_vSwitch", Columns: []string{"external_ids"}, Optional: []string{"next_cfg", "cur_cfg"}},
			{Name: "Port", Columns: []string{"name"}, Where: own},
			{Name: "Interface", Columns: []string{"name", "external_ids"}, Where: own},
		},
		Replica: replica{s}, Changed: func(ovsdb.State) { changed() },
	})
	return s
}

func (s *Switch) Run(ctx context.Context) { s.client.Run(ctx) }

// Interfaces returns this agent's interfaces, by the names of their devices.
func (s *Switch) Interfaces() (map[string]Interface, error) {
	if state := s.client.State(); !state.Connected {
		return nil, fmt.Errorf("cannot reach Open vSwitch: %s", state.Problem)
	}
	found := map[string]Interface{}
	s.each("Interface", func(_ string, r *row) {
		ids := r.externalIDs
		found[r.name] = Interface{ids["iface-id"], ids[keyProxy], ids["ovn-installed"] == "true"}
	})
	return found, nil
}

// Plug adds a device to the integration bridge.
func (s *Switch) Plug(device, mac string, port Interface) error {
	ids := ovsdb.Map{keyOwner: s.owner, "iface-id": port.PortID}
	if mac != "" {
		ids["attached-mac"] = mac
	}
	if port.ProxyID != "" {
		ids[keyProxy] = port.ProxyID
	}
	bridge := s.bridge()
	results, err := s.client.Transact(
		ovsdb.Insert("Interface", "device", ovsdb.Row{"name": device, "external_ids": ids}),
		ovsdb.Insert("Port", "port", ovsdb.Row{
			"name": device, "interfaces": ovsdb.NamedUUID("device"), "external_ids": ovsdb.Map{keyOwner: s.owner},
		}),
		ovsdb.Mutate("Bridge", ovsdb.Equal("name", bridge), ovsdb.Mutation{"ports", "insert", ovsdb.NamedUUID("port")}),
	)
	if err == nil && results[2].Count == 0 {
		return fmt.Errorf("there is no bridge %s in Open vSwitch: start ovn-controller", bridge)
	}
	return err
}

// Unplug removes one of this agent's devices from the bridge, if it is there.
func (s *Switch) Unplug(device string) error {
	var operations []ovsdb.Operation
	s.each("Port", func(uuid string, r *row) {
		if port := ovsdb.UUID(uuid); r.name == device {
			holds := ovsdb.Condition{"ports", "includes", port}
			operations = append(operations, ovsdb.Mutate("Bridge", holds, ovsdb.Mutation{"ports", "delete", port}))
		}
	})
	if len(operations) == 0 {
		return nil
	}
	s.each("Open_vSwitch", func(uuid string, _ *row) {
		operations = append(operations, ovsdb.Mutate("Open_vSwitch", ovsdb.Is(uuid), ovsdb.Mutation{"next_cfg", "+=", 1}))
	})
	_, err := s.client.Transact(operations...)
	s.mu.Lock()
	defer s.mu.Unlock()
	// The server sends a transaction's changes before its reply, so the copy has this one's number.
	s.unplugged[device] = s.root().requested
	return err
}

// Release unplugs a device, and fails until ovs-vswitchd has let go of it. Only then may another device take
// its name. The userspace datapath would otherwise go on reading from the old one, or set the new one down.
func (s *Switch) Release(device string) error {
	if err := s.Unplug(device); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.root().applied < max(s.earlier, s.unplugged[device]) {
		return errors.New("waiting for ovs-vswitchd to catch up with its database")
	}
	return nil
}

// root returns the row that describes the whole switch. The caller holds the lock.
func (s *Switch) root() row {
	for _, r := range s.rows {
		if r.table == "Open_vSwitch" {
			return *r
		}
	}
	return row{}
}

func (s *Switch) bridge() (name string) {
	s.each("Open_vSwitch", func(_ string, r *row) { name = r.externalIDs["ovn-bridge"] })
	return cmp.Or(name, "br-int")
}

func (s *Switch) each(table string, visit func(uuid string, r *row)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uuid, r := range s.rows {
		if r.table == table {
			visit(uuid, r)
		}
	}
}

type replica struct{ *Switch }

func (r replica) Load(changes ovsdb.Changes) error {
	fresh := map[string]*row{}
	if err := apply(fresh, changes); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = fresh
	r.earlier, r.unplugged = r.root().requested, map[string]int{}
	return nil
}

func (r replica) Update(changes ovsdb.Changes) error {
	defer r.changed()
	r.mu.Lock()
	defer r.mu.Unlock()
	err := apply(r.rows, changes)
	if len(r.unplugged) > 0 {
		applied := r.root().applied
		maps.DeleteFunc(r.unplugged, func(_ string, change int) bool { return change <= applied })
	}
	return err
}

func apply(rows map[string]*row, changes ovsdb.Changes) error {
	return changes(func(c *ovsdb.Change) {
		if c.Deleted {
			delete(rows, c.UUID)
			return
		}
		r := cmp.Or(rows[c.UUID], &row{table: c.Table})
		rows[c.UUID] = r
		for column := range c.Columns {
			switch column {
			case "name":
				r.name = c.String()
			case "next_cfg":
				r.requested = c.Int()
			case "cur_cfg":
				r.applied = c.Int()
			default:
				r.externalIDs = c.PatchMap(r.externalIDs)
			}
		}
	})
}
