package lb

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// keyGeneration is not a known key, so rendering keeps it, as do older releases.
const keyGeneration = "ovnlb:generation"

// Generation rises whenever ovnlb writes another intent, so it falls only when Northbound is
// restored from a backup. It is zero for rows that have none.
func (s State) Generation() (generation int64) {
	for _, row := range s.Rows {
		own, _ := strconv.ParseInt(row.ExternalIDs[keyGeneration], 10, 64)
		generation = max(generation, own)
	}
	return generation
}

// Advance gives a rendered goal the next generation, if its intent is not the state's. That is the time
// in Unix milliseconds, so that rows which are made anew also rank above those that were lost.
func Advance(state State, goal Goal, now time.Time) Goal {
	if goal.Stamps() == state.Stamps() {
		return goal
	}
	return goal.withKey(keyGeneration, strconv.FormatInt(max(state.Generation()+1, now.UnixMilli()), 10))
}

func (g Goal) withKey(key, value string) Goal {
	g.Rows = slices.Clone(g.Rows)
	for i, row := range g.Rows {
		g.Rows[i].ExternalIDs = maps.Clone(row.ExternalIDs)
		g.Rows[i].ExternalIDs[key] = value
	}
	return g
}
