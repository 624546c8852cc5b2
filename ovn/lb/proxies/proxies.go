// Package proxies decides what one load balancer's proxies must serve, which of them are in service,
// and when a change has reached them.
package proxies

import (
	"math"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// The rows remember which proxies are in service, and the last word about each. So traffic stays as it
// is while host agents are silent, and every daemon renders the same vips.

// Condition sums up a proxy for an operator.
type Condition string

const (
	Starting    Condition = "starting"
	Serving     Condition = "serving"
	Stopped     Condition = "down"
	Unreachable Condition = "unreachable"
	Outdated    Condition = "outdated"
	Isolated    Condition = "isolated"
	Incomplete  Condition = "incomplete"
	AtLimit     Condition = "at limit"
	Retiring    Condition = "retiring"
)

// ConditionOf takes the health that the rows hold, since OVN's probes go on while the proxy's agent is silent.
func ConditionOf(p intent.Proxy, health map[string]messages.Operating) Condition {
	seen := map[messages.Operating]bool{}
	for _, port := range p.Ports {
		for _, number := range p.Protection.Ports {
			seen[health[memberID(port, messages.TCP, number)]] = true
		}
	}
	switch {
	case p.Retiring:
		return Retiring
	case len(p.AtLimit) > 0 && !p.Down:
		return AtLimit
	case p.Down, Closed(p), seen[messages.Down] && !seen[messages.Online]:
		return Stopped
	case p.Unreachable:
		return Unreachable
	case p.Missed || p.Outdated || p.Blocked:
		return Outdated
	case p.Isolated:
		return Isolated
	case len(p.Awaiting) > 0:
		return Incomplete
	}
	return Serving
}

// suspect proxies get connections only while no other is healthy.
func suspect(p intent.Proxy) bool {
	return p.Down || p.Unreachable || p.Outdated || p.Blocked || p.Isolated
}

func inService(p intent.Proxy) bool { return !p.Retiring && !suspect(p) }

// InService lists the proxies that get new connections, unless a listener's limit has them stand by.
func InService(all []intent.Proxy) []intent.Proxy {
	return slices.DeleteFunc(slices.Clone(all), func(p intent.Proxy) bool { return !inService(p) })
}

// Preferred reports whether a proxy is to take the VIPs from a holder that is less fit than itself.
func Preferred(id string, all []intent.Proxy) bool {
	return slices.ContainsFunc(all, func(p intent.Proxy) bool { return p.ID == id && inService(p) }) &&
		slices.ContainsFunc(all, func(p intent.Proxy) bool { return p.Holds && !inService(p) })
}

// Update brings the proxies in service up to date. Silence changes nothing.
func Update(wanted intent.Intent, facts observed.Facts) intent.Intent {
	earlier := wanted.Registered
	if wanted.Registered, wanted.Routes = nil, currentRoutes(wanted, facts); !wanted.NeedsProxies() {
		wanted.ProxyDigest, wanted.StandIns = "", nil
		return wanted
	}
	// A later release's digest also covers the settings that only it knows, so it stands until something else
	// changes. With our own, proxies that lack those settings would seem to be up to date.
	if digest := stored.ProxyDigest(wanted); digest != wanted.PartialDigest || wanted.ProxyDigest == "" {
		wanted.ProxyDigest = digest
	}
	deployment := facts.Deployment(wanted.ID)
	// A QoS policy that the project may no longer use must not keep a proxy from being replaced.
	proxies, unlimited := slices.Clone(earlier), wanted
	unlimited.VIPSettings.QoSPolicyID = ""
	for _, placed := range deployment.Proxies {
		known := slices.ContainsFunc(proxies, func(p intent.Proxy) bool { return p.ID == placed.ID() })
		if !known && placed.State != nil && placed.State.Up && len(placed.Ports) > 0 && (marked(placed.Ports, wanted) || marked(placed.Ports, unlimited)) {
			proxies = append(proxies, intent.Proxy{
				ID: placed.ID(), Host: placed.Host, Rebuild: placed.Rebuild, Ports: placed.Ports, Isolated: true,
			})
		}
	}
	proxies = slices.DeleteFunc(proxies, func(p intent.Proxy) bool {
		return !slices.ContainsFunc(p.Ports, func(port observed.FrontPort) bool {
			_, exists := facts.Port(port.ID)
			return exists
		})
	})
	for i := range proxies {
		hear(&proxies[i], deployment.Find(proxies[i].ID))
	}
	for i := range proxies {
		weigh(&proxies[i], proxies, deployment, wanted, facts)
	}
	reviewProtection(proxies, wanted, deployment)
	for i, p := range proxies {
		proxies[i].Isolated = !p.Retiring && isolated(p, proxies, wanted, deployment, facts)
	}
	retire(proxies, wanted, deployment, facts)
	wanted.EverHeld = wanted.EverHeld || wanted.Held() && slices.ContainsFunc(proxies, func(p intent.Proxy) bool { return p.Holds })
	// The first proxies take the listeners for which the others stand by. One that has failed must not get them back when it
	// recovers, since its stand-in still has their connections.
	if slices.ContainsFunc(wanted.Listeners, func(l messages.Listener) bool { return activeProxies(wanted, l, math.MaxInt) < math.MaxInt }) {
		proxies = slices.Concat(InService(proxies), slices.DeleteFunc(proxies, inService))
	}
	wanted.Registered, wanted.StandIns = proxies, rememberStandIns(wanted, deployment)
	return wanted
}

// marked reports whether a proxy's front ports have the settings that the load balancer asks for.
func marked(ports []observed.FrontPort, wanted intent.Intent) bool {
	due := wanted.FrontSettings().Mark()
	return !slices.ContainsFunc(ports, func(port observed.FrontPort) bool { return port.Mark != due })
}

// hear takes the word of the proxy's own agent.
func hear(p *intent.Proxy, placed observed.Placed) {
	state := placed.State
	if slices.EqualFunc(p.Ports, placed.Ports, func(a, b observed.FrontPort) bool { return a.ID == b.ID }) {
		p.Ports = placed.Ports // Their marks are Neutron's word.
	}
	if state == nil {
		return
	}
	if p.Holds = state.Holds; p.Retiring {
		return
	}
	p.AtLimit = state.AtLimit
	if p.Down, p.Missed, p.Outdated, p.Full = !state.Up, false, false, sets.Sorted(state.Full); p.Down {
		return
	}
	if len(placed.Ports) > 0 {
		p.Ports = placed.Ports
	}
	p.Revision, p.Listeners, p.Rejected, p.Awaiting = state.Revision, sets.Sorted(state.Listeners), nil, nil
	for _, rejection := range state.Rejected {
		if rejection.AwaitsSecret {
			p.Awaiting = sets.Sorted(append(p.Awaiting, rejection.Object.ID))
			continue
		}
		if p.Rejected == nil {
			p.Rejected = map[string]string{}
		}
		p.Rejected[rejection.Object.ID] = rejection.Reason
	}
}

// weigh takes the word of the other proxies' agents. OVN cannot see that a proxy hangs, or that its host is dead.
func weigh(p *intent.Proxy, all []intent.Proxy, deployment observed.Deployment, wanted intent.Intent, facts observed.Facts) {
	own, digest := deployment.Find(p.ID).State, wanted.ProxyDigest
	var reached, missed, overtaken bool
	// A proxy that reaches no peer, while none speaks against it, is the last one standing.
	alone := own != nil && own.Up
	for _, peer := range all {
		if peer.ID == p.ID || peer.Retiring {
			continue
		}
		if own != nil {
			answers, decided := own.Peers[peer.ID]
			alone = alone && decided && !answers
		}
		if state := deployment.Find(peer.ID).State; state != nil {
			answers, decided := state.Peers[p.ID]
			// When two proxies blame each other, the one that reaches some other host is not the one that is cut off.
			answers = answers || decided && reachesOtherHosts(*p, own, wanted, facts) && !reachesOtherHosts(peer, state, wanted, facts)
			// The two learn at different moments that a cut has healed, and until both have, the earlier verdict stands.
			answers = answers && !returning(*p, own, peer, state, wanted, facts)
			decided = decided && !returning(peer, state, *p, own, wanted, facts)
			reached, missed = reached || answers, missed || decided && !answers
			// A new proxy that serves nothing for want of its secrets has taken no change yet.
			idle := len(peer.Listeners) == 0 && len(peer.Awaiting) > 0
			overtaken = overtaken || state.Up && state.Revision.Digest == digest && !idle
		}
	}
	if reached || missed || alone {
		p.Unreachable = missed && !reached
	}
	stuck := own == nil || !own.Up || own.Problem != ""
	p.Missed = p.Missed || own == nil && !p.Retiring && p.Revision.Digest != digest
	p.Outdated = p.Outdated || stuck && overtaken && p.Revision.Digest != digest
}

// returning reports whether a proxy that was cut off answers a sound peer again, and still says that it reaches nothing.
// Only a member on another host can show that its complaint is a new one, so without any it is believed.
func returning(p intent.Proxy, own *messages.ProxyState, peer intent.Proxy, theirs *messages.ProxyState, wanted intent.Intent, facts observed.Facts) bool {
	if !p.Unreachable || own == nil || theirs == nil {
		return false
	}
	answers, decided := own.Peers[peer.ID]
	return decided && !answers && theirs.Up && theirs.Peers[p.ID] && !reachesOtherHosts(p, own, wanted, facts) &&
		hasMemberElsewhere(p, wanted, facts, func(pool messages.Pool, member messages.Member) bool { return !pool.Disabled && !member.Disabled })
}

// reachesOtherHosts reports whether a member on another chassis than the proxy's has answered it.
func reachesOtherHosts(p intent.Proxy, state *messages.ProxyState, wanted intent.Intent, facts observed.Facts) bool {
	return state != nil && len(state.Witnesses) > 0 &&
		hasMemberElsewhere(p, wanted, facts, func(_ messages.Pool, member messages.Member) bool { return slices.Contains(state.Witnesses, member.ID) })
}

func hasMemberElsewhere(p intent.Proxy, wanted intent.Intent, facts observed.Facts, counts func(messages.Pool, messages.Member) bool) bool {
	home := facts.Host(p.Ports[0].ID).Name
	for _, pool := range wanted.Pools {
		for _, member := range pool.Members {
			if !counts(pool, member) {
				continue
			}
			port, _ := facts.PortAt(wanted.NetworkOf(member), member.Address)
			if host := facts.Host(port.ID).Name; host != "" && host != home {
				return true
			}
		}
	}
	return false
}

// retire takes a proxy out of service only when enough others are known to serve all that it does.
func retire(proxies []intent.Proxy, wanted intent.Intent, deployment observed.Deployment, facts observed.Facts) {
	leaving := func(p intent.Proxy) bool { return p.Rebuild < wanted.Rebuild || deployment.Find(p.ID).Leaving }
	for i := len(proxies) - 1; i >= 0; i-- { // Of a surplus, the newest goes.
		old, successors := proxies[i], 0
		for _, p := range proxies {
			placed := deployment.Find(p.ID)
			if p.ID != old.ID && placed.State != nil && !placed.Lost && !leaving(p) && replaces(p, old, wanted) &&
				carriesTraffic(p, facts) {
				successors++
			}
		}
		enough := wanted.ProxyCount()
		if leaving(old) {
			enough = max(1, min(enough, deployment.Hosts))
		}
		if leaving(old) && (old.Down || old.Unreachable) {
			enough = 1
		}
		proxies[i].Retiring = old.Retiring || successors >= enough
	}
}

// replaces is false of a proxy that lacks a secret, or an object's previous form, which the old one still has.
func replaces(p intent.Proxy, old intent.Proxy, intent intent.Intent) bool {
	lacks := func(id string) bool {
		listener := intent.Listener(id)
		return listener != nil && !listener.Disabled && !slices.Contains(p.Listeners, id)
	}
	return inService(p) && p.Revision.Digest == intent.ProxyDigest &&
		!slices.ContainsFunc(old.Listeners, lacks) &&
		len(sets.Without(p.Revision.Omitted, old.Revision.Omitted))+len(sets.Without(p.Awaiting, old.Awaiting)) == 0
}

// carriesTraffic reports whether OVN has caught up with the proxy's ports, so that it will be in vips.
func carriesTraffic(p intent.Proxy, facts observed.Facts) bool {
	return !slices.ContainsFunc(p.Ports, func(front observed.FrontPort) bool {
		port, exists := facts.Port(front.ID)
		return !exists || port.Link == observed.LinkDown || port.Disabled || facts.Host(front.ID).State == observed.HostSilent
	})
}
