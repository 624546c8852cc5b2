package link

import (
	"cmp"
	"slices"
	"time"

	"ovnlb/actors/agents/secrets"
	"ovnlb/actors/agents/statistics"
	"ovnlb/channel"
	"ovnlb/messages"
)

// hear stores all of a report, because this daemon's cache may not show the work yet. Each load balancer
// decides what to believe.
func (l *link) hear(from *session, report messages.AgentReport) {
	switch {
	case l.refuses(from):
		return
	case report.Hello != nil:
		l.adopt(from, *report.Hello, report.Traffic)
	case from != l.session:
		return
	}
	l.hearLogs(report.Logs)
	from.silent, l.agent.LastHeard, l.agent.Problem = false, time.Now(), clip(report.Problem)
	for _, holding := range report.Holdings {
		l.hearHolding(holding)
	}
	for _, result := range report.Results {
		l.hearResult(result)
	}
	for _, answer := range report.Activity {
		l.hearAnswer(answer)
	}
	if len(report.Recalled) > 0 {
		l.env.Secrets.Send(secrets.Recalled(report.Recalled))
	}
	l.hearTraffic(report.Traffic) // It comes first, because a proxy's removal ends its traffic.
	for _, state := range report.Proxies {
		l.hearProxy(state)
	}
	if !report.More {
		l.outbox.acknowledge(report.Taken)
	}
}

// adopt lets a new connection replace the earlier one, which may be dead without anyone knowing.
func (l *link) adopt(fresh *session, hello messages.Hello, traffic []messages.Traffic) {
	l.setSession(fresh)
	fresh.fields = map[string]bool{}
	for _, field := range hello.Fields[:min(len(hello.Fields), maxObjects)] {
		fresh.fields[clip(field)] = true
	}
	l.agent.Address, l.agent.Version, l.agent.HAProxy = fresh.address, clip(hello.Version), clip(hello.HAProxy)
	hello.Offer.Label, hello.Offer.Unbounded = clip(hello.Offer.Label), clip(hello.Offer.Unbounded)
	l.agent.Offer = hello.Offer
	l.agent.Outdated = slices.ContainsFunc(channel.Fields(), func(field string) bool { return !fresh.fields[field] })
	remaining := map[messages.TrafficKey]bool{}
	for _, own := range traffic {
		remaining[own.Key()] = true
	}
	for _, own := range l.shares.byID {
		l.endTraffic(own, func(key messages.TrafficKey) bool { return !remaining[key] })
		l.evaluate(own)
	}
}

// loadBalancerOf returns the one that a piece of work is for.
func loadBalancerOf(work messages.WorkID) string {
	return cmp.Or(work.LoadBalancerID, messages.LoadBalancerOfProxy(work.ID))
}

func (l *link) hearHolding(holding messages.Holding) {
	work, id := holding.Work, loadBalancerOf(holding.Work)
	switch {
	case !work.Valid():
	case work.Kind == messages.WorkIdlePort:
		replace(&l.idlePorts, work.ID, true, !holding.Removed, new(len(l.idlePorts)), maxWork)
		l.nextRetry = time.Time{}
	case l.shares.admits(id):
		holding.Version, holding.PortIDs = clip(holding.Version), validIDs(holding.PortIDs, maxPorts)
		replace(&l.shares.touch(id).holdings, work, holding, !holding.Removed, &l.shares.holdings, maxWork)
		l.outbox.markDue(work)
	}
}

func (l *link) hearResult(result messages.ProbeResult) {
	if id := cmp.Or(result.LoadBalancerID, messages.LoadBalancerOfProxy(result.ProberID)); l.shares.admits(id) {
		result.Detail = clip(result.Detail)
		valid := messages.ValidID(result.ProberID) && messages.ValidID(result.MemberID) && messages.ValidID(string(result.State))
		replace(&l.shares.touch(id).results, result.Key(), result, valid, &l.shares.results, maxResults)
	}
}

func (l *link) hearProxy(state messages.ProxyState) {
	id := messages.LoadBalancerOfProxy(state.ID)
	if !messages.ValidID(state.ID) || !l.shares.admits(id) {
		return
	}
	own := l.shares.touch(id)
	replace(&own.proxies, state.ID, bounded(state), !state.Removed, &l.shares.proxies, maxWork)
	if state.Removed {
		l.endTraffic(own, func(key messages.TrafficKey) bool { return key.ProxyID == state.ID })
	}
	l.askForSecrets(state.ID)
}

func (l *link) hearTraffic(all []messages.Traffic) {
	var believed []messages.Traffic
	for _, traffic := range all {
		id := messages.LoadBalancerOfProxy(traffic.ProxyID)
		if !messages.ValidID(traffic.ProxyID) || !messages.ValidID(traffic.ListenerID) || !l.shares.admits(id) {
			continue
		}
		own := l.shares.byID[id]
		if own == nil || traffic.Epoch == "" {
			own = l.shares.touch(id)
		}
		if traffic.Epoch = clip(traffic.Epoch); traffic.Epoch == "" {
			l.endTraffic(own, func(key messages.TrafficKey) bool { return key == traffic.Key() })
			continue
		}
		waiting := &traffic
		if own.believes(traffic.Key()) {
			believed, waiting = append(believed, traffic), nil
		}
		replace(&own.traffic, traffic.Key(), waiting, true, &l.shares.traffic, maxResults)
	}
	l.tellStatistician(believed)
}

func (s *share) believes(key messages.TrafficKey) bool {
	return slices.Contains(s.orders.ProxyIDs, key.ProxyID) && slices.Contains(s.orders.ListenerIDs, key.ListenerID)
}

// releaseTraffic passes on what has waited for this daemon's cache to show its proxy and its listener.
func (l *link) releaseTraffic(own *share) {
	var believed []messages.Traffic
	for key, waiting := range own.traffic {
		if waiting != nil && own.believes(key) {
			believed, own.traffic[key] = append(believed, *waiting), nil
		}
	}
	l.tellStatistician(believed)
}

func (l *link) endTraffic(own *share, ends func(messages.TrafficKey) bool) {
	var ended []messages.Traffic
	for key := range own.traffic {
		if ends(key) {
			ended = append(ended, messages.Traffic{ProxyID: key.ProxyID, ListenerID: key.ListenerID})
			replace(&own.traffic, key, nil, false, &l.shares.traffic, 0)
		}
	}
	l.tellStatistician(ended)
}

func (l *link) tellStatistician(traffic []messages.Traffic) {
	if len(traffic) > 0 {
		l.env.Statistics.Send(statistics.Measured{Host: l.agent.Host, Traffic: traffic})
	}
}
