package proxy

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func firstReleasesRecord(t *testing.T) (string, record) {
	text, err := os.ReadFile("../testdata/0.1.0/proxy.json")
	require.NoError(t, err)
	parsed, err := parseRecord(string(text), 0)
	require.NoError(t, err)
	require.NotEmpty(t, parsed.Serving.Proxy.Listeners[0].Policies)
	return string(text), parsed
}

func flipped(text string, at int) string { return text[:at] + string(text[at]^1) + text[at+1:] }

func TestDamagedRecordKnowsNothing(t *testing.T) {
	_, whole := firstReleasesRecord(t)
	whole.Generation = 7
	text, err := encode(whole)
	require.NoError(t, err)
	text = seal(text)
	parsed, err := parseRecord(text, 7)
	require.NoError(t, err)
	require.Equal(t, whole, parsed)

	for at := range len(text) {
		for _, damaged := range []string{text[:at], flipped(text, at)} {
			parsed, err := parseRecord(damaged, 7)
			require.Error(t, err, damaged)
			require.Equal(t, record{Generation: 7}, parsed)
		}
	}
	_, err = parseRecord(text, 8)
	assert.ErrorContains(t, err, "older copy")
}

func TestDamageChangesNoListenerOfARecordWithNoChecksum(t *testing.T) {
	text, whole := firstReleasesRecord(t)
	for at := range len(text) {
		if parsed, err := parseRecord(flipped(text, at), 0); err == nil {
			require.Equal(t, whole.Wanted.Listeners, parsed.Wanted.Listeners)
			require.Equal(t, whole.Serving.Proxy.Listeners, parsed.Serving.Proxy.Listeners)
		}
	}
	_, err := parseRecord(strings.ReplaceAll(text, "policies", "polices"), 0)
	assert.Error(t, err)
}
