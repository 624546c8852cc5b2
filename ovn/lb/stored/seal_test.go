package stored_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

func edit(r *Rig, change func(keys map[string]string)) {
	r.State.Rows[0].ExternalIDs = maps.Clone(r.Row().ExternalIDs)
	change(r.State.Rows[0].ExternalIDs)
}

// unseal gives the row the shape in which release 0.1.0 wrote it.
func unseal(r *Rig) {
	health := r.Stored().Health
	edit(r, func(keys map[string]string) {
		keys["ovnlb:record"] = regexp.MustCompile(`,"seal":"\w+"`).ReplaceAllString(keys["ovnlb:record"], "")
		keys[stored.KeyStamp] = stored.Stamp(messages.TCP, keys, health)
	})
}

func TestRowsThatHaveLostAKeyOfTheProviderAreAltered(t *testing.T) {
	for name, damage := range map[string]func(keys map[string]string){
		"no settings":         func(keys map[string]string) { delete(keys, "ovnlb:settings") },
		"empty settings":      func(keys map[string]string) { keys["ovnlb:settings"] = "{}" },
		"no provider":         func(keys map[string]string) { delete(keys, "ovnlb:provider") },
		"another provider":    func(keys map[string]string) { keys["ovnlb:provider"] = "ovn" },
		"no record nor stamp": func(keys map[string]string) { delete(keys, "ovnlb:record"); delete(keys, stored.KeyStamp) },
	} {
		for _, sealed := range []bool{true, false} {
			r := OverHTTP()
			if !sealed {
				unseal(r)
			}
			edit(r, damage)
			decoded := r.Stored()
			assert.Equal(t, stored.Altered, decoded.Origin, name)
			assert.False(t, proxies.DemandOf(decoded, r.Cloud).Known, "%s: the proxies must stay as they are", name)
			assert.Empty(t, decoded.Dependable(r.State).Listeners, name)
		}
	}
}

func TestAnyEditOfTheSettingsBreaksTheSeal(t *testing.T) {
	r := OverHTTP()
	edit(r, func(keys map[string]string) {
		keys["ovnlb:settings"] = strings.Replace(keys["ovnlb:settings"], "HTTP", "TCP", 1)
	})
	assert.Equal(t, stored.Altered, r.Stored().Origin)
}

func TestRowsWithoutASealOpenWholeAndGetOne(t *testing.T) {
	r := OverHTTP()
	sealed, intent := r.Row(), r.Stored().Intent
	unseal(r)
	require.NotEqual(t, sealed, r.Row())

	assert.Equal(t, stored.Stamped, r.Stored().Origin)
	assert.Equal(t, intent, r.Stored().Intent)
	r.Wake()
	assert.Equal(t, sealed, r.Row())
}
