package intent

import (
	"cmp"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// DefaultProxyCount is how many proxies a load balancer has unless its flavor says otherwise.
const DefaultProxyCount = 2

// ProxyCount is how many proxies the load balancer should have, each on a host of its own.
func (intent Intent) ProxyCount() int { return cmp.Or(intent.Size.Proxies, DefaultProxyCount) }

// Front is a subnet in which the proxies take the clients of one address family.
type Front struct {
	VIP      netip.Addr `json:"vip"`
	SubnetID string     `json:"subnet"`
	// Held means that no router answers for the VIP, so that one proxy at a time has its address. All fronts agree in this.
	Held bool `json:"held,omitzero"`
}

// Held reports whether the proxies hold the VIPs. OVN then balances nothing.
func (intent Intent) Held() bool { return len(intent.Fronts) > 0 && intent.Fronts[0].Held }

// NeededRoutes leaves out the route to a subnet's gateway, unless the VIPs are held. OVN shows the routers of the others.
func (intent Intent) NeededRoutes(all []messages.Route) []messages.Route {
	return slices.DeleteFunc(slices.Clone(all), func(route messages.Route) bool { return route.Gateway && !intent.Held() })
}

// FrontSettings returns what the proxies' front ports must have.
func (intent Intent) FrontSettings() messages.FrontSettings {
	settings := messages.FrontSettings{VIPSettings: intent.VIPSettings, PassesOn: intent.Handover.Amphora.IsValid()}
	for _, vip := range intent.VIPs {
		if intent.Held() {
			settings.Held = append(settings.Held, vip.Address)
		}
	}
	slices.SortFunc(settings.Held, netip.Addr.Compare)
	return settings
}

// Unfilterable reports whether a listener must stay closed, because its clients would not pass the VIP's security groups.
func (intent Intent) Unfilterable(listener messages.Listener) bool {
	alwaysOpen := listener.Protocol == messages.TCP && (listener.Port == messages.HealthPort || listener.Port == messages.PeerPort)
	return len(intent.VIPSettings.GroupIDs) > 0 && (listener.PoolID != "" && !intent.Proxies(listener) || alwaysOpen)
}

// Proxy is one that has been up at some time.
type Proxy struct {
	ID      string               `json:"id"`
	Host    string               `json:"host"`
	Rebuild int64                `json:"rebuild,omitzero"`
	Ports   []observed.FrontPort `json:"ports"`

	// These four are as its agent last reported while it was up. Rejected has the reasons by object id.
	Revision  messages.Revision `json:"revision"`
	Listeners []string          `json:"listeners,omitempty"`
	Rejected  map[string]string `json:"rejected,omitempty"`
	// Awaiting lists the objects that lack a secret.
	Awaiting []string `json:"awaiting,omitempty"`
	// Full lists the listeners that are at their connection limit.
	Full []string `json:"full,omitempty"`
	// AtLimit lists what it has all of that it may.
	AtLimit []messages.Limit `json:"at_limit,omitempty"`
	// Holds means that it has the VIPs.
	Holds bool `json:"holds,omitzero"`
	// Protection is that of the last revision in which it was up to date.
	Protection Protection `json:"protection,omitzero"`

	// Down is the word of its own agent, and Unreachable that of its peers' agents.
	Down        bool `json:"down,omitzero"`
	Unreachable bool `json:"unreachable,omitzero"`
	// Missed means that it has missed a change, because its agent is silent. Outdated means that another proxy has
	// taken a change which this one has missed or cannot make.
	Missed   bool `json:"missed,omitzero"`
	Outdated bool `json:"outdated,omitzero"`
	// Blocked means that the change was to its protection.
	Blocked bool `json:"blocked,omitzero"`
	// Isolated means that it reaches no member of some pool, while another proxy does.
	Isolated bool `json:"isolated,omitzero"`
	// Retiring is never taken back, so daemons that hear different agents cannot undo each other.
	Retiring bool `json:"retiring,omitzero"`
}

// Protection stands for the policies, filters and client authentication of the listeners on some ports.
type Protection struct {
	Digest string   `json:"digest"`
	Ports  []uint16 `json:"ports,omitempty"`
	// Forwards means that some of those are UDP or SCTP ports.
	Forwards bool `json:"forwards,omitzero"`
}

// ProxiedObjects returns what the proxies serve, in the order of the ids.
func (intent Intent) ProxiedObjects() (listeners []messages.Listener, pools []messages.Pool) {
	intent = intent.Permitted()
	for _, listener := range intent.Listeners {
		// OVN alone could not disable one, because a neighbour can dial a proxy's own address.
		if intent.Proxies(listener) && !listener.Disabled && !intent.Disabled && !intent.Unfilterable(listener) {
			listeners = append(listeners, listener)
		}
	}
	pools = slices.DeleteFunc(slices.Clone(intent.Pools), func(pool messages.Pool) bool { return !pool.Proxied() })
	slices.SortFunc(listeners, func(a, b messages.Listener) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(pools, func(a, b messages.Pool) int { return cmp.Compare(a.ID, b.ID) })
	return listeners, pools
}
