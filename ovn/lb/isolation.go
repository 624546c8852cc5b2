package lb

import (
	"slices"

	"ovnlb/messages"
)

// A member is ONLINE while any proxy reaches it. So a proxy that reaches no member of a pool, because of a
// broken tunnel or a firewall, would fail its share of the requests with no status showing it.

// isolated reports whether the proxy must leave the clients to the others, which reach a pool that it does not.
// A newcomer must first show that it does. Silence changes nothing.
func (p Proxy) isolated(all []Proxy, intent Intent, deployment Deployment, facts Facts) bool {
	if deployment.find(p.ID).State == nil {
		return p.Isolated
	}
	for _, pool := range intent.Pools {
		if !pool.Proxied() || !pool.Monitored() || switchedOff(intent.LoadBalancer, pool) {
			continue
		}
		own := p.reach(pool, facts)
		if own == messages.ProbePassing || own != messages.ProbeFailing && !p.Isolated {
			continue
		}
		if slices.ContainsFunc(all, func(peer Proxy) bool {
			if peer.ID == p.ID || peer.Retiring || peer.Down || peer.Unreachable {
				return false
			}
			theirs := peer.reach(pool, facts)
			undecided := theirs == messages.ProbePending || deployment.find(peer.ID).State == nil
			return theirs == messages.ProbePassing || undecided && p.Isolated && own != ""
		}) {
			return true
		}
	}
	return false
}

// reach sums up the proxy's checks of a pool by the most hopeful one. It is empty if the proxy reports none.
func (p Proxy) reach(pool messages.Pool, facts Facts) (best messages.ProbeState) {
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
