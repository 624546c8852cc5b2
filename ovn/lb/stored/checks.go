package stored

import (
	"fmt"
	"net/netip"

	"ovnlb/messages"
)

// These keys hold the intent that only the provider ovnlb has. The seal covers them.
const (
	keyProvider = "ovnlb:provider"
	keyChecks   = "ovnlb:checks"
)

// storedChecks is the value of ovnlb:checks. It is by id, and leaves out what has the defaults.
type storedChecks struct {
	Monitors map[string]messages.Check `json:"monitors,omitempty"`
	Members  map[string]monitorTarget  `json:"members,omitempty"`
}

type monitorTarget struct {
	Address netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitzero"`
}

// storeChecks sets both keys. A provider name that only a later version knows stays as it is.
func (e encoder) storeChecks(keys map[string]string) {
	if e.Intent.Provider != messages.ProviderOVNLB {
		if keys[keyProvider] == string(messages.ProviderOVNLB) { // Its migration is being undone.
			delete(keys, keyProvider)
			delete(keys, keyChecks)
			delete(keys, keySettings)
		}
		return
	}
	own := storedChecks{map[string]messages.Check{}, map[string]monitorTarget{}}
	for _, pool := range e.Pools {
		if pool.Monitor != nil && pool.Monitor.Check != (messages.Check{}) {
			own.Monitors[pool.Monitor.ID] = pool.Monitor.Check
		}
		for _, member := range pool.Members {
			if target := (monitorTarget{member.MonitorAddress, member.MonitorPort}); target != (monitorTarget{}) {
				own.Members[member.ID] = target
			}
		}
	}
	keys[keyProvider] = string(e.Intent.Provider)
	SetKey(keys, keyChecks, e.writeJSON(keyChecks, own))
}

// readChecks completes the pools of one row.
func (d *decoder) readChecks(keys map[string]string, pools []messages.Pool) {
	if keys[keyProvider] != string(messages.ProviderOVNLB) {
		return
	}
	d.Intent.Provider = messages.ProviderOVNLB
	own, err := readJSON[storedChecks](d, keyChecks, keys[keyChecks])
	if err != nil {
		d.complain(keyChecks, fmt.Errorf("not a JSON object of checks: %w", err))
	}
	for _, pool := range pools {
		if pool.Monitor != nil {
			pool.Monitor.Check = own.Monitors[pool.Monitor.ID]
		}
		for i, member := range pool.Members {
			target := own.Members[member.ID]
			pool.Members[i].MonitorAddress, pool.Members[i].MonitorPort = target.Address, target.Port
		}
	}
}
