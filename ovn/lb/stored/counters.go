package stored

import (
	"strconv"
)

// Rendering keeps these keys as it finds them, like any key that it does not know.
const (
	KeyGeneration = "ovnlb:generation"
	KeyTakeovers  = "ovnlb:takeovers"
)

// Generation rises whenever ovnlb writes another intent, so it falls only when Northbound is
// restored from a backup. It is zero for rows that have none.
func (s State) Generation() (generation int64) {
	for _, row := range s.Rows {
		own, _ := strconv.ParseInt(row.ExternalIDs[KeyGeneration], 10, 64)
		generation = max(generation, own)
	}
	return generation
}

// Takeovers is how often a recovery has finished an operation on these rows.
func (s State) Takeovers() (count int) {
	for _, row := range s.Rows {
		own, _ := strconv.Atoi(row.ExternalIDs[KeyTakeovers])
		count = max(count, own)
	}
	return count
}
