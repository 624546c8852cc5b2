package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// An option that is missing from both lists would change in the file without any warning.
func TestEveryOwnOptionIsNoticedWhenItChanges(t *testing.T) {
	const base = "[ovnlb]\nagent_tls_file = daemon.pem\n" // agent_listen is refused without it
	before := mustLoad(t, base)
	values := map[string]string{"web_listen": "localhost:1", "agent_listen": "localhost:2"}
	for _, option := range ownOptions {
		if option.Name == "start_daemon" { // Only the agent reads it.
			continue
		}
		value, special := values[option.Name]
		if !special {
			value = "77"
		}
		after := mustLoad(t, base+option.Name+" = "+value)
		reloadable := after.ReloadableChanges(before)
		assert.Equal(t, []string{"[ovnlb] " + option.Name}, slices.Concat(reloadable, after.OtherChanges(before)))
		assert.Equal(t, strings.HasPrefix(option.Name, "web_"), len(reloadable) > 0, option.Name)
	}
}
