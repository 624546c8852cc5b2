package chaos

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/test/chaos/model"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first round; the others count up from it")
	faults    = flag.Int("faults", 600, "play rounds until this many faults have been survived")
	perRound  = flag.Int("round", 300, "the faults of one round")
	keep      = flag.Bool("keep", false, "save the history of rounds that pass, too")
	sabotage  = flag.Bool("sabotage", false, "also show that the checker fails when a safeguard is removed")
)

func TestSurvivesFaults(t *testing.T) {
	sum := tally{faults: map[string]int{}}
	for seed := *firstSeed; sum.total < *faults && !t.Failed(); seed++ {
		p := planFor(seed)
		ran := t.Run(p.String(), func(t *testing.T) {
			outcome := play(t, p)
			sum.add(outcome)
			if len(outcome.findings) > 0 {
				t.Error(describe(outcome.findings))
			} else {
				assert.Greater(t, outcome.accepted, outcome.total/10, "too few requests got through for the round to mean anything")
			}
		})
		if !ran || sum.total == 0 {
			break
		}
	}
	t.Log(sum)
}

// TestCheckerCanFail plays ordinary rounds against daemons that have lost one safeguard. The sweeper
// would mend each loss in the end, so the rounds are those in which it may not take over.
func TestCheckerCanFail(t *testing.T) {
	if !*sabotage {
		t.Skip("slow: run with -sabotage")
	}
	const rounds = 6
	for removed, shows := range map[safeguard][]model.Kind{
		guard:        {model.Duplicate, earlyRelease},
		journalWrite: {model.Pending},
		barrier:      {earlyRelease},
		confirmation: {lost},
	} {
		t.Run("without the "+string(removed), func(t *testing.T) {
			var caught []model.Finding
			for i := uint64(0); i < rounds && len(caught) == 0; i++ {
				p := plan{seed: *firstSeed + i, removed: removed}
				t.Run(p.String(), func(t *testing.T) {
					caught = slices.DeleteFunc(play(t, p).findings, func(f model.Finding) bool { return !slices.Contains(shows, f.Kind) })
				})
			}
			if assert.NotEmpty(t, caught, "%d rounds passed", rounds) {
				t.Log("caught: ", caught[0])
			}
		})
	}
}

func describe(findings []model.Finding) string {
	text := fmt.Sprint(len(findings), " findings")
	for _, finding := range findings[:min(len(findings), 12)] {
		text = fmt.Sprint(text, "\n", finding)
	}
	return text
}
