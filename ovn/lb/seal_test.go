package lb

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func (r *rig) edit(change func(keys map[string]string)) {
	r.state.Rows[0].ExternalIDs = maps.Clone(r.row().ExternalIDs)
	change(r.state.Rows[0].ExternalIDs)
}

// unseal gives the row the shape in which release 0.1.0 wrote it.
func (r *rig) unseal() {
	health := r.stored().Health
	r.edit(func(keys map[string]string) {
		keys[keyRecord] = regexp.MustCompile(`,"seal":"\w+"`).ReplaceAllString(keys[keyRecord], "")
		keys[keyStamp] = stamp(messages.TCP, keys, health)
	})
}

func TestRowsThatHaveLostAKeyOfTheProviderAreAltered(t *testing.T) {
	for name, damage := range map[string]func(keys map[string]string){
		"no settings":         func(keys map[string]string) { delete(keys, keySettings) },
		"empty settings":      func(keys map[string]string) { keys[keySettings] = "{}" },
		"no provider":         func(keys map[string]string) { delete(keys, keyProvider) },
		"another provider":    func(keys map[string]string) { keys[keyProvider] = "ovn" },
		"no record nor stamp": func(keys map[string]string) { delete(keys, keyRecord); delete(keys, keyStamp) },
	} {
		for _, sealed := range []bool{true, false} {
			r := overHTTP()
			if !sealed {
				r.unseal()
			}
			r.edit(damage)
			stored := r.stored()
			assert.Equal(t, Altered, stored.Origin, name)
			assert.False(t, DemandOf(stored, r.cloud).Known, "%s: the proxies must stay as they are", name)
			assert.Empty(t, stored.Dependable(r.state).Listeners, name)
		}
	}
}

func TestAnyEditOfTheSettingsBreaksTheSeal(t *testing.T) {
	r := overHTTP()
	r.edit(func(keys map[string]string) { keys[keySettings] = strings.Replace(keys[keySettings], "HTTP", "TCP", 1) })
	assert.Equal(t, Altered, r.stored().Origin)
}

func TestRowsWithoutASealOpenWholeAndGetOne(t *testing.T) {
	r := overHTTP()
	sealed, intent := r.row(), r.stored().Intent
	r.unseal()
	require.NotEqual(t, sealed, r.row())

	assert.Equal(t, Stamped, r.stored().Origin)
	assert.Equal(t, intent, r.stored().Intent)
	r.wake()
	assert.Equal(t, sealed, r.row())
}
