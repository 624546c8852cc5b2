package agents

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// This is the way of the agents' results from their reports into the cache.

// These bound what one agent can make a daemon remember.
const (
	maxResults    = 500_000
	maxText       = 300
	maxProxies    = 50_000
	maxObjects    = 20_000
	maxRejections = 200
	// maxStandInBytes is for all that one proxy serves in place of refused policies, as JSON.
	maxStandInBytes = 256 << 10
)

// hear stores all of a report, because this daemon's cache may not show the work yet. A result
// counts only while the roster has that member on that agent's port.
func (f *fleet) hear(from *session, report messages.AgentReport) {
	h := f.host(from.host)
	if h.session != from && !f.adopt(h, from, report) {
		return
	}
	h.LastHeard, h.Problem = time.Now(), clip(report.Problem)
	var memberIDs []string
	for _, result := range report.Results {
		key := resultKey{result.PortID, result.MemberID}
		delete(h.results, key)
		if result.State != messages.ProbeStopped && len(h.results) < maxResults &&
			messages.ValidID(key.portID) && messages.ValidID(key.memberID) && messages.ValidID(string(result.State)) {
			result.Detail = clip(result.Detail)
			h.results[key] = result
		}
		if f.roster.members[key.memberID] != nil {
			memberIDs = append(memberIDs, key.memberID)
		}
	}
	f.hearProxies(h, report)
	if h.Presence != Live {
		f.review(h.LastHeard)
	}
	f.publish(memberIDs)
}

// acknowledge passes receipts on to the agents that are connected.
func (f *fleet) acknowledge(receipts counted) {
	byHost := map[*host][]messages.Receipt{}
	for _, receipt := range receipts {
		if p := f.proxies.byID[receipt.ProxyID]; p != nil && f.hosts[p.Host].session != nil {
			byHost[f.hosts[p.Host]] = append(byHost[f.hosts[p.Host]], receipt)
		}
	}
	for h, own := range byHost {
		h.session.acknowledge(own)
	}
}

// adopt lets a new connection replace an agent's earlier one, which may be dead without anyone knowing.
func (f *fleet) adopt(h *host, fresh *session, report messages.AgentReport) bool {
	if report.Version == "" { // This is no first report, so its connection has been replaced or forgotten.
		fresh.close()
		return false
	}
	if h.session != nil {
		h.session.close()
	}
	h.session, h.sent, h.results = fresh, nil, map[resultKey]messages.ProbeResult{}
	h.proxies, h.unclaimed = map[string]*messages.ProxyState{}, map[trafficKey]messages.Traffic{}
	h.Address, h.Version, h.HAProxy, h.Presence = fresh.address, clip(report.Version), clip(report.HAProxy), Silent
	return true
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

func (f *fleet) publishAll() {
	var memberIDs, deployed []string
	f.ovn.Read(func(view ovn.View) { memberIDs, deployed = view.MembersWithAgentResults(), view.Deployed() })
	f.publishDeployments(slices.AppendSeq(deployed, maps.Keys(f.proxies.demand)))
	f.publish(slices.AppendSeq(memberIDs, maps.Keys(f.roster.members)))
}

// publish puts the results of these members into the cache, where they differ. It wakes a load
// balancer only for a new state, since a new detail changes no verdict.
func (f *fleet) publish(memberIDs []string) {
	if len(memberIDs) == 0 {
		return
	}
	changed, woken := map[string][]messages.AgentResult{}, map[string]bool{}
	f.ovn.Read(func(view ovn.View) {
		for _, id := range memberIDs {
			old, now := view.AgentResults(id), f.resultsOf(id)
			if !slices.Equal(old, now) {
				changed[id] = now
			}
			sameState := func(a, b messages.AgentResult) bool { return a.State == b.State }
			if duty := f.roster.members[id]; duty != nil && !slices.EqualFunc(old, now, sameState) {
				woken[duty.loadBalancerID] = true
			}
		}
	})
	if len(changed) > 0 {
		f.ovn.SetAgentResults(changed, slices.Collect(maps.Keys(woken)))
	}
}

func (f *fleet) resultsOf(memberID string) (results []messages.AgentResult) {
	duty := f.roster.members[memberID]
	if duty == nil {
		return nil
	}
	for _, prober := range duty.probers {
		h := f.hosts[prober.host]
		result := messages.AgentResult{Host: prober.host, Source: prober.source, ProberID: prober.portID}
		if h.Presence == Live {
			own := h.results[resultKey{prober.portID, memberID}]
			result.State, result.Detail = own.State, own.Detail
		} else if h.awaited { // Otherwise whichever agent dialled first would decide alone.
			result.State = messages.ProbePending
		}
		results = append(results, result)
	}
	return results
}
