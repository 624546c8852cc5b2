package ovn

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
	"ovnlb/ovn/ovsdb"
)

// A cloud has far more rules than the cache could hold. So it has only a digest of each port group's rules, and
// reads those of a group once the status of some member depends on them.

const (
	// dropGroup has every port with port security.
	dropGroup = "neutron_pg_drop"
	// maxGroupsRead bounds one transaction.
	maxGroupsRead = 50
	// addressSetAge is how soon rules that name address groups are read again, since nothing announces a change of those.
	addressSetAge = 30 * time.Second
)

// ruleBook holds the rules that have been asked for. It has a lock of its own, because a reader of the cache may ask.
type ruleBook struct {
	mu     sync.Mutex
	groups map[string]*askedGroup // by the name of the port group
}

type askedGroup struct {
	observed.SecurityGroups
	// ports has the ids of those that it was asked about.
	ports map[string]bool
	// readAt is zero until it has been read, and version is what the port group was like then.
	readAt  time.Time
	version portGroup
}

// SecurityGroups goes by what Neutron notes in the port, since the cache does not know which ports a group has.
func (v View) SecurityGroups(portID string) (all observed.SecurityGroups, known bool) {
	p := v.north.portsByID[portID]
	if p == nil || p.kind != "" || slices.Contains(p.addresses, "unknown") || strings.HasPrefix(p.owner, "network:") ||
		v.north.groupsByName[dropGroup] == nil {
		return all, true
	}
	names := []string{dropGroup}
	for id := range strings.FieldsSeq(p.securityGroups) {
		names = append(names, "pg_"+strings.ReplaceAll(id, "-", "_"))
	}
	v.rules.mu.Lock()
	defer v.rules.mu.Unlock()
	known = true
	for _, name := range names {
		if v.rules.groups[name] == nil {
			v.rules.groups[name] = &askedGroup{ports: map[string]bool{}}
		}
		group := v.rules.groups[name]
		group.ports[p.id], known = true, known && !group.readAt.IsZero()
		all.IDs, all.Rules = append(all.IDs, group.IDs...), append(all.Rules, group.Rules...)
		if len(group.AddressSets) > 0 {
			sets := maps.Clone(group.AddressSets)
			maps.Copy(sets, all.AddressSets)
			all.AddressSets = sets
		}
	}
	return all, known
}

// followSecurityGroups reads the groups that are newly asked for or have changed, and forgets those that no member needs.
func (d *Databases) followSecurityGroups(ctx context.Context) {
	pruned := time.Now()
	for range ticks(ctx) {
		if time.Since(pruned) > addressSetAge {
			d.Read(View.forgetUnusedGroups)
			pruned = time.Now()
		}
		var due map[string]portGroup
		d.Read(func(view View) { due = view.outdatedGroups() })
		for names := range slices.Chunk(slices.Collect(maps.Keys(due)), maxGroupsRead) {
			if d.readGroups(names, due) != nil { // The connection's state shows why, and the next tick tries again.
				break
			}
		}
	}
}

func (v View) forgetUnusedGroups() {
	v.rules.mu.Lock()
	defer v.rules.mu.Unlock()
	for name, group := range v.rules.groups {
		maps.DeleteFunc(group.ports, func(id string, _ bool) bool { return len(v.north.membersOn([]string{id})) == 0 })
		if len(group.ports) == 0 {
			delete(v.rules.groups, name)
		}
	}
}

// outdatedGroups returns the present version of each.
func (v View) outdatedGroups() map[string]portGroup {
	v.rules.mu.Lock()
	defer v.rules.mu.Unlock()
	due := map[string]portGroup{}
	for name, group := range v.rules.groups {
		var version portGroup
		if present := v.north.groupsByName[name]; present != nil {
			version = *present
		}
		if group.readAt.IsZero() || group.version != version || len(group.AddressSets) > 0 && time.Since(group.readAt) > addressSetAge {
			due[name] = version
		}
	}
	return due
}

func (d *Databases) readGroups(names []string, versions map[string]portGroup) error {
	rows, err := selectEach[portGroupRow](d.nb, names, func(name string) ovsdb.Operation {
		return ovsdb.Select(tablePortGroup, []string{"acls", "external_ids"}, ovsdb.Is(versions[name].row.uuid()))
	})
	if err != nil {
		return err
	}
	read, err := d.readRules(rows)
	if err != nil {
		return err
	}
	return d.write(func() (notice Notice, _ error) {
		d.rules.mu.Lock()
		defer d.rules.mu.Unlock()
		for _, name := range names {
			group := d.rules.groups[name]
			if group.readAt.IsZero() || !reflect.DeepEqual(group.SecurityGroups, read[name]) {
				notice.Wakes = append(notice.Wakes, d.north.membersOn(slices.Collect(maps.Keys(group.ports)))...)
			}
			group.SecurityGroups, group.readAt, group.version = read[name], time.Now(), versions[name]
		}
		return notice, nil
	})
}

type portGroupRow struct {
	ACLs        atoms `json:"acls"`
	ExternalIDs pairs `json:"external_ids"`
}

// readRules turns each list of port groups into their inbound rules.
func (d *Databases) readRules(lists map[string][]portGroupRow) (map[string]observed.SecurityGroups, error) {
	var uuids, setNames []string
	for _, row := range slices.Concat(slices.Collect(maps.Values(lists))...) {
		uuids = append(uuids, row.ACLs...)
	}
	acls, err := selectEach[observed.Rule](d.nb, uuids, func(uuid string) ovsdb.Operation {
		return ovsdb.Select(tableACL, []string{"priority", "match", "action"}, ovsdb.Is(uuid), ovsdb.Equal("direction", "to-lport"))
	})
	if err != nil {
		return nil, err
	}
	for _, rule := range slices.Concat(slices.Collect(maps.Values(acls))...) {
		setNames = append(setNames, paths.AddressSets(rule)...)
	}
	sets, err := d.readAddressSets(setNames)
	all := make(map[string]observed.SecurityGroups, len(lists))
	for key, rows := range lists {
		all[key] = securityGroups(rows, acls, sets)
	}
	return all, err
}

func securityGroups(rows []portGroupRow, acls map[string][]observed.Rule, sets map[string][]netip.Prefix) (groups observed.SecurityGroups) {
	for _, row := range rows {
		if id := row.ExternalIDs["neutron:security_group_id"]; id != "" {
			groups.IDs = append(groups.IDs, id)
		}
		for _, uuid := range row.ACLs {
			groups.Rules = append(groups.Rules, acls[uuid]...)
		}
	}
	for _, rule := range groups.Rules {
		for _, name := range paths.AddressSets(rule) {
			if prefixes, exists := sets[name]; exists {
				if groups.AddressSets == nil {
					groups.AddressSets = map[string][]netip.Prefix{}
				}
				groups.AddressSets[name] = prefixes
			}
		}
	}
	slices.Sort(groups.IDs)
	return groups
}

func (d *Databases) readAddressSets(names []string) (map[string][]netip.Prefix, error) {
	type setRow struct {
		Addresses atoms `json:"addresses"`
	}
	rows, err := selectEach[setRow](d.nb, names, func(name string) ovsdb.Operation {
		return ovsdb.Select(tableAddressSet, []string{"addresses"}, ovsdb.Equal("name", name))
	})
	sets := map[string][]netip.Prefix{}
	for name, named := range rows {
		for _, row := range named {
			sets[name] = nil
			for _, text := range row.Addresses {
				if prefix, ok := paths.ParseRange(text); ok {
					sets[name] = append(sets[name], prefix)
				}
			}
		}
	}
	return sets, err
}
