package migrations

import (
	"fmt"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

func standingOf(id string, view ovn.View) messages.Standing {
	m, decoded := view.Migration(id), view.Stored(id)
	s := messages.Standing{
		Migration: m, Announced: view.Announced(m), Unproven: map[string]string{},
		Remains:     decoded.Origin != stored.Absent || view.HasProxyPorts(id),
		NeedsAgents: decoded.Intent.NeedsProxies() || len(health.AgentProbes(decoded.Intent, view)) > 0,
	}
	for _, pool := range decoded.Intent.Pools {
		for _, member := range pool.Members {
			// A member counts as ONLINE until its first check has ended, so only the proxies' own results are proof.
			unchecked := pool.Proxied() && !intent.SwitchedOff(decoded.Intent.LoadBalancer, pool) && !allPass(view.AgentResults(member.ID))
			if pool.Monitored() && (decoded.Health[member.ID] != messages.Online || unchecked) {
				s.Unproven[member.ID] = member.Endpoint().String()
			}
		}
	}
	if s.Awaited = refused(decoded.Intent); s.Awaited != "" {
		s.Hopeless = true
	} else if s.Awaited = awaited(decoded, m.Phase, view.Deployment(id).Hosts); s.Awaited != "" && view.Shortage(id).Reason != "" {
		s.Awaited += ", since " + view.Shortage(id).Reason
	}
	return s
}

func allPass(results []messages.AgentResult) bool {
	return len(results) > 0 && !slices.ContainsFunc(results, func(r messages.AgentResult) bool { return r.State != messages.ProbePassing })
}

func refused(wanted intent.Intent) string {
	for object := range wanted.All {
		if reason := proxies.Rejection(wanted, object.ID); reason != "" {
			return fmt.Sprintf("HAProxy refuses %s %s: %s", object.Kind, object.ID, reason)
		} else if wanted.Forbidden[object.ID] {
			return fmt.Sprintf("%s %s is on a network that its project may not use", object.Kind, object.ID)
		}
	}
	return ""
}

// awaited asks for all the proxies before they get clients, and afterwards only that each listener is served.
func awaited(decoded stored.Stored, phase messages.Phase, hosts int) string {
	wanted := decoded.Intent
	if decoded.Origin != stored.Stamped || wanted.Provider != messages.ProviderOVNLB {
		return "its rows are not written"
	} else if !wanted.NeedsProxies() {
		return ""
	}
	serving := proxies.Carriers(wanted)
	if !phase.ProxiesServe() {
		serving = slices.DeleteFunc(slices.Clone(wanted.Registered), func(p intent.Proxy) bool {
			return proxies.ConditionOf(p, decoded.Health) != proxies.Serving || p.Revision.Digest != wanted.ProxyDigest || len(p.Revision.Omitted) > 0
		})
		if due := max(min(wanted.ProxyCount(), hosts), 1); len(serving) < due {
			return fmt.Sprintf("%d of %d proxies are ready", len(serving), due)
		}
	}
	listeners, _ := wanted.ProxiedObjects()
	for _, listener := range listeners {
		if !slices.ContainsFunc(serving, func(p intent.Proxy) bool { return proxies.Serves(p, listener, decoded.Health) }) {
			return fmt.Sprintf("no proxy serves port %d", listener.Port)
		}
	}
	return ""
}
