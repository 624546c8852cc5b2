package proxies

import (
	"cmp"
	"net/netip"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// ProxyDemand is what one load balancer needs of its proxies.
type ProxyDemand struct {
	// Known means that the rows can be trusted, and ask nothing of the proxies that this release does not know.
	// Without it the proxies must be left as they are.
	Known bool
	// Rowless means that there are no rows at all.
	Rowless bool
	// Count is how many proxies the load balancer should have while it needs any.
	Count int
	Size  messages.Size
	Zones []string

	// The rest is empty unless the demand is known, and some listener is proxied.
	Digest  string
	Rebuild int64
	// Subnets lists those in which each proxy needs a port, the fronts first.
	Subnets   []ProxySubnet
	Front     messages.FrontSettings
	Handover  messages.Handover
	Sharers   int
	Listeners []messages.Listener
	Pools     []messages.Pool
	StandIns  []messages.Policy
	// ListenerIDs includes the disabled ones, which may still have connections.
	ListenerIDs []string
	// Registered holds the proxies that the rows name.
	Registered []intent.Proxy
}

type ProxySubnet struct {
	ID string
	messages.Subnet
	Gateway netip.Addr
	// VIP is set for a front.
	VIP    netip.Addr
	Routes []messages.Route
	// These two are as in messages.ProxyPort.
	Held []netip.Prefix
	MTU  int
}

// DemandOf gives the same answer, in the same order, on every daemon.
func DemandOf(decoded stored.Stored, facts observed.Facts) ProxyDemand {
	intent := decoded.Intent
	demand := ProxyDemand{
		Known: decoded.Origin == stored.Stamped && !decoded.HasUnknownSettings(), Rowless: decoded.Origin == stored.Absent,
		Count: intent.ProxyCount(), Size: intent.Size, Zones: intent.Zones,
	}
	if !demand.Known || !intent.NeedsProxies() {
		return demand
	}
	// A later rendering may find the fronts that are missing, and must not have lost the ports by then.
	if len(intent.Fronts) == 0 {
		return ProxyDemand{Count: demand.Count}
	}
	demand.Digest, demand.Rebuild, demand.Registered = intent.ProxyDigest, intent.Rebuild, intent.Registered
	demand.Listeners, demand.Pools = intent.ProxiedObjects()
	demand.StandIns, demand.Front, demand.Sharers = intent.StandIns, intent.FrontSettings(), Sharers(intent)
	demand.Handover = intent.Handover
	forwards := messages.Proxy{Listeners: demand.Listeners, Pools: demand.Pools}.Forwards()
	for _, listener := range intent.Listeners {
		demand.ListenerIDs = append(demand.ListenerIDs, listener.ID)
	}
	add := func(id string, vip netip.Addr) {
		_, known := intent.Subnets[id]
		if known && !slices.ContainsFunc(demand.Subnets, func(s ProxySubnet) bool { return s.ID == id }) {
			demand.Subnets = append(demand.Subnets, describeSubnet(intent, id, vip, forwards, facts))
		}
	}
	for _, front := range intent.Fronts {
		add(front.SubnetID, front.VIP)
	}
	for _, id := range proxiedSubnets(intent) {
		add(id, netip.Addr{})
	}
	return demand
}

func describeSubnet(wanted intent.Intent, id string, vip netip.Addr, forwards bool, facts observed.Facts) ProxySubnet {
	subnet := ProxySubnet{ID: id, Subnet: wanted.Subnets[id], Gateway: gatewayIn(wanted, id, facts), VIP: vip}
	for _, route := range wanted.Routes[id] {
		if !route.Gateway {
			subnet.Routes = append(subnet.Routes, route)
		} else if vip.IsValid() {
			subnet.Gateway = cmp.Or(subnet.Gateway, route.NextHop)
		}
	}
	for _, own := range wanted.VIPs {
		if wanted.Held() && vip.IsValid() && own.Address.Is4() == vip.Is4() {
			bits := cmp.Or(max(wanted.Subnets[own.SubnetID].Prefix.Bits(), 0), vip.BitLen())
			subnet.Held = append(subnet.Held, netip.PrefixFrom(own.Address, bits))
		}
	}
	if forwards {
		subnet.MTU = cmp.Or(facts.MTU(subnet.NetworkID), ethernetMTU)
	}
	return subnet
}

const ethernetMTU = 1500

// Find returns the proxy with that id, if the rows name it.
func (d ProxyDemand) Find(proxyID string) (intent.Proxy, bool) {
	if i := slices.IndexFunc(d.Registered, func(p intent.Proxy) bool { return p.ID == proxyID }); i >= 0 {
		return d.Registered[i], true
	}
	return intent.Proxy{}, false
}
