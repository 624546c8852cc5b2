package lb

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
)

// Advance gives a rendered goal the next generation, if its intent is not the state's. That is the time
// in Unix milliseconds, so that rows which are made anew also rank above those that were lost.
func Advance(state stored.State, goal Goal, now time.Time) Goal {
	if goal.Stamps() == state.Stamps() {
		return goal
	}
	return goal.withKey(stored.KeyGeneration, strconv.FormatInt(max(state.Generation()+1, now.UnixMilli()), 10))
}

func (g Goal) withKey(key, value string) Goal {
	if !slices.ContainsFunc(g.Rows, func(row stored.Row) bool { return row.ExternalIDs[key] != value }) {
		return g
	}
	g.Rows = slices.Clone(g.Rows)
	for i, row := range g.Rows {
		g.Rows[i].ExternalIDs = maps.Clone(row.ExternalIDs)
		stored.SetKey(g.Rows[i].ExternalIDs, key, value)
	}
	return g
}

// Mark gives the goal these marks in place of its own.
func Mark(goal Goal, marks intent.Unconfirmed) Goal {
	return goal.withKey(stored.KeyUnconfirmed, stored.FormatUnconfirmed(marks))
}

// TakeOver counts one more takeover in the goal. Even if nothing else changes, the guard then lets
// only one of the daemons that read this state commit, and so release the operation.
func TakeOver(state stored.State, goal Goal) Goal {
	return goal.withKey(stored.KeyTakeovers, strconv.Itoa(state.Takeovers()+1))
}
