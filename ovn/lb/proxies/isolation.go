package proxies

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
)

// A member is ONLINE while any proxy reaches it. So a proxy that reaches no member of a pool, because of a
// broken tunnel or a firewall, would fail its share of the requests with no status showing it.

// isolated reports whether the proxy must leave the clients to the others, which reach a pool that it does not.
// A newcomer must first show that it does. Silence changes nothing.
func isolated(p intent.Proxy, all []intent.Proxy, wanted intent.Intent, deployment observed.Deployment, facts observed.Facts) bool {
	if deployment.Find(p.ID).State == nil {
		return p.Isolated
	}
	for _, pool := range wanted.Pools {
		if !pool.Proxied() || !pool.Monitored() || intent.SwitchedOff(wanted.LoadBalancer, pool) {
			continue
		}
		own := reach(p, pool, facts)
		if own == messages.ProbePassing || own != messages.ProbeFailing && !p.Isolated {
			continue
		}
		if slices.ContainsFunc(all, func(peer intent.Proxy) bool {
			if peer.ID == p.ID || peer.Retiring || peer.Down || peer.Unreachable {
				return false
			}
			theirs := reach(peer, pool, facts)
			undecided := theirs == messages.ProbePending || deployment.Find(peer.ID).State == nil
			return theirs == messages.ProbePassing || undecided && p.Isolated && own != ""
		}) {
			return true
		}
	}
	return false
}

// reach sums up the proxy's checks of a pool by the most hopeful one. It is empty if the proxy reports none.
func reach(p intent.Proxy, pool messages.Pool, facts observed.Facts) (best messages.ProbeState) {
	for _, member := range pool.Members {
		for _, result := range facts.AgentResults(member.ID) {
			switch {
			case result.ProberID != p.ID || result.State == "" || member.Disabled:
			case result.State == messages.ProbePassing:
				return messages.ProbePassing
			case result.State == messages.ProbePending:
				best = messages.ProbePending
			case best == "":
				best = messages.ProbeFailing
			}
		}
	}
	return best
}
