package stored

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// Without the keys of the provider ovnlb, a TLS listener would read as plain TCP, and its clients would be sent
// past every policy. So the record holds a digest of those keys, the seal, and the stamp covers the record.

var errSealBroken = errors.New("it, or " + keyChecks + " or " + keyProvider + ", is not as ovnlb wrote it")

// seal is empty for a row that has none of the keys.
func seal(keys map[string]string) string {
	if keys[keyProvider] == "" && keys[keyChecks] == "" && keys[keySettings] == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(keys[keyProvider] + "\x00" + keys[keyChecks] + "\x00" + keys[keySettings]))
	return fmt.Sprintf("%.16x", digest)
}

// checkSeal is told for how many of its listeners the row has no settings.
func (d *decoder) checkSeal(keys map[string]string, own record, missing int) {
	intact := own.Seal == seal(keys)
	if own.Seal == "" && !intact {
		// Release 0.1.0 wrote no seal, but always named the provider, and gave every listener an entry.
		intact = own.Version >= recordVersion && keys[keyProvider] == string(messages.ProviderOVNLB) && missing == 0
	}
	if !intact && !d.Unreadable {
		d.Intent.Provider, d.settingsLost = messages.ProviderOVNLB, true
		d.complain(keySettings, errSealBroken)
	}
}

// Dependable returns as much of the intent as may be kept against Octavia's word. That leaves out listeners
// which may have lost their policies, certificates or filters.
func (s Stored) Dependable(state State) intent.Intent {
	intent := s.Intent
	if s.settingsLost || s.recordLost && len(state.Filters) > 0 {
		intent.Listeners = nil
	}
	return intent
}
