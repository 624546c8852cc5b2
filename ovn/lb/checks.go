package lb

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"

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
func storeChecks(keys map[string]string, provider messages.Provider, pools []messages.Pool) {
	if provider != messages.ProviderOVNLB {
		return
	}
	own := storedChecks{map[string]messages.Check{}, map[string]monitorTarget{}}
	for _, pool := range pools {
		if pool.Monitor != nil && pool.Monitor.Check != (messages.Check{}) {
			own.Monitors[pool.Monitor.ID] = pool.Monitor.Check
		}
		for _, member := range pool.Members {
			if target := (monitorTarget{member.MonitorAddress, member.MonitorPort}); target != (monitorTarget{}) {
				own.Members[member.ID] = target
			}
		}
	}
	keys[keyProvider] = string(provider)
	setKey(keys, keyChecks, formatJSON("", own))
}

// readChecks completes the pools of one row.
func (d *decoder) readChecks(keys map[string]string, pools []messages.Pool) {
	if keys[keyProvider] != string(messages.ProviderOVNLB) {
		return
	}
	d.Intent.Provider = messages.ProviderOVNLB
	var own storedChecks
	if text := keys[keyChecks]; text != "" {
		if err := json.Unmarshal([]byte(text), &own); err != nil {
			d.complain(keyChecks, fmt.Errorf("not a JSON object of checks: %w", err))
		}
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

// withoutCheck returns a monitor as ovnlb:record holds it.
func withoutCheck(monitor *messages.Monitor) *messages.Monitor {
	if monitor == nil || monitor.Check == (messages.Check{}) {
		return monitor
	}
	plain := *monitor
	plain.Check = messages.Check{}
	return &plain
}

// learnProvider notes a name that a request or Octavia's API has given. Rows without one are the provider ovn's.
func (intent *Intent) learnProvider(provider messages.Provider) {
	if provider == messages.ProviderOVNLB {
		intent.Provider = provider
	}
}

// dropUnofferedChecks leaves every monitor of the provider ovn to OVN, which probes with the pool's
// protocol whatever the monitor's type. The caller owns the slice of pools.
func (intent *Intent) dropUnofferedChecks() {
	if intent.Provider == messages.ProviderOVNLB {
		return
	}
	for i := range intent.Pools {
		pool := &intent.Pools[i]
		pool.Monitor = withoutCheck(pool.Monitor)
		if slices.ContainsFunc(pool.Members, messages.Member.ProbedElsewhere) {
			pool.Members = slices.Clone(pool.Members)
			for j := range pool.Members {
				pool.Members[j].MonitorAddress, pool.Members[j].MonitorPort = netip.Addr{}, 0
			}
		}
	}
}
