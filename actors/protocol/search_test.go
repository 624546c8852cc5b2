//go:build !race

// The search has one goroutine to a world, so the race detector would only make it ten times slower.

package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// search visits, breadth first, every state that two daemons with the real machine can reach.
type search struct {
	setup
	machines
	outcomes map[transition]outcome

	states []visited
	index  map[world]int32
	// harm is what the move under way has done, and found has the shortest way to each.
	harm  harm
	found map[harm]string
}

type setup struct {
	script script
	faults int8
	// parts is how many messages may hold only a part of their report.
	parts int8
	// only, if set, names the one fault that may happen.
	only string
	// These take a safeguard out.
	noBarrier, noGuard, noExpiry, blindRenewal, noProof, noKeeping bool
	// restores lets Octavia's database be restored or emptied. The row then differs for good.
	restores bool
	// checksFirst has a daemon ask Octavia what is pending, just before it sends a status.
	checksFirst bool
	// stopAt ends the search early.
	stopAt harm
}

type visited struct {
	world
	// parent led here by a move of a daemon. fair is the next state if no more faults or requests come.
	parent, fair int32
	move, daemon int8
}

func explore(setup setup) *search {
	s := &search{
		setup: setup, machines: machines{byKey: map[string]machineID{}},
		outcomes: map[transition]outcome{}, index: map[world]int32{}, found: map[harm]string{},
	}
	s.intern(New(searchConfig))
	g := graph{exists: true, member: setup.script[0] != createMember}
	start := world{octavia: octavia{graph: g}, row: row{graph: g}, daemons: [2]daemon{{connected: freshFor}, {connected: freshFor}}}
	s.states, s.index[start] = []visited{{world: start, parent: -1}}, 0
	for i := 0; i < len(s.states); i++ {
		if s.expand(int32(i)); s.found[s.stopAt] != "" {
			return s
		}
	}
	if !setup.restores {
		s.checkRest()
	}
	return s
}

func (s *search) expand(from int32) {
	before, fair := s.states[from].world, int32(-1)
	w := before
	for m, move := range moves {
		if move.kind == fault && (before.faults == s.faults || s.only != "" && move.name != s.only) {
			continue
		}
		for d := range w.daemons {
			if s.harm = 0; !move.do(s, &w, &w.daemons[d]) {
				continue
			}
			if move.kind == fault {
				w.faults++
			}
			w.forgetIrrelevant()
			next := visited{world: w, parent: from, move: int8(m), daemon: int8(d)}
			if s.harm != 0 && s.found[s.harm] == "" {
				s.found[s.harm] = s.trace(next)
			}
			to, known := s.index[w]
			if !known {
				to = int32(len(s.states))
				s.states, s.index[w] = append(s.states, next), to
			}
			if fair < 0 && move.kind == progress {
				fair = to
			}
			w = before
		}
	}
	s.states[from].fair = fair
}

func (s *search) forbid(w *world, h harm) { s.harm = cmp.Or(w.excuse, h) }

// checkRest follows the fair schedule from every state. It must end in one that no longer changes.
func (s *search) checkRest() {
	walk := make([]int, len(s.states))
	for start := range s.states {
		at := int32(start)
		for walk[at] == 0 {
			walk[at], at = start+1, s.states[at].fair
		}
		if end := &s.states[at]; walk[at] == start+1 && (end.fair != at || !s.atRest(&end.world)) {
			s.found[noRest] = s.trace(*end)
			return
		}
	}
}

func (s *search) trace(v visited) string {
	var lines []string
	for ; v.parent >= 0; v = s.states[v.parent] {
		lines = append(lines, fmt.Sprintf("  %c %s", 'A'+v.daemon, moves[v.move].name))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

func TestSearchFindsOnlyTheAdmittedRaces(t *testing.T) {
	for _, c := range []struct {
		script   script
		admitted []harm
	}{
		{script{createMember, deleteMember}, []harm{slowStatus, slowTakeover}},
		{script{updateMember, updateMember}, []harm{slowStatus, slowTakeover, statusOfRolledBack}},
		{script{updateMember, deleteBalancer}, []harm{slowStatus, slowTakeover, statusOfRolledBack}},
	} {
		t.Run(fmt.Sprint(c.script), func(t *testing.T) {
			t.Parallel()

			s := explore(setup{script: c.script, faults: 2})

			t.Logf("%d states, with %d states of the machine", len(s.states), len(s.byID))
			for harm, trace := range s.found {
				if !slices.Contains(c.admitted, harm) {
					t.Errorf("%s:\n%s", harm, trace)
				}
			}
			assert.Subset(t, slices.Collect(maps.Keys(s.found)), c.admitted, "a race has gone, and docs/guarantees.md can say so")
		})
	}
}

func TestSearchFindsNoNewRaceWithReportsInParts(t *testing.T) {
	t.Parallel()

	s := explore(setup{script: script{updateMember, updateMember}, faults: 1, parts: 2})

	t.Logf("%d states, with %d states of the machine", len(s.states), len(s.byID))
	admitted := []harm{slowStatus, slowTakeover, statusOfRolledBack}
	for harm, trace := range s.found {
		if !slices.Contains(admitted, harm) {
			t.Errorf("%s:\n%s", harm, trace)
		}
	}
}

func TestSearchLosesNothingWithOctaviasDatabase(t *testing.T) {
	t.Parallel()

	s := explore(setup{script: script{createMember, updateMember}, faults: 2, restores: true})

	t.Logf("%d states, with %d states of the machine", len(s.states), len(s.byID))
	assert.Empty(t, s.found[lostWithOctavia])
	assert.Empty(t, s.found[destroyed])
}

func TestSearchFindsTheFaultWithoutASafeguard(t *testing.T) {
	twoUpdates := script{updateMember, updateMember}
	for name, setup := range map[string]setup{
		"the barrier before a status": {script: twoUpdates, noBarrier: true, stopAt: leftPending},
		"the barrier before a repair": {script: script{updateMember, createMember}, noBarrier: true, stopAt: notInOVN},
		"the proof of a deletion":     {script: script{deleteMember}, faults: 2, noProof: true, stopAt: destroyed},
		"keeping what has served":     {script: script{createMember}, faults: 1, restores: true, noKeeping: true, stopAt: lostWithOctavia},
		"the guard":                   {script: twoUpdates, faults: 1, noGuard: true, stopAt: lateStatus},
		"the guard of a renewal":      {script: twoUpdates, faults: 1, parts: 1, blindRenewal: true, stopAt: lateStatus},
		"the expiry of a status":      {script: twoUpdates, faults: 1, noExpiry: true, stopAt: lateStatus},
	} {
		t.Run(name, func(t *testing.T) {
			trace := explore(setup).found[setup.stopAt]

			assert.NotEmpty(t, trace)
			t.Logf("%s:\n%s", setup.stopAt, trace)
		})
	}
}

// Octavia has no conditional write, so something can always come between a daemon's last look and
// its status. This is why a deletion that overlaps a failed request cannot be made safe from our side.
func TestSearchTakesADeletionBackEvenIfOctaviaIsAskedJustBeforeEachStatus(t *testing.T) {
	trace := explore(setup{
		script: script{updateMember, updateMember, deleteMember}, faults: 1, only: "sees Octavia roll back",
		checksFirst: true, stopAt: deletionTakenBack,
	}).found[deletionTakenBack]

	assert.NotEmpty(t, trace)
	t.Log("\n" + trace)
}
