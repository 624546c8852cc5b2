package stored

import (
	"fmt"

	"ovnlb/messages"
)

// keySettings holds the intent that only proxies carry out. The seal covers it.
const keySettings = "ovnlb:settings"

// storedSettings is the value of ovnlb:settings. Of a certificate or a key it has only a digest.
type storedSettings struct {
	ProxyTCP  bool                             `json:"proxy_tcp,omitzero"`
	ProxyUDP  bool                             `json:"proxy_udp,omitzero"`
	VIP       messages.VIPSettings             `json:"vip,omitzero"`
	Rebuild   int64                            `json:"rebuild,omitzero"`
	Size      messages.Size                    `json:"size,omitzero"`
	Zones     []string                         `json:"zones,omitempty"`
	Listeners map[string]storedListener        `json:"listeners,omitempty"`
	Pools     map[string]messages.PoolSettings `json:"pools,omitempty"`
}

type storedListener struct {
	messages.ListenerSettings
	Policies []messages.Policy `json:"policies,omitempty"`
}

// HasUnknownSettings reports whether a later release has asked the proxies for something that this one does not know.
func (s Stored) HasUnknownSettings() bool { return s.extended[keySettings] }

func (e encoder) storeSettings(keys map[string]string) {
	intent, listeners, pools := e.Intent, e.Listeners, e.Pools
	if intent.Provider != messages.ProviderOVNLB {
		return
	}
	own := storedSettings{
		intent.ProxyTCP, intent.ProxyUDP, intent.VIPSettings, intent.Rebuild, intent.Size, intent.Zones,
		map[string]storedListener{}, map[string]messages.PoolSettings{},
	}
	for _, listener := range listeners {
		own.Listeners[listener.ID] = storedListener{listener.Settings, listener.Policies}
	}
	for _, pool := range pools {
		if pool.Proxied() {
			own.Pools[pool.ID] = pool.Settings
		}
	}
	SetKey(keys, keySettings, e.writeJSON(keySettings, own))
}

// readSettings completes the listeners and pools of one row, and counts the listeners that it has nothing for.
func (d *decoder) readSettings(text string, listeners []messages.Listener, pools []messages.Pool) (missing int) {
	if text == "" {
		return len(listeners)
	}
	own, err := readJSON[storedSettings](d, keySettings, text)
	if err != nil {
		d.complain(keySettings, fmt.Errorf("not a JSON object of settings: %w", err))
	}
	d.Intent.ProxyTCP, d.Intent.ProxyUDP, d.Intent.VIPSettings = own.ProxyTCP, own.ProxyUDP, own.VIP
	d.Intent.Rebuild, d.Intent.Size, d.Intent.Zones = own.Rebuild, own.Size, own.Zones
	for i, listener := range listeners {
		stored, has := own.Listeners[listener.ID]
		if listeners[i].Settings, listeners[i].Policies = stored.ListenerSettings, stored.Policies; !has {
			missing++
		}
	}
	for i, pool := range pools {
		pools[i].Settings = own.Pools[pool.ID]
	}
	return missing
}
