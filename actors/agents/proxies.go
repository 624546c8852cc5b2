package agents

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// This is the fleet's part in proxies. An agent is believed only about those that have ports on its host.

const (
	// withdrawalTime lets every chassis stop sending a proxy new connections before it is told to retire.
	withdrawalTime = 3 * time.Second
	// retirementTime bounds how long a proxy may keep its ports while it finishes its connections.
	retirementTime = 10 * time.Minute
	// longestPatience bounds how long a new proxy gets to start, in units of agent_lost_after.
	longestPatience = 30
)

// proxyRoster says which proxies there are.
type proxyRoster struct {
	demand map[string]proxies.ProxyDemand
	ports  []ovn.AgentPort
	// byID has every proxy that has ports and is, or may be, needed.
	byID map[string]*placed
	// shortSince is when each load balancer that has a proxy in trouble last had none.
	shortSince map[string]time.Time
	// of is by load balancer, and on by host. Both are in a fixed order.
	of, on map[string][]*placed
}

// placed is a proxy, and what the fleet remembers about it.
type placed struct {
	proxy
	spec messages.Proxy
	// These are zero unless it is in trouble, or the rows have retired it.
	troubledSince, retiredSince time.Time
}

// replanProxies takes a new reading of the cache. It reports whether anything differs.
func (f *fleet) replanProxies(demand map[string]proxies.ProxyDemand, ports []ovn.AgentPort) bool {
	old := f.proxies
	if reflect.DeepEqual(demand, old.demand) && reflect.DeepEqual(ports, old.ports) {
		return false
	}
	r := proxyRoster{demand, ports, map[string]*placed{}, old.shortSince, map[string][]*placed{}, map[string][]*placed{}}
	grouped := groupProxies(ports)
	for _, id := range slices.Sorted(maps.Keys(grouped)) {
		if due := demand[id]; due.Known && len(due.Subnets) == 0 {
			continue
		}
		for _, own := range grouped[id] {
			p := cmp.Or(old.byID[own.ID()], &placed{})
			spec := keepPlugged(specify(own, grouped[id], demand[id]), p.spec, own)
			spec.Retiring = p.spec.Retiring && !spec.Keep
			p.proxy, p.spec = own, spec
			r.byID[p.spec.ID], r.of[id], r.on[own.Host] = p, append(r.of[id], p), append(r.on[own.Host], p)
			f.host(own.Host)
		}
	}
	f.proxies = r
	return true
}

// addChecks makes the proxies the probers of their pools' members.
func (r proxyRoster) addChecks(members map[string]*duty) {
	for id, proxies := range r.of {
		demand, duties := r.demand[id], map[string]*duty{}
		for _, subnet := range demand.Subnets {
			duties[subnet.ID] = &duty{loadBalancerID: id}
			for _, p := range proxies {
				port, has := p.portIn(subnet, demand)
				if registered, inRows := demand.Find(p.spec.ID); has && inRows && !registered.Retiring {
					source, _ := port.AddressIn(subnet.Subnet)
					duties[subnet.ID].probers = append(duties[subnet.ID].probers, prober{p.Host, p.spec.ID, source.Addr()})
				}
			}
		}
		for _, pool := range demand.Pools {
			for _, member := range pool.Members {
				if pool.Monitored() && !pool.Disabled && !member.Disabled && duties[member.SubnetID] != nil {
					members[member.ID] = duties[member.SubnetID]
				}
			}
		}
	}
}

// hearProxies stores what a report says about proxies, like hear.
func (f *fleet) hearProxies(h *host, report messages.AgentReport) {
	var touched []string
	for _, state := range report.Proxies {
		delete(h.proxies, state.ID)
		if !state.Removed && messages.ValidID(state.ID) && len(h.proxies) < maxProxies {
			h.proxies[state.ID] = bounded(state)
		}
		if p := f.proxies.byID[state.ID]; p != nil && p.Host == h.Host {
			touched, h.current = append(touched, p.LoadBalancerID), false
		}
	}
	for _, traffic := range report.Traffic {
		if messages.ValidID(traffic.ProxyID) && messages.ValidID(traffic.ListenerID) && len(h.unclaimed) < maxResults {
			traffic.Epoch = clip(traffic.Epoch)
			h.unclaimed[trafficKey{traffic.ProxyID, traffic.ListenerID}] = traffic
		}
	}
	f.forwardTraffic(h)
	if len(touched) > 0 {
		f.publishDeployments(touched)
		f.instruct(h)
	}
}

// bounded keeps an agent from making a daemon hold, or write to the rows, text of any length.
func bounded(state messages.ProxyState) *messages.ProxyState {
	invalid := func(id string) bool { return !messages.ValidID(id) }
	ids := func(all []string) []string { return slices.DeleteFunc(all[:min(len(all), maxObjects)], invalid) }
	state.Problem, state.Revision.Digest = clip(state.Problem), clip(state.Revision.Digest)
	state.Listeners, state.Revision.Omitted = ids(state.Listeners), ids(state.Revision.Omitted)
	state.Wanted = state.Wanted[:min(len(state.Wanted), maxObjects)]
	state.Rejected = slices.DeleteFunc(state.Rejected[:min(len(state.Rejected), maxRejections)],
		func(r messages.Rejection) bool { return invalid(r.Object.ID) })
	room := maxStandInBytes
	for i, rejection := range state.Rejected {
		state.Rejected[i].Reason = clip(rejection.Reason)
		if rejection.StandIn == nil {
			continue
		}
		// A shortened policy would match other requests, so one that does not fit is dropped whole.
		if text, err := json.Marshal(rejection.StandIn); err == nil && len(text) <= room {
			room -= len(text)
		} else {
			state.Rejected[i].StandIn = nil
		}
	}
	return &state
}

// forwardTraffic holds back what is about a proxy that this daemon's cache does not show yet.
func (f *fleet) forwardTraffic(h *host) {
	var own measured
	for key, traffic := range h.unclaimed {
		p := f.proxies.byID[key.proxyID]
		if p != nil && p.Host == h.Host && slices.Contains(f.proxies.demand[p.LoadBalancerID].ListenerIDs, key.listenerID) {
			own = append(own, traffic)
			delete(h.unclaimed, key)
		}
	}
	if len(own) > 0 {
		f.statistician.Send(own)
	}
}

// stateOf returns nil unless the proxy's agent is live, and has reported on it.
func (f *fleet) stateOf(p *placed) *messages.ProxyState {
	if h := f.hosts[p.Host]; h != nil && h.Presence == Live {
		return h.proxies[p.spec.ID]
	}
	return nil
}

// reviewProxies follows the clock. It reports whether a proxy has become lost, or has ended.
func (f *fleet) reviewProxies(now time.Time) bool {
	t, wanted := trouble{map[string]bool{}, map[string]bool{}}, map[messages.SecretID]messages.Object{}
	short := map[string]time.Time{}
	for id, p := range f.proxies.byID {
		registered, inRows := f.proxies.demand[p.LoadBalancerID].Find(id)
		state, h := f.stateOf(p), f.hosts[p.Host]
		p.troubledSince = since(p.troubledSince, now, state == nil || !state.Up || registered.Unreachable)
		p.retiredSince = since(p.retiredSince, now, registered.Retiring)
		limit := f.config.LostAfter
		if !p.troubledSince.IsZero() {
			short[p.LoadBalancerID] = cmp.Or(f.proxies.shortSince[p.LoadBalancerID], now)
			if !inRows && h.Presence == Live {
				limit = patience(limit, p.troubledSince.Sub(short[p.LoadBalancerID]))
			}
		}
		if past(p.troubledSince, now, limit) {
			t.lost[id] = true
		}
		withdrawn := past(p.retiredSince, now, withdrawalTime)
		if withdrawn && (t.lost[id] && state == nil || state != nil && state.Finished) || past(p.retiredSince, now, retirementTime) {
			t.ended[id] = true
		}
		if withdrawn != p.spec.Retiring && !p.spec.Keep {
			p.spec.Retiring, h.current = withdrawn, false
		}
		if state != nil && len(state.Wanted) > 0 && f.leading {
			maps.Copy(wanted, p.wants(state))
		}
	}
	f.proxies.shortSince = short
	if !maps.Equal(wanted, f.wanted) {
		f.wanted = wanted
		f.fetcher.Send(secretsWanted(wanted))
	}
	return !reflect.DeepEqual(f.trouble.Swap(&t), &t)
}

// patience returns how long a new proxy gets to start, given how long its predecessors have tried. On slow
// hosts each replacement would otherwise be thrown away just like the last, and add to their load.
func patience(lostAfter, tried time.Duration) time.Duration {
	return min(max(lostAfter, 2*tried), longestPatience*lostAfter)
}

// since returns when a condition began to hold, or zero if it does not.
func since(began, now time.Time, holds bool) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(began, now)
}

func past(began, now time.Time, limit time.Duration) bool {
	return !began.IsZero() && now.Sub(began) >= limit
}

// wants returns, with their users, those of the secrets that an agent asks for which its proxy really uses.
func (p *placed) wants(state *messages.ProxyState) map[messages.SecretID]messages.Object {
	users := messages.LoadBalancer{Listeners: p.spec.Listeners, Pools: p.spec.Pools}.SecretUsers()
	maps.DeleteFunc(users, func(id messages.SecretID, _ messages.Object) bool { return !slices.Contains(state.Wanted, id) })
	return users
}

// specsFor returns the proxies of one host's assignment.
func (f *fleet) specsFor(h *host) (specs []messages.Proxy) {
	for _, p := range f.proxies.on[h.Host] {
		spec := p.spec
		if seed := f.seed.Load(); seed != nil && !spec.Keep {
			key := hmac.New(sha256.New, seed[:])
			key.Write([]byte(p.LoadBalancerID))
			spec.PeerKey = messages.Secret(hex.EncodeToString(key.Sum(nil)))
		}
		if state := h.proxies[spec.ID]; state != nil && len(state.Wanted) > 0 {
			spec.Secrets = f.vault.find(maps.Keys(p.wants(state)))
		}
		specs = append(specs, spec)
	}
	return specs
}

// publishDeployments puts what is known about the proxies of some load balancers into the cache, where it differs.
func (f *fleet) publishDeployments(loadBalancerIDs []string) {
	hosts, lost := 0, f.trouble.Load().lost
	for _, h := range f.hosts {
		if h.TakesProxies() || h.awaited {
			hosts++
		}
	}
	changed := map[string]observed.Deployment{}
	f.ovn.Read(func(view ovn.View) {
		for _, id := range loadBalancerIDs {
			var now observed.Deployment
			if len(f.proxies.demand[id].Subnets) > 0 {
				now.Hosts = min(hosts, intent.DefaultProxyCount)
			}
			for _, p := range f.proxies.of[id] {
				now.Proxies = append(now.Proxies, observed.Placed{
					ProxySite: p.ProxySite, Ports: p.fronts(f.proxies.demand[id]), State: f.stateOf(p),
					Drained: f.hosts[p.Host].Drained, Lost: lost[p.spec.ID],
				})
			}
			if !reflect.DeepEqual(now, view.Deployment(id)) {
				changed[id] = now
			}
		}
	})
	if len(changed) > 0 {
		f.ovn.SetDeployments(changed)
	}
}
