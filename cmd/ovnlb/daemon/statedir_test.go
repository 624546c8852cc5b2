package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/octavia/config"
)

func TestStateDirFallsBackOnlyFromAnUnusableDefault(t *testing.T) {
	root := t.TempDir()
	in := func(path string) string { return filepath.Join(root, path) }
	// Not even root can make a directory below a file.
	require.NoError(t, os.WriteFile(in("file"), nil, 0o600))
	chosen := func(stateDir, home string, set bool) string {
		t.Setenv("HOME", in(home))
		return StateDir(&config.Config{StateDir: in(stateDir), StateDirSet: set, Socket: in("run/ovnlb.sock")})
	}

	assert.Equal(t, in("lib/ovnlb"), chosen("lib/ovnlb", "home", false))
	assert.Equal(t, in("home/.local/state/ovnlb"), chosen("file/ovnlb", "home", false))
	assert.Equal(t, in("run/ovnlb"), chosen("file/ovnlb", "file/home", false))
	assert.Equal(t, in("file/ovnlb"), chosen("file/ovnlb", "home", true))

	require.NoError(t, os.MkdirAll(in("run/ovnlb"), 0o700))
	require.NoError(t, os.WriteFile(in("run/ovnlb/journal.db"), nil, 0o600))
	assert.Equal(t, in("run/ovnlb"), chosen("lib/ovnlb", "home", false), "unfinished requests would be left behind")
}
