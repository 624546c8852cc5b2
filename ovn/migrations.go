package ovn

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

// migrationPrefix begins the note that records a load balancer's migration.
const migrationPrefix = "ovnlb:migration:"

// readMigrations takes the earlier notes. A damaged one counts as none, and the next command writes it again.
func (u *update) readMigrations(earlier map[string]string) {
	for _, notes := range []map[string]string{earlier, u.notes} {
		for key := range notes {
			id, is := strings.CutPrefix(key, migrationPrefix)
			if !is || earlier[key] == u.notes[key] || slices.Contains(u.migrated, id) {
				continue
			}
			var m messages.Migration
			delete(u.announced, id)
			delete(u.centraliseAt, id)
			if delete(u.migrations, id); json.Unmarshal([]byte(u.notes[key]), &m) == nil && m.LoadBalancerID == id && m.Phase != "" {
				u.migrations[id] = m
			}
			if u.wake(id, messages.CauseTopology); u.announce {
				u.migrated, u.notice.NAT = append(u.migrated, id), true
				if m.Phase == messages.Announcing { // A daemon that has not seen this phase begin does not wait.
					u.centraliseAt[id] = time.Now().Add(announcementPatience)
				}
			}
		}
	}
}

func (v View) Migration(loadBalancerID string) messages.Migration {
	return v.north.migrations[loadBalancerID]
}

// Migrations lists the oldest first.
func (v View) Migrations() []messages.Migration {
	return slices.SortedFunc(maps.Values(v.north.migrations), func(a, b messages.Migration) int { return a.Since.Compare(b.Since) })
}

func (d *Databases) Migration(loadBalancerID string) (m messages.Migration) {
	d.Read(func(view View) { m = view.Migration(loadBalancerID) })
	return m
}

// RecordMigration replaces a record, unless someone else has done so first.
func (d *Databases) RecordMigration(id string, change messages.RecordRequest) error {
	key, stale := migrationPrefix+id, fmt.Errorf("%w: another command has taken this migration over", messages.ErrConflict)
	var present messages.Migration
	var text string
	d.Read(func(view View) { present, text = view.Migration(id), view.north.notes[key] })
	if present.Phase != change.Old.Phase || present.Lock != change.Old.Lock {
		return stale
	}
	var guards []ovsdb.Operation
	if text != "" { // The server keeps a key that exists, so of two first records only one is written.
		unchanged := ovsdb.Condition{"external_ids", "excludes", ovsdb.Map{key: text}}
		guards = append(guards, ovsdb.Guard(tableGlobal, unchanged, []string{"_uuid"}))
	}
	mutations := []ovsdb.Mutation{{"external_ids", "delete", ovsdb.Map{key: text}}}
	if change.New.Phase != "" {
		due, err := json.Marshal(change.New)
		if err != nil {
			return err
		}
		mutations = append(mutations, ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{key: string(due)}})
	}
	_, err := d.nb.Transact(append(guards, ovsdb.Mutate(tableGlobal, ovsdb.Condition{"external_ids", "includes", ovsdb.Map{}}, mutations...))...)
	if errors.Is(err, ovsdb.ErrStale) || err == nil && d.Migration(id).Lock != change.New.Lock {
		return stale
	}
	return err
}

// announcements lists what a migration's phase must tell the neighbours of its addresses.
func (v View) announcements(m messages.Migration) (all []ReusedAddress) {
	add := func(networkID string, address netip.Addr, mac string) {
		digest := sha256.Sum256(fmt.Append(nil, m.LoadBalancerID, m.Lock, m.Phase, address))
		all = append(all, ReusedAddress{networkID, address, mac, fmt.Sprintf("%s%.8x", announcementPortPrefix, digest)})
	}
	for _, vip := range m.VIPs {
		routers := v.Interfaces(m.NetworkID)
		if i := slices.IndexFunc(routers, func(p observed.RouterPort) bool { return p.Holds(vip) }); i >= 0 && m.Phase == messages.Announcing {
			add(m.NetworkID, vip, routers[i].MAC)
		} else if (m.Phase == messages.Restoring || m.Phase == messages.Withdrawing) && len(m.Amphorae) > 0 {
			add(m.NetworkID, vip, m.Amphorae[0].MAC)
		}
	}
	// The clients of a floating IP must come to the gateway before it is centralised.
	if vip, _ := v.Port(m.VIPPortID); m.Phase == messages.Announcing && v.HasDistributedVIP(m) {
		for _, port := range v.RouterPorts(vip.FloatingRouter) {
			if port.Gateway {
				add(port.NetworkID, vip.FloatingIP, port.MAC)
			}
		}
	}
	return all
}

// noteAnnouncement remembers a port that is up, since it may be gone again before a slow command looks.
func (u *update) noteAnnouncement(p *port) {
	if p.link != observed.LinkUp || !strings.HasPrefix(p.id, announcementPortPrefix) {
		return
	}
	for id, m := range u.migrations {
		for _, address := range (View{north: u.northbound}).announcements(m) {
			if address.PortID != p.id {
				continue
			}
			u.announced[id] = append(u.announced[id], p.id)
			if at := time.Now().Add(clientsLead); !slices.Contains(m.VIPs, address.Address) && at.Before(u.centraliseAt[id]) {
				u.centraliseAt[id], u.notice.NAT = at, true
			}
		}
	}
}

// Announced reports whether each of a migration's announcements has had its port.
func (v View) Announced(m messages.Migration) bool {
	return !slices.ContainsFunc(v.announcements(m), func(address ReusedAddress) bool {
		port, _ := v.Port(address.PortID)
		return port.Link != observed.LinkUp && !slices.Contains(v.north.announced[m.LoadBalancerID], address.PortID)
	})
}
