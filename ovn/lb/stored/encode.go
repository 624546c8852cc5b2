package stored

import (
	"net/netip"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
)

// Contents is all that the external_ids of one row hold.
type Contents struct {
	Intent   intent.Intent
	Protocol messages.Protocol
	// Listeners and Pools are those of the intent that have the row's protocol.
	Listeners []messages.Listener
	Pools     []messages.Pool

	Health  map[string]messages.Operating
	Reasons map[string]health.Reason
	// Closed means that the listeners with allowed_cidrs are withdrawn.
	Closed       bool
	FloatingIPs  locate.Floating
	SwitchCounts map[string]int
	Routers      []string
	// Reach is a digest of the attachments and filters.
	Reach     string
	Auxiliary []Row
}

// encoder writes the JSON values of one row.
type encoder struct {
	Contents
	old map[string]string
	// extended has the keys whose old values hold something that a later release has added.
	extended map[string]bool
}

// Encode returns a row's new external_ids. Of the old ones it keeps the keys and fields that it does not know.
func (s Stored) Encode(c Contents, old map[string]string) map[string]string {
	c = withoutOwnStatuses(c)
	e := encoder{c, old, s.extended}
	listeners, pools := c.Listeners, c.Pools
	keys := make(map[string]string, len(old)+2)
	for key, value := range old {
		if !isKnownKey(key) {
			keys[key] = value
		}
	}
	keys[keyEnabled] = "True"
	if c.Intent.Disabled {
		keys[keyEnabled] = "False"
	}
	var ports []string
	var addresses []netip.Addr
	for _, vip := range c.Intent.VIPs {
		ports, addresses = append(ports, vip.PortID), append(addresses, vip.Address)
	}
	keys[KeyVIP] = addresses[0].String()
	SetKey(keys, keyVIPPort, ports[0])
	SetKey(keys, keyAdditionalVIPs, JoinAddresses(addresses[1:]))
	SetKey(keys, keyAdditionalPorts, strings.Join(ports[1:], ","))
	SetFloatingIPs(c.FloatingIPs, keys, old)

	for _, listener := range listeners {
		keys[objectKey(listenerPrefix, listener.ID, listener.Disabled)] = formatListener(listener)
	}
	var monitors []string
	for _, pool := range pools {
		keys[objectKey(poolPrefix, pool.ID, pool.Disabled)] = formatMembers(pool.Members)
		if pool.Monitor != nil {
			monitors = append(monitors, pool.Monitor.ID)
		}
	}
	SetKey(keys, keyMonitors, formatJSON(old[keyMonitors], sets.Sorted(monitors)))
	SetKey(keys, keyMemberStatus, formatHealth(old[keyMemberStatus], c.Health))
	SetKey(keys, keySwitches, formatJSON(old[keySwitches], c.SwitchCounts))
	SetKey(keys, KeyRouters, FormatList(old[KeyRouters], c.Routers))
	SetKey(keys, keyFound, e.formatFound())
	e.storeChecks(keys)
	e.storeSettings(keys)
	keys[KeyReach] = c.Reach
	keys[keyRecord] = e.formatRecord(seal(keys))
	SetKey(keys, keyProxies, e.formatProxies())
	SetKey(keys, keyForbidden, formatForbidden(c.Intent, listeners, pools))
	SetKey(keys, keyDown, formatPairs(c.Reasons))
	SetKey(keys, keyAuxiliary, formatRoles(c.Auxiliary))
	keys[KeyStamp] = stamp(c.Protocol, keys, c.Health)
	return keys
}
