package lb

import (
	"hash/maphash"
	"slices"
	"strconv"

	"ovnlb/ovn/lb/stored"
)

var seed = maphash.MakeSeed()

// Fingerprint is the same for two plans of one process that make the same change. It is zero for a
// plan that only restores filters, which must never be held back.
func (p Plan) Fingerprint() (sum uint64) {
	if len(p.Rows)+len(p.Auxiliary)+len(p.DropFilters) == 0 {
		return 0
	}
	add := func(side, key, value string) { sum += maphash.Comparable(seed, [3]string{side, key, value}) }
	for _, change := range slices.Concat(p.Rows, p.Auxiliary) {
		for side, row := range map[string]stored.Row{"old": change.Old, "new": change.New} {
			for _, column := range []map[string]string{row.VIPs, row.ExternalIDs, row.Options, row.Mappings} {
				for key, value := range column {
					if key != stored.KeyGeneration {
						add(side, key, value)
					}
				}
			}
			for _, name := range slices.Concat(row.Switches, row.Routers, row.SelectionFields) {
				add(side, "", name)
			}
			add(side, row.Role, strconv.Itoa(len(row.Checks)))
		}
	}
	add("filters", strconv.Itoa(len(p.AddFilters)), strconv.Itoa(len(p.DropFilters)))
	return sum
}
