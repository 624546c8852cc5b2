package messages

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnUndoGivesUpWhatOctaviaDoesNotKnow(t *testing.T) {
	for _, c := range []struct {
		phase     Phase
		remaining string
		want      bool
	}{
		{"", "", false},
		{Moved, "", false},
		{Finishing, "", false},
		{Rebuilding, "backup", false},
		{Rebuilding, "", true},
		{Withdrawing, "master", true},
	} {
		m := Migration{Phase: c.phase, Amphorae: []Amphora{{PortID: "master"}, {PortID: "backup"}}}
		assert.Equal(t, c.want, m.Relinquished(func(id string) bool { return id == c.remaining }), "%+v", c)
	}
}
