package revocations

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn"
)

func TestARestoreDoesNotShutOutAHostThatWasLetBackIn(t *testing.T) {
	directory, upTo := t.TempDir(), time.Unix(1000, 0)
	revoked := map[string]time.Time{"back": upTo, "out": upTo}
	for _, shutOut := range []map[string]bool{{"back": true, "out": true}, {"out": true}} {
		lacking, err := Load(directory).merge(ovn.Evictions{Revoked: revoked, ShutOut: shutOut})
		require.NoError(t, err)
		assert.Empty(t, lacking)
	}

	restarted := Load(directory)
	lacking, err := restarted.merge(ovn.Evictions{})

	require.NoError(t, err)
	assert.Equal(t, map[string]revocation{"back": {1000, false}, "out": {1000, true}}, lacking)
	assert.Equal(t, upTo, restarted.UpTo("back", ovn.Evictions{}))
	assert.Zero(t, restarted.UpTo("other", ovn.Evictions{}))
}
