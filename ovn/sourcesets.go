package ovn

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

const (
	tableAddressSet = "Address_Set"
	// keyDigest holds the digest of the addresses with which a set was made.
	keyDigest = "ovnlb:digest"
)

// sourceSet is one of our Address_Set rows. It can be very large, so only a digest is cached.
type sourceSet struct {
	name, of, madeWith string
	addresses          setDigest
}

// setDigest is the same whatever the order of the addresses, and toggling one twice undoes it, just
// as in an OVSDB update.
type setDigest uint64

func (d *setDigest) toggle(address string) {
	sum := sha256.Sum256([]byte(address))
	*d ^= setDigest(binary.BigEndian.Uint64(sum[:]))
}

func (d setDigest) String() string { return strconv.FormatUint(uint64(d), 16) }

func (u *update) sourceSet(c *ovsdb.Change) {
	set := entry(u.sets, c.UUID)
	u.setsOf.remove(set.of, set)
	u.wake(set.of, messages.CauseTopology)
	if c.Deleted {
		delete(u.sets, c.UUID)
		return
	}
	for column := range c.Columns {
		switch column {
		case "name":
			set.name = c.String()
		case "addresses":
			c.Each(set.addresses.toggle)
		case "external_ids":
			ids := c.PatchMap(map[string]string{keyBalancer: set.of, keyDigest: set.madeWith})
			set.of, set.madeWith = ids[keyBalancer], ids[keyDigest]
		}
	}
	if !messages.ValidID(set.of) {
		set.of = ""
		return
	}
	u.setsOf.add(set.of, set)
	u.wake(set.of, messages.CauseTopology)
}

func (v View) sourceSets(id string) (sets []stored.SourceSet) {
	for _, set := range v.north.setsOf[id] {
		sets = append(sets, stored.SourceSet{Name: set.name, Damaged: set.addresses.String() != set.madeWith})
	}
	slices.SortFunc(sets, func(a, b stored.SourceSet) int { return strings.Compare(a.Name, b.Name) })
	return sets
}

// writeSets deletes by name even before it inserts, since another daemon may just have made the same set.
func (t *transaction) writeSets(plan lb.Plan) {
	for _, set := range slices.Concat(plan.DropSets, plan.AddSets) {
		t.add(ovsdb.Delete(tableAddressSet, ovsdb.Equal("name", set.Name)))
	}
	for _, set := range plan.AddSets {
		var addresses ovsdb.Set[string]
		var digest setDigest
		for prefix := range set.Addresses() {
			addresses = append(addresses, prefix.String())
			digest.toggle(addresses[len(addresses)-1])
		}
		t.insert(tableAddressSet, ovsdb.Row{
			"name": set.Name, "addresses": addresses,
			"external_ids": ovsdb.Map{keyOwner: owner, keyBalancer: t.id, keyDigest: digest.String()},
		})
	}
}
