package proxies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// To OVN, a proxied listener is an ordinary one whose members are the proxies. Giving it such a pool
// lets probes, verdicts and draining work for proxies as they do for any member.

// proxyMonitor makes OVN skip a proxy whose process has died within about four seconds, with no daemon.
var proxyMonitor = messages.Monitor{ID: "proxies", Interval: 2, Timeout: 1, Rise: 1, Fall: 2}

// Relayed returns the intent that OVN carries out. The proxied pools stay, with no listener.
func Relayed(intent intent.Intent) intent.Intent {
	if intent = intent.Permitted(); !intent.NeedsProxies() {
		return intent
	}
	listeners, pools := slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	for i, listener := range listeners {
		if !intent.Proxies(listener) {
			continue
		}
		pool := messages.Pool{ID: relayPrefix + listener.ID, Protocol: listener.Protocol, Algorithm: messages.SourceIPPort}
		// The kernel has no process that could die, and would pass OVN's probe on to a member.
		if !listener.Forwarded() && !intent.Held() {
			pool.Monitor = &proxyMonitor
		}
		// The kernels do not share their persistence, so a client must stay with one proxy.
		if own := intent.Pool(listener.PoolID); own != nil && own.Forwarded() && own.Persistence > 0 {
			pool.Algorithm = messages.SourceIP
		}
		active := activeProxies(intent, listener, len(InService(intent.Registered)))
		for _, proxy := range intent.Registered {
			own := members(proxy, listener)
			for i := range own {
				own[i].Backup = own[i].Backup || active <= 0
			}
			if pool.Members = append(pool.Members, own...); len(own) > 0 && inService(proxy) {
				active--
			}
		}
		listeners[i].PoolID, listeners[i].Settings, listeners[i].Policies = pool.ID, messages.ListenerSettings{}, nil
		pools = append(pools, pool)
	}
	intent.Listeners, intent.Pools = listeners, pools
	return intent
}

const relayPrefix = "proxies-"

// IsRelay reports whether a pool is one that Relayed has made.
func IsRelay(pool messages.Pool) bool { return strings.HasPrefix(pool.ID, relayPrefix) }

// activeProxies says how many of those in service take a listener's connections. The others stand by.
func activeProxies(wanted intent.Intent, listener messages.Listener, inService int) int {
	// Each port has a QoS policy's bandwidth to itself, and OVN cannot keep a whole range of clients on one proxy.
	if pool := wanted.Pool(listener.PoolID); wanted.VIPSettings.QoSPolicyID != "" || pool != nil && pool.Settings.Granularity.IsValid() {
		return 1
	}
	active, _ := listener.Settings.SplitLimit(inService)
	return active
}

// Sharers is how many of the proxies in service share the listeners' limits.
func Sharers(wanted intent.Intent) int {
	count := len(InService(wanted.Registered))
	if wanted.Held() || wanted.VIPSettings.QoSPolicyID != "" {
		return min(count, 1)
	}
	return count
}

// VouchedFor reports whether a port is that of a proxy whose agent says that it is up. Its host then forwards,
// even if its ovn-controller is silent.
func VouchedFor(wanted intent.Intent, portID string, facts observed.Facts) bool {
	for _, p := range wanted.Registered {
		if slices.ContainsFunc(p.Ports, func(port observed.FrontPort) bool { return port.ID == portID }) {
			state := facts.Deployment(wanted.ID).Find(p.ID).State
			return state != nil && state.Up
		}
	}
	return false
}

// members has one for each front, if the proxy serves the listener.
func members(p intent.Proxy, listener messages.Listener) (members []messages.Member) {
	if p.Blocked || !slices.Contains(p.Listeners, listener.ID) {
		return nil
	}
	for _, port := range p.Ports {
		member := messages.Member{
			ID: memberID(port, listener.Protocol, listener.Port), SubnetID: port.SubnetID,
			Address: port.Address, Port: listener.Port, Weight: 1, Backup: suspect(p),
		}
		if p.Retiring {
			member.Weight = 0
		}
		members = append(members, member)
	}
	return members
}

func memberID(front observed.FrontPort, protocol messages.Protocol, port uint16) string {
	if protocol != messages.TCP {
		return fmt.Sprintf("proxy-%.44s-%d-%s", front.ID, port, protocol)
	}
	return fmt.Sprintf("proxy-%.48s-%d", front.ID, port)
}

// Serves reports whether a listener's connections could reach the proxy, and would be answered.
func Serves(p intent.Proxy, listener messages.Listener, health map[string]messages.Operating) bool {
	return !p.Down && !Closed(p) && slices.ContainsFunc(members(p, listener), func(m messages.Member) bool {
		return health[m.ID] == messages.Online || health[m.ID] == messages.NoMonitor
	})
}

// Closed reports whether the proxy admits nobody, because its ports cannot have the VIP's security groups.
func Closed(p intent.Proxy) bool {
	return slices.ContainsFunc(p.Ports, func(port observed.FrontPort) bool { return port.Mark == messages.ClosedMark })
}

// Carriers lists the proxies that clients are led to, which with held VIPs is only the holder.
func Carriers(wanted intent.Intent) []intent.Proxy {
	return slices.DeleteFunc(slices.Clone(wanted.Registered), func(p intent.Proxy) bool { return wanted.Held() && !p.Holds })
}

// NoteUnserved marks in health the listeners of one protocol that no proxy serves, and the objects that some proxy
// does not serve as they were asked for.
func NoteUnserved(wanted intent.Intent, protocol messages.Protocol, health map[string]messages.Operating) {
	if !wanted.NeedsProxies() {
		return
	}
	own, carriers := wanted.LoadBalancer, Carriers(wanted)
	own.Listeners, own.Pools = wanted.OfProtocol(protocol)
	frontless := slices.ContainsFunc(wanted.VIPs, func(vip messages.VIP) bool {
		_, has := frontOf(wanted, vip)
		return !has
	})
	for _, listener := range own.Listeners {
		serves := func(p intent.Proxy) bool { return Serves(p, listener, health) }
		if wanted.Proxies(listener) && !wanted.Disabled && !slices.ContainsFunc(carriers, serves) {
			health[listener.ID] = messages.Down
		} else if wanted.Proxies(listener) && (frontless && !wanted.Disabled || failsSomeClients(carriers, listener, health)) {
			health[listener.ID] = messages.Degraded
		}
	}
	for object := range own.All {
		if Rejection(wanted, object.ID) != "" && health[object.ID] != messages.Offline {
			health[object.ID] = messages.Down
		}
	}
}

// failsSomeClients reports whether a proxy that gets a listener's connections is known not to serve them all as asked.
func failsSomeClients(all []intent.Proxy, listener messages.Listener, health map[string]messages.Operating) bool {
	inUse := slices.DeleteFunc(slices.Clone(all), func(p intent.Proxy) bool { return p.Retiring || !Serves(p, listener, health) })
	if slices.ContainsFunc(inUse, func(p intent.Proxy) bool { return !suspect(p) }) {
		inUse = slices.DeleteFunc(inUse, suspect)
	}
	return slices.ContainsFunc(inUse, func(p intent.Proxy) bool {
		return p.Unreachable || p.Outdated || p.Missed || len(p.AtLimit) > 0 || slices.Contains(p.Full, listener.ID)
	})
}

// Rejection returns HAProxy's reason against the present form of an object, if it has one.
func Rejection(intent intent.Intent, id string) string {
	for _, p := range intent.Registered {
		if reason, rejected := p.Rejected[id]; rejected && !p.Retiring && p.Revision.Digest == intent.ProxyDigest {
			return cmp.Or(reason, "no reason was given")
		}
	}
	return ""
}

// ProxyHealthChanged reports whether a goal has another verdict on some proxy. No status shows that while
// another proxy serves.
func ProxyHealthChanged(decoded stored.Stored, goal stored.State) bool {
	return len(decoded.Intent.Registered) > 0 && !maps.Equal(decoded.Health, stored.Decode(goal.ID, goal.Rows).Health)
}
